"""The input, targets and masks of XLNet and its baselines, and what each row of XLNet's Table 6 changes in them."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.common.files import flatten, write_json
from pipeline.config.settings import PretrainConfig
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model
from pipeline.models.encoder import EncoderInput
from pipeline.models.xlnet import model as xlnet
from pipeline.objectives.base import Batch, build_objective
from pipeline.objectives.targets import draw_spans
from pipeline.planning.planner import resolve
from pipeline.training.module import Pretraining
from pipeline.training.pretrain import fit
from tests.helpers import ENCODERS, ROOT, randomise

N = 30_000  # the length and the vocabulary of the counting corpus
SEP, CLS, MASK = N, N + 1, N + 2
UNIFORM_VOCABULARY = 8
UNIFORM_WITH_SPECIALS = UNIFORM_VOCABULARY + 3
RUNS = resolve(ROOT / "params.yaml")[1].runs
XLNET = ENCODERS["xlnet"].model_copy(update={"layers": 3, "memory": 12})


def write_store(folder, tokens, starts_word, ends_sentence):
    tokens.astype("<u2").tofile(folder / "train.bin")
    write_json(folder / "train.json", {"dtype": "<u2"})
    np.save(folder / "train.spans.npy", [[0, len(tokens)]])
    np.save(folder / "train.counts.npy", np.bincount(tokens))
    np.save(folder / "marks.npy", [starts_word, ends_sentence])
    return TokenStore(folder, "train")


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    """A corpus in which each token's id is its position. Words have two tokens, and sentences have ten."""
    ids = np.arange(N)
    return write_store(tmp_path_factory.mktemp("counting"), ids, ids % 2 == 0, ids % 10 == 9)


@pytest.fixture(scope="module")
def uniform(tmp_path_factory):
    """A corpus of independent, uniformly random tokens."""
    tokens = np.random.default_rng(0).integers(UNIFORM_VOCABULARY, size=400_000)
    every_token = np.ones(UNIFORM_VOCABULARY, bool)
    return write_store(tmp_path_factory.mktemp("uniform"), tokens, every_token, every_token)


def make_objective(store, seed=1, **changes):
    config = PretrainConfig(**{"objective": "permutation", "batch": 4, "length": 48} | changes)
    return build_objective(store, config, seed)


def span_lengths(positions):
    """Return the lengths of the runs of consecutive numbers in `positions`."""
    run_starts = np.flatnonzero(np.diff(positions) != 1) + 1
    return [len(run) for run in np.split(positions, run_starts)]


def original_tokens(batch):
    """Return a batch's tokens as they were before masking."""
    return batch["tokens"].scatter(1, batch["places"], batch["targets"])


@pytest.mark.parametrize(("cut", "unit_length"), [("sentence", 10), ("word", 2)])
def test_a_window_holds_reused_text_then_a_then_b_and_advances_by_the_reused_part(counting, cut, unit_length):
    objective = make_objective(counting, cut=cut, next_sentence=True)
    reuse = 24
    room_for_a_and_b = 21
    previous_tokens = None
    labels = []
    b_is_close = []
    for step in range(100):
        batch = objective.batch(step)
        for row, (tokens, follows) in enumerate(zip(batch["tokens"].numpy(), batch["follows"], strict=True)):
            direction = -1 if row >= 2 else 1
            first_sep = list(tokens).index(SEP)
            reused_and_a = tokens[:first_sep]
            b = tokens[first_sep + 1 : -2]
            a_length = len(reused_and_a) - reuse
            assert a_length > 0 and len(b) > 0
            assert list(tokens[-2:]) == [SEP, CLS]
            for part in (reused_and_a, b):  # each is consecutive text
                assert ((np.diff(part) - direction) % N == 0).all()
            assert b[0] % unit_length == (0 if direction == 1 else unit_length - 1)  # B starts at a boundary

            skipped = (b[0] - reused_and_a[-1]) * direction % N - 1
            if follows and skipped:  # A was trimmed, which happens only to the longer of the two
                assert skipped < room_for_a_and_b and a_length >= len(b)
            if previous_tokens is not None:
                assert (tokens[0] - previous_tokens[row, 0] - reuse * direction) % N == 0
            labels.append(bool(follows))
            b_is_close.append(skipped < room_for_a_and_b)
        previous_tokens = batch["tokens"].numpy()
    assert 0.42 < np.mean(labels) < 0.58
    assert np.array(b_is_close)[~np.array(labels)].mean() < 0.03


