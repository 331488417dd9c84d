"""The input, the targets and the masks of XLNet and its baselines, and what each row of Table 6 changes in them."""

import math
from itertools import groupby, product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.common.files import flatten, write_json
from pipeline.config.planner import resolve
from pipeline.config.settings import Pretrain
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model
from pipeline.models.encoder import Text
from pipeline.objectives.base import build_objective
from pipeline.objectives.targets import _spans
from pipeline.training.module import Pretraining
from pipeline.training.pretrain import fit
from tests.helpers import ENCODERS, ROOT, randomise

N = 30_000
SEP, CLS, MASK = N, N + 1, N + 2
RUNS = resolve(ROOT / "params.yaml")[1].runs
DEEP = ENCODERS["xlnet"].model_copy(update={"layers": 3, "memory": 12})


def store_of(folder, tokens, opens_word, ends_sentence):
    tokens.astype("<u2").tofile(folder / "train.bin")
    write_json(folder / "train.json", {"dtype": "<u2"})
    for name, array in (("train.spans", [[0, len(tokens)]]), ("train.counts", np.bincount(tokens))):
        np.save(folder / f"{name}.npy", array)
    np.save(folder / "marks.npy", [opens_word, ends_sentence])
    return TokenStore(folder, "train")


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    """Each token is its own place in the text. Words have two tokens, and sentences ten."""
    ids = np.arange(N)
    return store_of(tmp_path_factory.mktemp("counting"), ids, ids % 2 == 0, ids % 10 == 9)


@pytest.fixture(scope="module")
def uniform(tmp_path_factory):
    tokens = np.random.default_rng(0).integers(8, size=400_000)
    return store_of(tmp_path_factory.mktemp("uniform"), tokens, np.ones(8, bool), np.ones(8, bool))


def objective_of(store, seed=1, **changes):
    return build_objective(store, Pretrain(**{"objective": "permutation", "batch": 4, "length": 48} | changes), seed)


def runs_in(places):
    return [len(list(run)) for _, run in groupby(enumerate(places), lambda each: each[1] - each[0])]


@pytest.mark.parametrize(("cut", "unit"), [("sentence", 10), ("word", 2)])
def test_a_window_is_the_reused_text_then_a_then_b_and_advances_by_the_reused_part(counting, cut, unit):
    objective, before, labels = objective_of(counting, cut=cut, next_sentence=True), None, []
    for step in range(100):
        batch = objective.batch(step)
        for row, (tokens, follows) in enumerate(zip(batch["tokens"].numpy(), batch["follows"], strict=True)):
            sep, way = list(tokens).index(SEP), -1 if row >= 2 else 1
            a, b = tokens[:sep], tokens[sep + 1 : -2]
            assert len(a) > 24 and len(b) and list(tokens[-2:]) == [SEP, CLS]
            assert all(((np.diff(part) - way) % N == 0).all() for part in (a, b))
            assert b[0] % unit == (0 if way == 1 else unit - 1)  # B starts at a boundary
            gap = (b[0] - a[-1]) * way % N - 1
            assert not follows or gap == 0 or (gap < 21 and len(a) - 24 >= len(b))  # only the longer part is trimmed
            assert before is None or (a[0] - before[row, 0] - 24 * way) % N == 0
            labels.append((bool(follows), gap < 21))
        before = batch["tokens"].numpy()
    follows, near = np.array(labels).T
    assert 0.42 < follows.mean() < 0.58 and near[~follows].mean() < 0.03


def test_with_no_boundary_b_comes_from_elsewhere(tmp_path):
    store = store_of(tmp_path, np.arange(N), np.ones(N, bool), np.zeros(N, bool))
    batch = objective_of(store, batch=64, next_sentence=True).batch(3)
    assert not batch["follows"].any() and (batch["tokens"][:, 24 + 11] == SEP).all()


def test_a_reversed_row_reads_its_twins_text_backwards(counting):
    objective = objective_of(counting, length=600)
    steps = range(objective.pairs.streams.per_epoch)
    text = torch.cat([objective.batch(step)["tokens"][:, :300] for step in steps], 1)
    assert torch.equal(text[2:], text[:2].flip(1)) and len(text[:2].unique()) == N
    assert [bool(objective.batch(step)["continues"][0]) for step in (0, 1, len(steps))] == [False, True, False]


