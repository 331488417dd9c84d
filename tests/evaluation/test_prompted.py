"""GPT-2's tasks, against plain computations and on models whose answers are known."""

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
from pipeline.config.settings import Prompting
from pipeline.data.examples import Example
from pipeline.evaluation import scoring
from pipeline.evaluation.prompted import predict
from pipeline.evaluation.trained import Trained, Written
from pipeline.exchange.evaluating import Benchmark
from pipeline.reporting.metrics import score
from tests.helpers import MODELS, made_up_text
from tests.samples import FILES, zero_shot_data
from tests.seeds import run, seed_folder

TASKS = catalogue().tasks


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", str(zero_shot_data(tmp_path / "data")))


@pytest.fixture
def model(tmp_path):
    return api.load(seed_folder(tmp_path / "seed", tokenizer="byte-bpe", length=128))


def scores(model, task, examples):
    table = predict(model, TASKS[task], examples, Prompting())
    return {name: score(table, column) for name, column in TASKS[task].columns.items()}


def prefers(model, order):
    """Whatever it has read, the model ranks these tokens first, in this order."""
    logits = torch.zeros(model.network.vocabulary).index_copy(0, torch.tensor(order), torch.arange(len(order), 0.0, -1))
    model.network.logits = lambda states: logits.expand(len(states), -1)
    return logits.log_softmax(0)


def test_getting_only_the_second_piece_of_a_word_right_is_a_last_token_and_no_last_word(model):
    first, second = model.tokenizer.encode(" dogs")
    each = prefers(model, [second, first])
    assert scores(model, "lambada", [Example("The old", 0, answers=("dogs",))]) == {
        "LAMBADA PPL": pytest.approx(math.exp(-each[first] - each[second])),  # per word, not per token
        "LAMBADA last word": 0,
        "LAMBADA last token": 100,
        "LAMBADA stop-word filter": 0,
    }


def test_the_filter_passes_over_stop_words_alone(model):
    prefers(model, model.tokenizer.encode(" the and dog law"))
    found = [scores(model, "lambada", [Example("An", 0, answers=(word,))]) for word in ("the", "dog", "law")]
    assert [(f["LAMBADA last word"], f["LAMBADA stop-word filter"]) for f in found] == [(100, 0), (0, 100), (0, 0)]


@pytest.mark.parametrize("folder", ["seed", "out"])
def test_an_unknown_word_is_never_right(tmp_path, folder):
    run("export", seed_folder(tmp_path / "seed", tokenizer="word"), tmp_path / "out")
    model = api.load(tmp_path / folder)
    assert (model.length, model.score("a zebra <unk> an ox").unknown) == (16, 3)
    prefers(model, model.tokenizer.encode("zebra"))
    table = predict(model, TASKS["lambada"], [Example("the", 0, answers=("zebra",))], Prompting())
    assert table[["last-word", "last-token", "simplified"]].values.tolist() == [[0, 0, True]]


def plain(model, before, after):
    tokens, total = model.tokenizer.encode(before), 0
    for token in model.tokenizer.encode(after):
        total += model.network.logits(model.network(torch.tensor([tokens])))[0, -1].log_softmax(0)[token].item()
        tokens.append(token)
    return total


def test_full_scoring_takes_the_candidate_and_the_rest_and_partial_scoring_the_rest_alone(model):
    example = Example("The dog fears the army because ", 1, " is brave.", ("the dog", "the old army"))
    (found,) = predict(model, TASKS["wsc273"], [example], Prompting()).to_dict("records")
    for name, expected in {
        "full": [plain(model, example.first[:-1], f" {choice} is brave.") for choice in example.choices],
        "partial": [plain(model, example.first + choice, " is brave.") for choice in example.choices],
        "partial-two-spaces": [plain(model, example.first + choice, "  is brave.") for choice in example.choices],
    }.items():
        assert found[f"{name} log-probabilities"] == pytest.approx(expected, abs=1e-4)
        assert found[name] == 100 * (expected[1] > expected[0])