def test_without_sentence_boundaries_b_never_follows_a(tmp_path):
    store = write_store(tmp_path, np.arange(N), starts_word=np.ones(N, bool), ends_sentence=np.zeros(N, bool))
    batch = make_objective(store, batch=64, next_sentence=True).batch(3)
    assert not batch["follows"].any()
    assert (batch["tokens"][:, 24 + 11] == SEP).all()


def test_the_reversed_rows_read_the_text_of_the_forward_rows_backwards(counting):
    objective = make_objective(counting, length=600)
    steps_per_epoch = objective.pairs.streams.per_epoch
    text = torch.cat([objective.batch(step)["tokens"][:, :300] for step in range(steps_per_epoch)], 1)
    assert torch.equal(text[2:], text[:2].flip(1))
    assert len(text[:2].unique()) == N
    continues = [bool(objective.batch(step)["continues"][0]) for step in (0, 1, steps_per_epoch)]
    assert continues == [False, True, False]


@pytest.mark.parametrize(("k", "per_half"), [(6, (43, 42)), (7, (37, 36))])
def test_512_tokens_have_as_many_targets_as_in_the_paper_and_none_is_special(counting, k, per_half):
    batch = make_objective(counting, length=512, k=k, batch=16).batch(0)
    assert batch["places"].shape == (16, sum(per_half))
    assert ((batch["places"] < 256).sum(1) == per_half[0]).all()
    assert (batch["targets"] < SEP).all()
    assert torch.equal(batch["targets"], batch["tokens"].gather(1, batch["places"]))


def test_spans_start_at_words_and_shorter_spans_are_more_likely():
    starts_word = np.tile(np.arange(4000) % 2 == 0, (40, 1))
    in_span = draw_spans(starts_word, 4000, PretrainConfig(), np.random.default_rng(0))
    counts = np.bincount([length for row in in_span for length in span_lengths(np.flatnonzero(row))])
    assert counts[1:] / counts.sum() == pytest.approx([0.438, 0.219, 0.146, 0.109, 0.088], abs=0.015)
    starts_span = in_span[:, 1:] & ~in_span[:, :-1]
    assert starts_word[:, 1:][starts_span].all()
    assert in_span.mean() == pytest.approx(1 / 7, abs=0.01)


def test_spans_start_at_words_in_reversed_rows_too(counting):
    targets = make_objective(counting, length=512, batch=16).batch(0)["targets"].sort().values.numpy()
    for rows in (targets[:8], targets[8:]):
        steps = np.diff(rows)
        starts_span = (steps[:, :-1] > 1) & (steps[:, 1:] == 1)
        starts_word = rows[:, 1:-1][starts_span] % 2 == 0
        assert starts_word.mean() > 0.85  # the exceptions are single targets that happen to touch another target


@pytest.mark.parametrize("perm_size", [None, 4])
def test_the_order_gives_the_same_mask_as_the_authors_code(counting, perm_size):
    batch = make_objective(counting, length=24, k=3, perm_size=perm_size).batch(0)
    rows = zip(batch["tokens"].tolist(), batch["order"].tolist(), batch["places"].tolist(), strict=True)
    for tokens, order, target_positions in rows:
        is_context = [position not in target_positions and token < SEP for position, token in enumerate(tokens)]
        for i, j in product(range(24), repeat=2):
            i_sees_j = order[j] <= order[i]
            if i // 12 != j // 12:  # the second half sees the first, and never the reverse
                assert i_sees_j == (j < i)
            elif is_context[i] or is_context[j]:  # every token sees the context, and the context sees nothing else
                assert i_sees_j == is_context[j]
            elif i != j:
                assert order[i] != order[j]
                if perm_size and i // perm_size != j // perm_size:  # the blocks stay in their order
                    assert i_sees_j == (j < i)


def encode_targets(model, batch, memory):
    """Return the query stream's states at the targets of a batch of length 16, and the next memory."""
    text = EncoderInput(batch["tokens"], order=batch["order"], backwards=batch["backwards"], reuse=8)
    return model.encode(text, content=batch["places"][:, :0], query=batch["places"], memory=memory)


