"""What `lm-ablate plan` counts for the shipped profiles."""

import pytest

from pipeline.config.graph import Graph
from pipeline.config.planner import make_plans, resolve
from pipeline.data.examples import Example
from pipeline.evaluation.cloze import LENGTHS, gaps_of
from pipeline.launch import estimate
from pipeline.launch.loads import CLOZE_READS, Work
from pipeline.launch.tally import Tally
from tests.helpers import MODELS, ROOT


def test_scoring_and_the_lstm_go_at_a_gpus_rate_in_float32():
    profile = resolve(ROOT / "params.yaml")[1]
    kinds = [("pretrain", "gpt2"), ("read", "gpt2"), ("pretrain", "lstm")]
    works = [Work(kind, MODELS[family].model_dump_json(), 40, "", 16) for kind, family in kinds]
    named, flat = (estimate._paces(works, profile, device, 1)[0] for device in ("a100", "312"))
    assert [named[work] / flat[work] for work in works] == pytest.approx([1, 16, 16])


def test_a_cloze_passage_counts_as_often_as_it_is_read():
    examples = [Example(str(n), 0, subset=subset) for n in range(1000) for subset in LENGTHS]
    reads = sum(len(gap) for example in examples for gap in gaps_of(example, 50))
    assert reads / len(examples) == pytest.approx(CLOZE_READS, rel=0.02)


def test_one_model_scored_at_two_attention_lengths_counts_twice():
    graph = Graph(make_plans(ROOT / "params.yaml")[1])
    tally = Tally(graph, resolve(ROOT / "params.yaml")[1], set(graph.plans), lambda *_: (1, 1))
    plan, totals = graph.plans["evaluate@txl-half"], []
    for length in (32, 32, 64):
        rows = {name: row.model_copy(update={"lengths": [length]}) for name, row in plan.rows.items()}
        tally._evaluate("", graph.plans["pretrain@txl-half"], plan.model_copy(update={"rows": rows}))
        totals.append(sum(tally.tokens.values()))
    assert 0 < totals[0] == totals[1] < totals[2]