def test_a_rest_that_does_not_fit_is_cut_alike_for_all_candidates(model):
    each = prefers(model, model.tokenizer.encode(" law"))
    example = Example("The ", 0, " law" * 30, ("dog", "old dog of the army"))
    (found,) = predict(replace(model, length=16), TASKS["cbt-cn"], [example], Prompting()).to_dict("records")
    kept = 16 - len(model.tokenizer.encode(" old dog of the army"))
    assert found["partial log-probabilities"] == pytest.approx([kept * each.max().item()] * 2) and found["truncated"]


CAUSAL = [(family, {}) for family in MODELS] + [("txl", {"memory": 4}), ("txl", {"positions": "vaswani"})]


@pytest.mark.parametrize(("family", "changes"), CAUSAL)
@pytest.mark.parametrize("task", ["lambada", "wsc273", "cbt-cn", "wikitext-2", "natural-questions"])
def test_no_score_depends_on_batch_size_order_or_neighbours(tmp_path, data, monkeypatch, family, changes, task):
    model, examples = api.load(seed_folder(tmp_path / "seed", family, **changes)), Benchmark.read(task).splits["test"]
    together = predict(model, TASKS[task], examples[::-1], Prompting())[::-1]
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 1)
    for example, expected in zip(examples, together.to_dict("records"), strict=True):
        (alone,) = predict(model, TASKS[task], [example], Prompting()).to_dict("records")
        for name in alone.keys() - {"confident"}:
            exact = isinstance(alone[name], str | bool)
            assert alone[name] == (expected[name] if exact else pytest.approx(expected[name], rel=1e-5))


@pytest.mark.parametrize(
    ("task", "file", "line_ends"),
    [
        ("wikitext-2", "wikitext-2/wiki.test.tokens", 1),
        ("wikitext-raw", "wikitext-2-raw/wiki.test.raw", 0),
        ("ptb", "ptb/ptb.test.txt", 1),
    ],
)
def test_units_are_counted_before_detokenising_and_every_token_after_it_is_scored(
    tmp_path, data, task, file, line_ends
):
    model, text = api.load(seed_folder(tmp_path / "seed", tokenizer="byte")), FILES[file]
    model.network.embedding.weight.data.zero_()  # uniform over 256 bytes
    found, shorter = api.evaluate(model, task), text.replace(" @,@ ", ",").replace(" . ", ". ")
    words, size = (
        len(text.split()) + line_ends * text.count("\n"),
        len(shorter.replace(" \n", "\n").replace("\n ", "\n")),
    )
    assert found.predictions.units.sum() == words and found.stand_in
    assert found.predictions.nll.sum() / math.log(256) == pytest.approx(size, abs=len(found.predictions))
    assert [*found.metrics.values()] == pytest.approx([math.exp(found.predictions.nll.sum() / words)])
    assert api.evaluate(model, "enwik8").metrics == {"enwik8": pytest.approx(8)}