def with_changed_token(batch, positions):
    """Return a batch of the uniform corpus with another token at `positions` [B, 1]. A special token is kept."""
    old = batch["tokens"].gather(1, positions)
    new = torch.where(old < UNIFORM_VOCABULARY, (old + 1) % UNIFORM_VOCABULARY, old)
    return batch | {"tokens": batch["tokens"].scatter(1, positions, new)}


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**30), st.sampled_from([2, 4]), st.sampled_from([1, 5]), st.sampled_from([None, 2, 8]))
@torch.no_grad()
def test_changing_a_target_token_affects_exactly_the_targets_later_in_the_order(uniform, seed, k, span, perm_size):
    model = randomise(build_model(XLNET, UNIFORM_WITH_SPECIALS, 0), seed)
    objective = make_objective(uniform, seed, length=16, k=k, span=span, perm_size=perm_size)
    memory = []
    for batch in map(objective.batch, range(3)):
        states, next_memory = encode_targets(model, batch, memory)
        ranks = batch["order"].gather(1, batch["places"])
        for target in range(ranks.size(1)):
            changed_batch = with_changed_token(batch, batch["places"][:, [target]])
            changed_states, _ = encode_targets(model, changed_batch, memory)
            affected = (states != changed_states).any(-1)
            assert torch.equal(affected, ranks > ranks[:, [target]])
        memory = next_memory


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 2**30), st.sampled_from(["permutation", "masked"]))
@torch.no_grad()
def test_only_the_reused_part_of_a_window_affects_the_memory(uniform, seed, objective_name):
    model = randomise(build_model(XLNET, UNIFORM_WITH_SPECIALS, 0), seed)
    objective = make_objective(uniform, seed, objective=objective_name, length=16, k=4)
    reuse = 8
    memory = []
    for batch in map(objective.batch, range(3)):
        _, next_memory = objective.loss(model, batch, memory)
        assert [layer.shape for layer in next_memory] == [(4, 12, 16)] * 3
        for position in range(16):
            _, changed_memory = objective.loss(model, with_changed_token(batch, torch.full((4, 1), position)), memory)
            memory_is_unchanged = all(map(torch.equal, next_memory, changed_memory))
            only_special_tokens = bool((batch["tokens"][:, position] >= UNIFORM_VOCABULARY).all())
            assert memory_is_unchanged == (position >= reuse or only_special_tokens)
        carried_over = memory[1][:, reuse:] if memory else torch.zeros(4, 4, 16)
        assert torch.equal(next_memory[1][:, :4], carried_over)
        memory = next_memory


@pytest.mark.parametrize("leak", [False, True])
def test_on_random_tokens_the_loss_falls_below_the_entropy_only_if_the_mask_leaks(uniform, monkeypatch, leak):
    """The leak lets the query stream see its own token. It shows that this much training would expose a real leak."""
    if leak:
        correct_mask = xlnet.permutation_mask

        def leaky_mask(order, query_positions, in_query_stream):
            return correct_mask(order, query_positions, torch.zeros_like(in_query_stream))

        monkeypatch.setattr(xlnet, "permutation_mask", leaky_mask)
    config = PretrainConfig(objective="permutation", steps=200, batch=32, length=12, k=3, lr=1e-2)
    objective = build_objective(uniform, config, 1)
    model = build_model(XLNET.model_copy(update={"memory": 6}), UNIFORM_WITH_SPECIALS, 1)
    module = Pretraining(model, objective, config, 1)
    fit(module, torch.device("cpu"), [], None)

    memory = module.memories[0]
    losses = []
    for batch in map(objective.batch, range(200, 240)):
        loss, memory = objective.loss(model.eval(), batch, memory)
        losses.append(loss.item() / batch["targets"].numel())
    entropy = math.log(UNIFORM_VOCABULARY)
    if leak:
        assert np.mean(losses) < entropy - 0.1
    else:
        assert np.mean(losses) > entropy - 0.005


def test_masking_follows_the_bert_recipe_and_validation_scores_only_mask_tokens(counting):
    objective = make_objective(counting, objective="masked", k=6.67, span=1, length=200, batch=64)
    batch = objective.batch(1)
    inputs_at_targets = batch["tokens"].gather(1, batch["places"])
    assert (inputs_at_targets == MASK).float().mean() == pytest.approx(0.8, abs=0.03)
    assert (inputs_at_targets == batch["targets"]).float().mean() == pytest.approx(0.1, abs=0.03)
    assert not torch.isin(inputs_at_targets, torch.tensor([SEP, CLS])).any()
    assert torch.equal(original_tokens(batch), torch.from_numpy(objective.pairs.take(1).tokens))
    assert torch.equal(objective.held_out_batch(1)["targets"] >= 0, inputs_at_targets == MASK)