@pytest.mark.parametrize(("k", "halves"), [(6, (43, 42)), (7, (37, 36))])
def test_at_the_papers_length_there_are_the_papers_targets_and_no_special_is_one(counting, k, halves):
    batch = objective_of(counting, length=512, k=k, batch=16).batch(0)
    assert ((batch["places"] < 256).sum(1) == halves[0]).all() and batch["places"].shape == (16, sum(halves))
    assert (batch["targets"] < SEP).all() and torch.equal(batch["targets"], batch["tokens"].gather(1, batch["places"]))


def test_spans_start_at_words_and_shorter_ones_are_likelier():
    opens = np.tile(np.arange(4000) % 2 == 0, (40, 1))
    marks = _spans(opens, 4000, Pretrain(), np.random.default_rng(0))
    lengths = np.bincount([n for row in marks for n in runs_in(np.flatnonzero(row))])
    assert lengths[1:] / lengths.sum() == pytest.approx([0.438, 0.219, 0.146, 0.109, 0.088], abs=0.015)
    assert opens[:, 1:][marks[:, 1:] & ~marks[:, :-1]].all() and marks.mean() == pytest.approx(1 / 7, abs=0.01)


def test_reversed_rows_have_their_spans_start_at_words_in_reading_order(counting):
    targets = objective_of(counting, length=512, batch=16).batch(0)["targets"].sort().values.numpy()
    for rows in (targets[:8], targets[8:]):
        opens_span = (np.diff(rows)[:, :-1] > 1) & (np.diff(rows)[:, 1:] == 1)
        assert (rows[:, 1:-1][opens_span] % 2 == 0).mean() > 0.85  # the rest touch a single target


@pytest.mark.parametrize("perm_size", [None, 4])
def test_the_order_gives_the_mask_of_the_authors_code(counting, perm_size):
    batch = objective_of(counting, length=24, k=3, perm_size=perm_size).batch(0)
    for tokens, order, places in zip(*(batch[name].tolist() for name in ("tokens", "order", "places")), strict=True):
        drawn = [n in places or token >= SEP for n, token in enumerate(tokens)]
        for i, j in product(range(24), repeat=2):
            if i // 12 != j // 12:
                assert (order[j] <= order[i]) == (j < i)
            elif not drawn[j] or not drawn[i]:
                assert (order[j] <= order[i]) == (not drawn[j])
            elif i != j:
                assert order[i] != order[j]
                assert not perm_size or i // 4 == j // 4 or (order[j] < order[i]) == (j < i)


def states_of(model, objective, batch, memory):
    """At the targets, as the loss has them; and the next memory."""
    text = Text(batch["tokens"], order=batch["order"], backwards=batch["backwards"], reuse=8)
    places = (batch["places"][:, :0], batch["places"]) if objective.query_stream else (batch["places"], None)
    return model.encode(text, *places, memory)


def changed(batch, place):
    tokens = batch["tokens"].clone()
    old = tokens.gather(1, place)
    return batch | {"tokens": tokens.scatter(1, place, torch.where(old < 8, (old + 1) % 8, old))}


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**30), st.sampled_from([2, 4]), st.sampled_from([1, 5]), st.sampled_from([None, 2, 8]))
@torch.no_grad()
def test_a_targets_token_moves_neither_its_own_logits_nor_an_earlier_targets(uniform, seed, k, span, perm_size):
    model, memory = randomise(build_model(DEEP, 11, 0), seed), []
    objective = objective_of(uniform, seed, length=16, k=k, span=span, perm_size=perm_size)
    for batch in map(objective.batch, range(3)):
        states, kept = states_of(model, objective, batch, memory)
        ranks = batch["order"].gather(1, batch["places"])
        for n in range(ranks.size(1)):
            other = states_of(model, objective, changed(batch, batch["places"][:, n : n + 1]), memory)[0]
            assert torch.equal((states != other).any(-1), ranks > ranks[:, n : n + 1])  # and every later one moves
        memory = kept


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 2**30), st.sampled_from(["permutation", "masked"]))
@torch.no_grad()
def test_nothing_after_the_reused_part_reaches_the_memory(uniform, seed, name):
    model, memory = randomise(build_model(DEEP, 11, 0), seed), []
    objective = objective_of(uniform, seed, objective=name, length=16, k=4)
    for batch in map(objective.batch, range(3)):
        kept = objective.loss(model, batch, memory)[1]
        assert [each.shape for each in kept] == [(4, 12, 16)] * 3
        for place in range(16):
            other = objective.loss(model, changed(batch, torch.full((4, 1), place)), memory)[1]
            assert all(map(torch.equal, kept, other)) == (place >= 8 or bool((batch["tokens"][:, place] >= 8).all()))
        assert torch.equal(kept[1][:, :4], memory[1][:, 8:] if memory else torch.zeros(4, 4, 16))
        memory = kept