def test_a_benchmark_that_marks_no_documents_is_one_running_text(model, data):
    found = api.evaluate(replace(model, length=16), "text8", stride=0.5)
    ids = [n for e in Benchmark.read("text8").splits["test"] for n in model.tokenizer.encode(e.first)]
    expected, stream = 0, [model.tokenizer.end_of_text, *ids]
    for n in range(1, len(stream)):
        state = model.network(torch.tensor([stream[max(0, min(len(ids), -(-n // 8) * 8) - 16) : n]]))[:, -1]
        expected += model.network.losses(state, torch.tensor([stream[n]])).item()
    assert found.predictions.nll.sum() == pytest.approx(expected, rel=1e-5) and "stride 8" in found.protocols["text8"]


def test_a_long_prompt_loses_its_start_and_leaves_room_and_a_line_ends_an_answer(model):
    read = []
    model.network.embedding.register_forward_pre_hook(lambda module, inputs: read.append(inputs[0][0].tolist()))
    each = prefers(model, model.tokenizer.encode(" dog"))
    written = model.write(made_up_text(0, 30) + "\nTL;DR:", 20)
    assert model.tokenizer.decode(read[0]).endswith(".\nTL;DR:") and list(map(len, read)) == [109] + [1] * 19
    assert written == Written(" dog" * 20, pytest.approx(20 * each.max().item()), True)
    each = prefers(model, model.tokenizer.encode("\n"))
    assert model.write("Q:", 20, line=True) == Written("", pytest.approx(each.max().item()), False)


class Scripted(Trained):
    """Writes what `network` says for a prompt, and keeps the calls in `tokenizer`."""

    def write(self, prompt, *arguments, **options):
        self.tokenizer.append((prompt, *arguments))
        return Written(*self.network(prompt), False)


def test_coqa_is_scored_against_each_set_of_all_answers_but_one():
    example = Example("Story.", 0, "\nQ: Who?\nA:", answers=("the old dog", "a cat", "a cat", "old cat"))
    model = Scripted(lambda prompt: ("old dog", 0), [], 9)
    assert scores(model, "coqa", [example]) == {"CoQA dev": (50 + 3 * 100) / 4}
    assert model.tokenizer[0][0] == "Story.\nQ: Who?\nA:"


def test_the_most_confident_slice_is_the_likeliest_hundredth():
    examples = [Example(str(n), 0, answers=("The yes" if n in (0, 1, 3, 200) else "no",)) for n in range(300)]
    random.Random(0).shuffle(examples)
    model = Scripted(lambda prompt: ("Yes.", -int(prompt.split("Q: ")[-1].partition("?")[0])), [], 9)
    assert list(scores(model, "natural-questions", examples).values()) == pytest.approx([400 / 300, 200 / 3])
    assert model.tokenizer[0][0].endswith(f"A: six\nQ: {examples[0].first}?\nA:")


def test_bleu_is_sacrebleus_on_the_first_sentences():
    ours, theirs = ([made_up_text(n + shift * (n % 2), 1) for n in range(9)] for shift in (0, 50))
    examples = [Example(str(n), 0, answers=(text,)) for n, text in enumerate(theirs)]
    model = Scripted(lambda prompt: (ours[int(prompt.split()[-2])] + " And more.", 0), [], 9)
    expected = sacrebleu.corpus_bleu(ours, [theirs]).score
    assert scores(model, "wmt14-en-fr", examples) == {"WMT-14 En-Fr": pytest.approx(expected)} and 40 < expected < 90
    assert model.tokenizer[0][0].endswith("de la tempête.\n0 =")


def test_each_summary_has_three_sentences_and_the_rouge_of_the_library():
    lines = [made_up_text(n, 1) for n in range(9)]
    example = Example(" ".join(lines[:6]), 0, answers=(f"{lines[2]}\n{lines[7]}",))
    model = Scripted(lambda prompt: (" ".join(lines[5:] if prompt.endswith("TL;DR:") else []), 0), [], 9)
    found = scores(model, "cnn-dailymail", [example])
    scorer = RougeScorer(["rouge1", "rouge2", "rougeLsum"], use_stemmer=True)
    for system, own in (("TL;DR", lines[5:8]), ("No hint", []), ("Lede-3", lines[:3])):
        expected = [100 * each.fmeasure for each in scorer.score(example.answers[0], "\n".join(own)).values()]
        assert [found[f"{system} R-{n}"] for n in ("1", "2", "L", "AVG")] == pytest.approx(
            [*expected, np.mean(expected)]
        )
    drawn = predict(model, TASKS["cnn-dailymail"], [example], Prompting()).text.iloc[-1]
    assert sum(line in drawn for line in lines[:6]) == 3 and {call[1:3] for call in model.tokenizer} == {(100, 2)}


def test_the_command_scores_the_first_examples_and_names_each_protocol(tmp_path, model, data):
    found = run("evaluate", tmp_path / "seed", "lambada", "--limit", 3)
    assert (
        found["examples"] == 3 and found["stand_in"] and "stop words" in found["protocols"]["LAMBADA stop-word filter"]
    )
    assert found["metrics"] == pytest.approx(scores(model, "lambada", Benchmark.read("lambada").splits["test"][:3]))
    assert run("evaluate", tmp_path / "seed", "rotten-tomatoes", "--limit", 20)["examples"] == 20
    for arguments, message in (
        ([tmp_path / "seed", "lambda"], "nearest is 'lambada'"),
        ([tmp_path / "seed", "ptb", "--stride", 512], "share of the window"),
        ([tmp_path / "seed", "lambada", "--stride", 0.5], "only on a text"),
        (["~nobody-at-all/x", "ptb"], "is not a folder"),
        ([seed_folder(tmp_path / "bert", "bert"), "ptb"], "reads both ways"),
    ):
        with pytest.raises(UserError, match=message):
            run("evaluate", *arguments)