def test_short_start_widens_the_attention_window_and_only_then_adds_next_sentence_prediction(counting):
    objective = make_objective(counting, objective="masked", steps=100, short_start=0.8, next_sentence=True)
    batches = [objective.batch(step) for step in range(100)]
    windows = [int(batch["near"][0]) for batch in batches[:80]]
    assert windows == sorted(windows)
    assert windows[0] == 1 and windows[-1] > 40
    assert not any("follows" in batch for batch in batches[:80])
    assert all("follows" in batch and "near" not in batch for batch in batches[80:])
    for step in (0, 99):
        assert {"near", "follows"}.isdisjoint(objective.held_out_batch(step))


# The remaining tests compare each XLNet run of params.yaml with the base run, K = 6.


class Ablation(NamedTuple):
    batch: Batch
    changed_settings: set[str]  # apart from the learning rate
    changed_tensors: set[str]  # the keys of the batch whose tensors differ from the base run's


def ablation(store, name):
    run = RUNS[f"xlnet-{name}"]
    base_run = RUNS["xlnet-k6"]
    run_settings = flatten(run.model_dump())
    base_settings = flatten(base_run.model_dump())
    changed_settings = {key.split(".")[1] for key in run_settings if run_settings[key] != base_settings[key]}
    batch = build_objective(store, run.pretrain, 1).batch(3)
    base_batch = build_objective(store, base_run.pretrain, 1).batch(3)
    changed_tensors = {key for key in batch if key not in base_batch or not torch.equal(batch[key], base_batch[key])}
    return Ablation(batch, changed_settings - {"lr"}, changed_tensors)


def mean_span_length(batch):
    return np.mean([length for positions in batch["places"].numpy() for length in span_lengths(positions)])


def share_of_targets(batch):
    return batch["places"].size(1) / batch["tokens"].size(1)


def test_the_base_run_predicts_a_sixth_of_the_tokens_in_spans_and_reverses_half_of_the_rows(counting):
    batch = ablation(counting, "k6").batch
    assert share_of_targets(batch) == 1 / 6
    assert mean_span_length(batch) > 1.4
    counts_down = (batch["tokens"][:, 0] - batch["tokens"][:, 1]) % N == 1
    assert torch.equal(counts_down, batch["backwards"])
    assert batch["backwards"].float().mean() == 0.5
    assert "follows" not in batch


def test_k7_changes_only_the_share_of_targets(counting):
    batch, changed_settings, changed_tensors = ablation(counting, "k7")
    assert changed_settings == {"k"}
    assert changed_tensors == {"places", "targets", "order"}
    assert share_of_targets(batch) == 1 / 7
    assert mean_span_length(batch) > 1.4


def test_no_spans_draws_the_same_number_of_targets_one_at_a_time(counting):
    batch, changed_settings, changed_tensors = ablation(counting, "no-spans")
    assert changed_settings == {"span"}
    assert changed_tensors == {"places", "targets", "order"}
    assert batch["places"].shape == ablation(counting, "k6").batch["places"].shape
    assert mean_span_length(batch) < 1.25
    assert (batch["targets"] % 2).float().mean() == pytest.approx(0.5, abs=0.1)  # not only the starts of words


def test_no_bidirectional_data_reverses_no_row_but_attention_still_goes_both_ways(counting):
    batch, changed_settings, _ = ablation(counting, "no-bidirectional")
    assert changed_settings == {"bidirectional"}
    assert not batch["backwards"].any()
    assert ((batch["tokens"][:, 1] - batch["tokens"][:, 0]) % N == 1).all()
    assert mean_span_length(batch) > 1.4
    assert batch["places"].shape == ablation(counting, "k6").batch["places"].shape
    # The 17 context tokens of the first half share rank 0, so they see one another.
    assert ((batch["order"][:, :21] == 0).sum(1) == 17).all()