@pytest.mark.parametrize("leak", [False, True])
def test_on_uniformly_random_tokens_the_trained_loss_stays_at_the_entropy(uniform, leak):
    """With the leak, the query stream sees its own position: so this much training is enough to find one."""
    config = Pretrain(objective="permutation", steps=200, batch=32, length=12, k=3, lr=1e-2)
    objective, model = build_objective(uniform, config, 1), build_model(DEEP.model_copy(update={"memory": 6}), 11, 1)
    if leak:
        span = model._span
        model._span = lambda text, places, of_g, M: span(text, places, torch.zeros_like(of_g), M)
    module, total = Pretraining(model, objective, config, 1), []
    fit(module, torch.device("cpu"), [], None)
    for batch in map(objective.batch, range(200, 240)):
        loss, module.memories[0] = objective.loss(model.eval(), batch, module.memories[0])
        total.append(loss.item() / batch["targets"].numel())
    assert np.mean(total) < math.log(8) - 0.1 if leak else np.mean(total) > math.log(8) - 0.005


def test_masking_follows_berts_recipe_and_validation_scores_mask_alone(counting):
    objective = objective_of(counting, objective="masked", k=6.67, span=1, length=200, batch=64)
    batch, clean = objective.batch(1), torch.from_numpy(objective.pairs.take(1).tokens)
    shown = batch["tokens"].gather(1, batch["places"])
    shares = [(shown == MASK).float().mean(), (shown == batch["targets"]).float().mean()]
    assert shares == pytest.approx([0.8, 0.1], abs=0.03) and not torch.isin(shown, torch.tensor([SEP, CLS])).any()
    assert torch.equal(batch["tokens"].scatter(1, batch["places"], batch["targets"]), clean)
    assert torch.equal(objective.held_out_batch(1)["targets"] >= 0, shown == MASK)


def test_a_short_start_widens_to_the_whole_text_and_only_then_asks_for_the_next_sentence(counting):
    objective = objective_of(counting, objective="masked", steps=100, short_start=0.8, next_sentence=True)
    batches = [objective.batch(step) for step in range(100)]
    near = [int(batch["near"][0]) for batch in batches[:80]]
    assert near == sorted(near) and near[0] == 1 and near[-1] > 40
    assert [("near" in batch, "follows" in batch) for batch in batches] == [(True, False)] * 80 + [(False, True)] * 20
    assert not {"near", "follows"} & (set(objective.held_out_batch(0)) | set(objective.held_out_batch(99)))


# The rows of params.yaml, each against the base row.


def row(store, name):
    """Which settings differ from K = 6's (rates aside), which tensors of a batch, and the batch."""
    base, run = RUNS["xlnet-k6"], RUNS[f"xlnet-{name}"]
    ours, theirs = (flatten(each.model_dump()) for each in (run, base))
    batch, other = (build_objective(store, each.pretrain, 1).batch(3) for each in (run, base))
    tensors = {key for key in batch if key not in other or not torch.equal(batch[key], other[key])}
    return {key.split(".")[1] for key in ours if ours[key] != theirs[key]} - {"lr"}, tensors, batch


def mean_run(batch):
    return np.mean([n for places in batch["places"].tolist() for n in runs_in(places)])


def test_the_base_row_predicts_a_sixth_in_spans_and_reverses_half_its_rows(counting):
    batch = row(counting, "k6")[2]
    assert batch["places"].size(1) / batch["tokens"].size(1) == 1 / 6 and mean_run(batch) > 1.4
    assert torch.equal((batch["tokens"][:, 0] - batch["tokens"][:, 1]) % N == 1, batch["backwards"])
    assert batch["backwards"].float().mean() == 0.5 and "follows" not in batch


