"""GPT-2's tasks, compared with simple computations and run on models whose answers are known."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
import sacrebleu
import torch
from rouge_score.rouge_scorer import RougeScorer

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import PromptingConfig
from pipeline.data.tasks.examples import Example
from pipeline.data.tasks.readers import READERS
from pipeline.evaluation.inference import scoring
from pipeline.evaluation.inference.trained import Generation
from pipeline.evaluation.metrics import score
from pipeline.evaluation.prompted.job import predict
from pipeline.hf.benchmark import Benchmark
from tests.helpers import MODELS, made_up_text
from tests.samples import FILES, zero_shot_data
from tests.saving import save
from tests.seeds import run, seed_folder

TASKS = catalogue().tasks


@pytest.fixture
def sample_data(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", str(zero_shot_data(tmp_path / "data")))


@pytest.fixture
def model(tmp_path):
    return api.load(seed_folder(tmp_path / "seed", tokenizer="byte-bpe", length=128))


def task_metrics(model, task, examples):
    table = predict(model, TASKS[task], examples, PromptingConfig())
    return {name: score(table, column) for name, column in TASKS[task].columns.items()}


def force_ranking(model, tokens):
    """Make the model rank these tokens first, in this order, in every context. Return its log-probabilities."""
    logits = torch.zeros(model.network.vocabulary)
    logits[tokens] = torch.arange(len(tokens), 0.0, -1)
    model.network.logits = lambda states: logits.expand(len(states), -1)
    return logits.log_softmax(0)


def test_predicting_only_the_second_token_of_a_word_counts_as_last_token_but_not_as_last_word(model):
    first, second = model.tokenizer.encode(" dogs")
    log_probabilities = force_ranking(model, [second, first])
    word_perplexity = math.exp(-log_probabilities[first] - log_probabilities[second])
    assert task_metrics(model, "lambada", [Example("The old", 0, answers=("dogs",))]) == {
        "LAMBADA PPL": pytest.approx(word_perplexity),
        "LAMBADA last word": 0,
        "LAMBADA last token": 100,
        "LAMBADA stop-word filter": 0,
    }


@pytest.mark.parametrize(("word", "unfiltered", "filtered"), [("the", 100, 0), ("dog", 0, 100), ("law", 0, 0)])
def test_stop_word_filter_skips_only_stop_words(model, word, unfiltered, filtered):
    force_ranking(model, model.tokenizer.encode(" the and dog law"))
    metrics = task_metrics(model, "lambada", [Example("An", 0, answers=(word,))])
    assert metrics["LAMBADA last word"] == unfiltered
    assert metrics["LAMBADA stop-word filter"] == filtered


@pytest.mark.parametrize("folder", ["seed", "out"])
def test_an_unknown_word_is_never_right(tmp_path, folder):
    run("export", seed_folder(tmp_path / "seed", tokenizer="word"), tmp_path / "out")
    model = api.load(tmp_path / folder)
    assert model.length == 16
    assert model.score("a zebra <unk> an ox").unknown == 3
    force_ranking(model, model.tokenizer.encode("zebra"))
    table = predict(model, TASKS["lambada"], [Example("the", 0, answers=("zebra",))], PromptingConfig())
    assert table[["last-word", "last-token", "simplified"]].values.tolist() == [[0, 0, True]]


def reference_log_probability(model, context, continuation):
    """Score the continuation one token at a time."""
    tokens = model.tokenizer.encode(context)
    total = 0
    for token in model.tokenizer.encode(continuation):
        total += model.network.logits(model.network(torch.tensor([tokens])))[0, -1].log_softmax(0)[token].item()
        tokens.append(token)
    return total


def test_full_scoring_covers_candidate_and_suffix_and_partial_scoring_only_the_suffix(model):
    example = Example("The dog fears the army because ", 1, " is brave.", ("the dog", "the old army"))
    (record,) = predict(model, TASKS["wsc273"], [example], PromptingConfig()).to_dict("records")
    requests_by_metric = {
        "full": [(example.first[:-1], f" {choice} is brave.") for choice in example.choices],
        "partial": [(example.first + choice, " is brave.") for choice in example.choices],
        "partial-two-spaces": [(example.first + choice, "  is brave.") for choice in example.choices],
    }
    for metric, requests in requests_by_metric.items():
        expected = [reference_log_probability(model, *request) for request in requests]
        assert record[f"{metric} log-probabilities"] == pytest.approx(expected, abs=1e-4)
        assert record[metric] == (100 if expected[1] > expected[0] else 0)


def test_suffix_that_does_not_fit_is_cut_equally_for_all_candidates(model):
    log_probabilities = force_ranking(model, model.tokenizer.encode(" law"))
    example = Example("The ", 0, " law" * 30, ("dog", "old dog of the army"))
    (record,) = predict(replace(model, length=16), TASKS["cbt-cn"], [example], PromptingConfig()).to_dict("records")
    suffix_tokens = 16 - len(model.tokenizer.encode(" old dog of the army"))
    assert record["partial log-probabilities"] == pytest.approx([suffix_tokens * log_probabilities.max().item()] * 2)
    assert record["truncated"]


CAUSAL_MODELS = [(family, {}) for family in MODELS] + [("txl", {"memory": 4}), ("txl", {"positions": "vaswani"})]


@pytest.mark.parametrize(("family", "changes"), CAUSAL_MODELS)
@pytest.mark.parametrize("task", ["lambada", "wsc273", "cbt-cn", "wikitext-2", "natural-questions"])
def test_no_score_depends_on_batch_size_order_or_neighbours(tmp_path, sample_data, monkeypatch, family, changes, task):
    model = api.load(seed_folder(tmp_path / "seed", family, **changes))
    examples = Benchmark.read(task).splits["test"]
    together = predict(model, TASKS[task], examples[::-1], PromptingConfig())[::-1]
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 1)
    for example, expected in zip(examples, together.to_dict("records"), strict=True):
        (alone,) = predict(model, TASKS[task], [example], PromptingConfig()).to_dict("records")
        for name in alone.keys() - {"confident"}:
            if isinstance(alone[name], str | bool):
                assert alone[name] == expected[name]
            else:
                assert alone[name] == pytest.approx(expected[name], rel=1e-5)


@pytest.mark.parametrize(
    ("task", "file", "counts_line_ends"),
    [
        ("wikitext-2", "wikitext-2/wiki.test.tokens", True),
        ("wikitext-raw", "wikitext-2-raw/wiki.test.raw", False),
        ("ptb", "ptb/ptb.test.txt", True),
    ],
)
def test_units_are_counted_before_detokenising_and_every_token_after_it_is_scored(
    tmp_path, sample_data, task, file, counts_line_ends
):
    model = api.load(seed_folder(tmp_path / "seed", tokenizer="byte"))
    model.network.embedding.weight.data.zero_()  # The model is now uniform over the 256 bytes.
    text = FILES[file]
    num_words = len(text.split())
    if counts_line_ends:
        num_words += text.count("\n")
    detokenised = text.replace(" @,@ ", ",").replace(" . ", ". ").replace(" \n", "\n").replace("\n ", "\n")

    evaluation = api.evaluate(model, task)
    nll = evaluation.predictions.nll.sum()
    assert evaluation.stand_in
    assert evaluation.predictions.units.sum() == num_words
    assert nll / math.log(256) == pytest.approx(len(detokenised), abs=len(evaluation.predictions))
    assert list(evaluation.metrics.values()) == pytest.approx([math.exp(nll / num_words)])
    assert api.evaluate(model, "enwik8").metrics == {"enwik8": pytest.approx(8)}


def test_benchmark_without_document_boundaries_is_read_as_one_running_text(model, sample_data):
    evaluation = api.evaluate(replace(model, length=16), "text8", stride=0.5)
    sections = Benchmark.read("text8").splits["test"]
    ids = [token for section in sections for token in model.tokenizer.encode(section.first)]
    stream = [model.tokenizer.end_of_text, *ids]
    expected = 0
    for position in range(1, len(stream)):
        window_end = min(len(ids), math.ceil(position / 8) * 8)
        state = model.network(torch.tensor([stream[max(0, window_end - 16) : position]]))[:, -1]
        expected += model.network.losses(state, torch.tensor([stream[position]])).item()
    assert evaluation.predictions.nll.sum() == pytest.approx(expected, rel=1e-5)
    assert "stride 8" in evaluation.protocols["text8"]


def test_long_prompt_loses_its_start_to_leave_room_for_the_output(model):
    model_inputs = []
    model.network.embedding.register_forward_pre_hook(lambda module, inputs: model_inputs.append(inputs[0][0].tolist()))
    log_probabilities = force_ranking(model, model.tokenizer.encode(" dog"))
    (generation,) = model.generate_texts([made_up_text(0, 30) + "\nTL;DR:"], 20)
    assert model.tokenizer.decode(model_inputs[0]).endswith(".\nTL;DR:")
    assert [len(tokens) for tokens in model_inputs] == [109] + [1] * 19
    assert generation == Generation(" dog" * 20, pytest.approx(20 * log_probabilities.max().item()), True)


def test_newline_ends_an_answer(model):
    log_probabilities = force_ranking(model, model.tokenizer.encode("\n"))
    (generation,) = model.generate_texts(["Q:"], 20, stop_at_newline=True)
    assert generation == Generation("", pytest.approx(log_probabilities.max().item()), False)


class ScriptedModel:
    """Stands in for a TrainedModel. `reply` maps a prompt to the generated text and its log-probability."""

    def __init__(self, reply):
        self.reply = reply
        self.prompts = []
        self.sampling_settings = set()

    def generate_texts(self, prompts, max_tokens, top_k=1, *_, **__):
        self.prompts += prompts
        self.sampling_settings.add((max_tokens, top_k))
        return [Generation(*self.reply(prompt), truncated=False) for prompt in prompts]


def test_coqa_score_is_the_mean_over_leaving_out_each_gold_answer():
    example = Example("Story.", 0, "\nQ: Who?\nA:", answers=("the old dog", "a cat", "a cat", "old cat"))
    model = ScriptedModel(lambda prompt: ("old dog", 0))
    assert task_metrics(model, "coqa", [example]) == {"CoQA dev": (50 + 3 * 100) / 4}
    assert model.prompts == ["Story.\nQ: Who?\nA:"]


def test_confident_answers_are_the_likeliest_one_percent():
    examples = [
        Example(str(number), 0, answers=("The yes" if number in (0, 1, 3, 200) else "no",)) for number in range(300)
    ]
    random.Random(0).shuffle(examples)

    def reply(prompt):
        number = int(prompt.split("Q: ")[-1].partition("?")[0])
        return "Yes.", -number

    model = ScriptedModel(reply)
    assert list(task_metrics(model, "natural-questions", examples).values()) == pytest.approx([400 / 300, 200 / 3])
    assert model.prompts[0].endswith(f"A: six\nQ: {examples[0].first}?\nA:")


def test_bleu_equals_sacrebleu_on_the_first_generated_sentences():
    translations = [made_up_text(number, 1) for number in range(9)]
    references = [made_up_text(number + 50 if number % 2 else number, 1) for number in range(9)]  # Every other differs.
    examples = [Example(str(number), 0, answers=(reference,)) for number, reference in enumerate(references)]
    model = ScriptedModel(lambda prompt: (translations[int(prompt.split()[-2])] + " And more.", 0))
    expected = sacrebleu.corpus_bleu(translations, [references]).score
    assert 40 < expected < 90
    assert task_metrics(model, "wmt14-en-fr", examples) == {"WMT-14 En-Fr": pytest.approx(expected)}
    assert model.prompts[0].endswith("de la tempête.\n0 =")


def test_summaries_have_three_sentences_and_the_scores_of_the_rouge_library():
    sentences = [made_up_text(number, 1) for number in range(9)]
    article = sentences[:6]
    example = Example(" ".join(article), 0, answers=(f"{sentences[2]}\n{sentences[7]}",))
    model = ScriptedModel(lambda prompt: (" ".join(sentences[5:]) if prompt.endswith("TL;DR:") else "", 0))
    metrics = task_metrics(model, "cnn-dailymail", [example])
    scorer = RougeScorer(["rouge1", "rouge2", "rougeLsum"], use_stemmer=True)
    for system, summary in (("TL;DR", sentences[5:8]), ("No hint", []), ("Lede-3", article[:3])):
        expected = [100 * rouge.fmeasure for rouge in scorer.score(example.answers[0], "\n".join(summary)).values()]
        reported = [metrics[f"{system} R-{variant}"] for variant in ("1", "2", "L", "AVG")]
        assert reported == pytest.approx([*expected, np.mean(expected)])
    random_summary = predict(model, TASKS["cnn-dailymail"], [example], PromptingConfig()).text.iloc[-1]
    assert sum(sentence in random_summary for sentence in article) == 3
    assert model.sampling_settings == {(100, 2)}


def test_evaluate_command_scores_the_first_examples_and_names_each_protocol(tmp_path, model, sample_data):
    result = run("evaluate", tmp_path / "seed", "lambada", "--limit", 3)
    assert result["examples"] == 3
    assert result["stand_in"]
    assert "stop words" in result["protocols"]["LAMBADA stop-word filter"]
    first_examples = Benchmark.read("lambada").splits["test"][:3]
    assert result["metrics"] == pytest.approx(task_metrics(model, "lambada", first_examples))
    assert run("evaluate", tmp_path / "seed", "rotten-tomatoes", "--limit", 20)["examples"] == 20


def test_evaluate_command_refuses_bad_arguments(tmp_path, model, sample_data):
    for arguments, message in (
        ([tmp_path / "seed", "lambda"], "nearest is 'lambada'"),
        ([tmp_path / "seed", "ptb", "--stride", 512], "share of the window"),
        ([tmp_path / "seed", "lambada", "--stride", 0.5], "only on a text"),
        (["~nobody-at-all/x", "ptb"], "is not a folder"),
        ([seed_folder(tmp_path / "bert", "bert"), "ptb"], "reads both ways"),
    ):
        with pytest.raises(UserError, match=message):
            run("evaluate", *arguments)


def test_a_minimal_pair_goes_to_the_likelier_whole_sentence(tmp_path):
    pairs = ["dog the follows .", "the dog follows .", "the old ship needs law ?", "ship old law the needs ?"]
    task = catalogue().tasks["zorro"]
    examples = list(
        READERS[task.reader](save(tmp_path / "pairs.txt", "\r\n".join(pairs) + "\r\n\r\n"), task, task.test[0])
    )
    assert examples[0].choices == ("Dog the follows.", "The dog follows.")
    model = api.load(seed_folder(tmp_path / "seed", length=64))
    table = predict(model, task, examples, PromptingConfig())
    for example, line in zip(examples, table.to_dict("records"), strict=True):
        expected = [-model.score(f" {sentence}").nll for sentence in example.choices]
        assert line["full log-probabilities"] == pytest.approx(expected, abs=1e-4)
        assert line["full"] == 100 * (expected[1] > expected[0])
    short = api.load(seed_folder(tmp_path / "short", tokenizer="byte", length=18))
    assert predict(short, task, examples, PromptingConfig()).truncated.tolist() == [False, True]


def test_minimal_pairs_find_an_agreement_that_was_planted_in_the_training_text(tmp_path):
    agrees = {"dog": "follows", "dogs": "follow", "ship": "needs", "ships": "need"}
    disagrees = {"dog": "follow", "dogs": "follows", "ship": "need", "ships": "needs"}
    pairs = [f"the {noun} {verbs[noun]} ." for noun in agrees for verbs in (disagrees, agrees)]
    task = TASKS["zorro"]
    examples = list(READERS[task.reader](save(tmp_path / "pairs.txt", "\n".join(pairs)), task, task.test[0]))

    def accuracy_after_training_on(name, verbs):
        model = api.load(seed_folder(tmp_path / name, tokenizer="byte", length=32))
        sentences = [model.tokenizer.encode(f" The {noun} {verb}.".ljust(20)) for noun, verb in verbs.items()]
        tokens = torch.tensor([[model.tokenizer.end_of_text, *sentence] for sentence in sentences])
        network = model.network.requires_grad_()
        optimiser = torch.optim.Adam(network.parameters(), 1e-2)
        for _ in range(150):
            optimiser.zero_grad()
            network.total_loss(network(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
            optimiser.step()
        return task_metrics(model, "zorro", examples)["Zorro"]

    assert accuracy_after_training_on("right", agrees) == 100
    assert accuracy_after_training_on("wrong", disagrees) == 0