def test_no_memory_keeps_the_batch_and_the_initial_weights_and_carries_nothing(uniform):
    batch, changed_settings, changed_tensors = ablation(uniform, "no-memory")
    assert changed_settings == {"memory"}
    assert not changed_tensors
    objective = build_objective(uniform, RUNS["xlnet-k6"].pretrain, 1)
    with_memory = build_model(RUNS["xlnet-k6"].model, UNIFORM_WITH_SPECIALS, 1)
    without_memory = build_model(RUNS["xlnet-no-memory"].model, UNIFORM_WITH_SPECIALS, 1)
    torch.testing.assert_close(with_memory.state_dict(), without_memory.state_dict(), atol=0, rtol=0)

    first_loss, memory = objective.loss(with_memory, batch, [])
    second_loss, _ = objective.loss(with_memory, batch, memory)
    assert memory[0].size(1) == with_memory.config.memory
    assert second_loss != first_loss
    _, memory = objective.loss(without_memory, batch, [])
    assert memory == []


def test_next_sentence_prediction_only_adds_its_mean_loss(uniform):
    batch, changed_settings, changed_tensors = ablation(uniform, "next-sentence")
    assert changed_settings == {"next_sentence"}
    assert changed_tensors == {"follows"}
    objective = build_objective(uniform, RUNS["xlnet-k6"].pretrain, 1)
    model = build_model(RUNS["xlnet-no-memory"].model, UNIFORM_WITH_SPECIALS, 1)
    states, _ = model.encode(EncoderInput(batch["tokens"], order=batch["order"], backwards=batch["backwards"]))
    expected = F.cross_entropy(model.next_sentence(model.pooler(states[:, -1])), batch["follows"].long())
    loss, _ = objective.loss(model, batch, [])
    base_loss, _ = objective.loss(model, objective.batch(3), [])
    torch.testing.assert_close((loss - base_loss) / batch["targets"].numel(), expected)


def test_dae_keeps_the_backbone_and_the_text_and_uses_the_masked_objective(counting):
    batch, changed_settings, changed_tensors = ablation(counting, "dae")
    assert changed_settings == {"objective", "span"}
    assert changed_tensors == {"tokens", "places", "targets", "order"}
    assert torch.equal(original_tokens(batch), ablation(counting, "k6").batch["tokens"])
    assert batch["places"].shape == ablation(counting, "k6").batch["places"].shape
    assert (batch["tokens"] == MASK).any()


def test_bert_reads_the_forward_text_with_the_objective_of_dae_and_no_memory(counting):
    bert = ablation(counting, "bert")
    dae = ablation(counting, "dae")
    only_bert = {"family", "context", "memory", "bidirectional", "next_sentence", "short_start", "init_waves"}
    assert bert.changed_settings == only_bert | dae.changed_settings
    assert bert.batch["places"].shape == dae.batch["places"].shape
    assert torch.equal(original_tokens(bert.batch), ablation(counting, "no-bidirectional").batch["tokens"])


def test_without_word_starts_spans_and_single_targets_predict_the_same_kinds_of_token(counting):
    def share_at_word_starts(**changes):
        objective = make_objective(counting, batch=64, bidirectional=False, **changes)
        return float(torch.cat([objective.batch(step)["targets"] % 2 == 0 for step in range(15)]).float().mean())

    assert share_at_word_starts() > 0.58
    assert share_at_word_starts(word_starts=False) == pytest.approx(0.5, abs=0.02)
    assert share_at_word_starts(span=1) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("objective", ["permutation", "masked"])
def test_scored_targets_change_only_which_of_the_hidden_tokens_enter_the_loss(uniform, objective):
    every, some = (make_objective(uniform, objective=objective, k=3, scored_targets=n) for n in (None, 4))
    whole, part = every.batch(2), some.batch(2)
    assert all(torch.equal(whole[name], part[name]) for name in whole.keys() - {"targets"})
    is_scored = part["targets"] >= 0
    assert is_scored.sum(1).tolist() == [4] * 4 and len({tuple(row) for row in is_scored.tolist()}) == 4
    model = randomise(build_model(XLNET, UNIFORM_WITH_SPECIALS, 0))
    rest = whole | {"targets": whole["targets"].masked_fill(is_scored, -100)}
    losses = [float(some.loss(model, batch, [])[0].detach()) for batch in (whole, part, rest)]
    assert losses[0] == pytest.approx(losses[1] + losses[2], rel=1e-5)