def test_k7_changes_only_the_share_of_targets(counting):
    keys, tensors, batch = row(counting, "k7")
    assert (keys, tensors) == ({"k"}, {"places", "targets", "order"})
    assert batch["places"].size(1) / batch["tokens"].size(1) == 1 / 7 and mean_run(batch) > 1.4


def test_without_spans_as_many_targets_are_drawn_one_at_a_time(counting):
    keys, tensors, batch = row(counting, "no-spans")
    assert (keys, tensors) == ({"span"}, {"places", "targets", "order"})
    assert batch["places"].shape == row(counting, "k6")[2]["places"].shape and mean_run(batch) < 1.25
    assert (batch["targets"] % 2).float().mean() == pytest.approx(0.5, abs=0.1)  # not only the starts of words


def test_without_bidirectional_data_every_row_reads_forwards_and_attention_still_goes_both_ways(counting):
    keys, _, batch = row(counting, "no-bidirectional")
    assert keys == {"bidirectional"} and not batch["backwards"].any()
    assert ((batch["tokens"][:, 1] - batch["tokens"][:, 0]) % N == 1).all() and mean_run(batch) > 1.4
    assert batch["places"].shape == row(counting, "k6")[2]["places"].shape
    assert (batch["order"][:, :21] == 0).sum(1).tolist() == [17] * len(batch["order"])  # these see one another


def test_without_memory_the_batch_and_the_weights_are_the_same_and_nothing_is_carried(uniform):
    keys, tensors, batch = row(uniform, "no-memory")
    assert (keys, tensors) == ({"memory"}, set())
    objective, runs = (
        build_objective(uniform, RUNS["xlnet-k6"].pretrain, 1),
        (RUNS["xlnet-k6"], RUNS["xlnet-no-memory"]),
    )
    base, without = (build_model(run.model, 11, 1) for run in runs)
    torch.testing.assert_close(base.state_dict(), without.state_dict(), atol=0, rtol=0)
    first, memory = objective.loss(base, batch, [])
    assert memory[0].size(1) == base.config.memory and objective.loss(base, batch, memory)[0] != first
    assert objective.loss(without, batch, [])[1] == []


def test_next_sentence_prediction_only_adds_its_mean_loss(uniform):
    keys, tensors, batch = row(uniform, "next-sentence")
    assert (keys, tensors) == ({"next_sentence"}, {"follows"})
    objective, model = (
        build_objective(uniform, RUNS["xlnet-k6"].pretrain, 1),
        build_model(RUNS["xlnet-no-memory"].model, 11, 1),
    )
    cls = model.encode(Text(batch["tokens"], order=batch["order"], backwards=batch["backwards"]))[0][:, -1]
    expected = F.cross_entropy(model.next_sentence(model.pooler(cls)), batch["follows"].long())
    both, alone = (objective.loss(model, each, [])[0] for each in (batch, objective.batch(3)))
    torch.testing.assert_close((both - alone) / batch["targets"].numel(), expected)


def test_dae_keeps_the_backbone_and_the_text_and_takes_berts_loss(counting):
    keys, tensors, batch = row(counting, "dae")
    assert (keys, tensors) == ({"objective", "k", "span"}, {"tokens", "places", "targets", "order"})
    assert torch.equal(batch["tokens"].scatter(1, batch["places"], batch["targets"]), row(counting, "k6")[2]["tokens"])
    assert batch["places"].size(1) == round(0.15 * batch["tokens"].size(1)) and (batch["tokens"] == MASK).any()


def test_bert_reads_the_forward_text_with_daes_loss_and_no_memory(counting):
    keys, _, batch = row(counting, "bert")
    own = {"family", "context", "memory", "bidirectional", "next_sentence", "short_start", "init_waves"}
    assert keys == own | row(counting, "dae")[0] and batch["places"].shape == row(counting, "dae")[2]["places"].shape
    text = batch["tokens"].scatter(1, batch["places"], batch["targets"])
    assert torch.equal(text, row(counting, "no-bidirectional")[2]["tokens"])
