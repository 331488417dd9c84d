"""GPT-2's tasks in which the model generates text: answers, summaries and translations (sections 3.5 to 3.8).

Each function returns a record for each example, with its scores under the names of their metrics.
"""

from random import Random
from statistics import mean
from typing import Any

from pipeline.common.hashing import derive_seed
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import PromptingConfig
from pipeline.data.tasks.answers import answer_scores
from pipeline.data.tasks.examples import Example
from pipeline.data.text import sentences
from pipeline.evaluation.inference.resuming import MapFunction
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.evaluation.prompted.likelihood_tasks import Records

MAX_ANSWER_TOKENS = 32
MAX_TRANSLATION_TOKENS = 128
MAX_SUMMARY_TOKENS = 100
SUMMARY_TOP_K = 2
SUMMARY_SENTENCES = 3
# What is appended to an article to prompt a summary, by the name of the system.
SUMMARY_CUES = {"hint": "\nTL;DR:", "no-hint": "\n"}
ROUGE_TYPES = ["rouge1", "rouge2", "rougeLsum"]


def _split_sentences(text: str) -> list[str]:
    return [" ".join(words) for words in sentences(text)]


def score_dialogues(
    model: TrainedModel, task: Task, examples: list[Example], config: PromptingConfig, map_batches: MapFunction
) -> Records:
    """Answer each turn of a dialogue, and score it as CoQA's official script does.

    With several gold answers, each is left out in turn, and the scores against the remaining ones are averaged.
    """
    prompts = [example.first + example.second for example in examples]
    answers = model.generate_texts(prompts, MAX_ANSWER_TOKENS, stop_at_newline=True, map_batches=map_batches)
    records: Records = []
    for example, answer in zip(examples, answers, strict=True):
        golds = example.answers
        gold_sets: list[tuple[str, ...]]
        if len(golds) == 1:
            gold_sets = [golds]
        else:
            gold_sets = [golds[:left_out] + golds[left_out + 1 :] for left_out in range(len(golds))]
        f1_scores, exact_scores = zip(*(answer_scores(answer.text, gold_set) for gold_set in gold_sets), strict=True)
        records.append(
            {
                "answer-f1": mean(f1_scores),
                "exact": mean(exact_scores),
                "text": answer.text,
                "truncated": answer.truncated,
            }
        )
    return records


def score_questions(
    model: TrainedModel, task: Task, examples: list[Example], config: PromptingConfig, map_batches: MapFunction
) -> Records:
    """Answer each question after some solved examples, and mark the 1% of answers that the model finds likeliest."""
    few_shot_prompt = "".join(f"Q: {question}?\nA: {answer}\n" for question, answer in task.primers)
    prompts = [f"{few_shot_prompt}Q: {example.first.removesuffix('?')}?\nA:" for example in examples]
    answers = model.generate_texts(prompts, MAX_ANSWER_TOKENS, stop_at_newline=True, map_batches=map_batches)
    records: list[dict[str, Any]] = []
    for example, answer in zip(examples, answers, strict=True):
        f1, exact = answer_scores(answer.text, example.answers)
        records.append(
            {
                "answer-f1": f1,
                "exact": exact,
                "text": answer.text,
                "confidence": answer.log_probability,
                "truncated": answer.truncated,
            }
        )
    by_confidence = sorted(
        range(len(records)), key=lambda index: (-records[index]["confidence"], examples[index].first)
    )
    num_confident = max(2, round(len(records) / 100))  # A confidence interval needs at least two examples.
    most_confident = set(by_confidence[:num_confident])
    return [record | {"confident": float(index in most_confident)} for index, record in enumerate(records)]


def score_summaries(
    model: TrainedModel, task: Task, examples: list[Example], config: PromptingConfig, map_batches: MapFunction
) -> Records:
    """Return four records for each article: the model's summaries with and without a hint, and two baselines."""
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(ROUGE_TYPES, use_stemmer=True)
    seeds = [derive_seed("summary", example.first) for example in examples]  # The draws depend only on the article.
    generations_by_system = {}
    for system, cue in SUMMARY_CUES.items():
        prompts = [example.first + cue for example in examples]
        generations_by_system[system] = model.generate_texts(
            prompts, MAX_SUMMARY_TOKENS, SUMMARY_TOP_K, seeds, map_batches=map_batches
        )

    records: Records = []
    for index, (example, seed) in enumerate(zip(examples, seeds, strict=True)):
        generations = {system: of_system[index] for system, of_system in generations_by_system.items()}
        summaries = {
            system: _split_sentences(generation.text)[:SUMMARY_SENTENCES] for system, generation in generations.items()
        }
        article = _split_sentences(example.first)
        summaries["lede"] = article[:SUMMARY_SENTENCES]
        summaries["random"] = Random(seed).sample(article, min(SUMMARY_SENTENCES, len(article)))

        highlights = example.answers[0].split("\n")
        reference = "\n".join(sentence for highlight in highlights for sentence in _split_sentences(highlight))
        for system, summary in summaries.items():
            rouge = {name: 100 * score.fmeasure for name, score in scorer.score(reference, "\n".join(summary)).items()}
            records.append(
                {
                    "subset": system,
                    "text": " ".join(summary),
                    "truncated": system in generations and generations[system].truncated,
                    **rouge,
                    "rouge-mean": mean(rouge.values()),
                }
            )
    return records


def score_translations(
    model: TrainedModel, task: Task, examples: list[Example], config: PromptingConfig, map_batches: MapFunction
) -> Records:
    """Translate each sentence, and keep its n-gram counts, because corpus BLEU is computed from their sums."""
    from sacrebleu import BLEU

    few_shot_prompt = "".join(f"{source} = {target}\n" for source, target in task.primers)
    bleu = BLEU(effective_order=True)  # sacreBLEU asks for this option on single sentences. It changes no count.

    prompts = [f"{few_shot_prompt}{example.first} =" for example in examples]
    generations = model.generate_texts(prompts, MAX_TRANSLATION_TOKENS, stop_at_newline=True, map_batches=map_batches)
    records: Records = []
    for example, generation in zip(examples, generations, strict=True):
        generated_sentences = _split_sentences(generation.text)
        translation = generated_sentences[0] if generated_sentences else ""
        score = bleu.sentence_score(translation, example.answers)
        counts = [score.sys_len, score.ref_len, *score.counts, *score.totals]
        records.append({"text": translation, "bleu counts": counts, "truncated": generation.truncated})
    return records
