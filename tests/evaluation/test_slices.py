"""Each slice has the tokens that it names, and reads them as a plain loop over single tokens or windows does."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.common.errors import UserError
from pipeline.config import registry
from pipeline.config.settings import PretrainConfig, ScoringConfig, Slice
from pipeline.data.corpora.held_out import excerpt
from pipeline.evaluation.inference.text_stream import TextStream
from pipeline.evaluation.inference.token_losses import token_losses
from pipeline.evaluation.running_cloze.gaps import gaps_by_window, hidden_tokens, window_starts
from pipeline.evaluation.running_cloze.job import gap_losses, running_cloze
from pipeline.evaluation.slices.job import is_in_slice, protocol_of
from pipeline.evaluation.slices.tokens import slice_totals
from pipeline.jobs.store import JobContext
from pipeline.models.attention_inputs import SegmentOptions
from pipeline.models.base import build_model
from pipeline.models.encoder import EncoderInput
from tests.helpers import ENCODERS, MODELS, made_up_text, randomise
from tests.training.test_pretrain import train

VOCABULARY, SEGMENT = 40, 6


def stream_of(tokens, excerpts=1):
    scored = np.arange(1, len(tokens))
    return TextStream(np.array(tokens), scored, (scored - 1) * excerpts // len(scored))


def random_stream(length, excerpts=1, seed=0):
    return stream_of(np.random.default_rng(seed).integers(VOCABULARY - 3, size=length), excerpts)


def causal_model(family, memory):
    config = MODELS[family].model_copy(update={"memory": memory})
    return config, randomise(build_model(config, VOCABULARY, 0)).eval()


def test_the_tokens_of_a_slice():
    #                 0  1  2  3  4  5  6  7  8  9
    test = stream_of([9, 5, 1, 5, 7, 1, 1, 7, 9, 5])
    valid = stream_of([1, 1, 1, 5, 5, 7])

    def positions(**settings):
        return test.scored[is_in_slice(Slice(**settings), test, valid, segment=4)].tolist()

    assert positions() == list(range(1, 10))
    assert positions(position=[1, 2]) == [1, 2, 5, 6, 9]
    assert positions(distance=[1, 3], common=0) == [3, 5, 6, 7]
    assert positions(distance=[1, 3], common=1) == [3, 7]
    assert positions(distance=[6, 8], common=1) == [8, 9]
    assert positions(distance=[7, None], common=1) == [1, 4, 8]
    assert positions(distance=[1, 3], common=0, position=[3, 3]) == [3, 7]


@pytest.mark.parametrize(("family", "memory"), [("txl", 4), ("txl", 0), ("gpt2", 0), ("lstm", 1), ("lstm", 0)])
@torch.no_grad()
def test_positions_are_read_as_in_training(family, memory):
    config, model = causal_model(family, memory)
    text = random_stream(30 * SEGMENT + 1)
    tokens, expected, carried = torch.tensor(text.tokens), [], []
    for start in range(0, len(tokens) - 1, SEGMENT):
        options = SegmentOptions(memory=memory, logits_to_keep=SEGMENT)
        states, carried = model.forward_segment(tokens[None, start : start + SEGMENT], carried, options)
        expected += model.losses(states[0], tokens[start + 1 : start + SEGMENT + 1]).tolist()
        carried = carried if memory else []
    protocol = protocol_of(Slice(position=[1, 2]), config, SEGMENT, ScoringConfig(streams=3))
    assert token_losses(model, text.tokens, text.scored, protocol) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("family", "memory"), [("txl", 4), ("gpt2", 0), ("lstm", 1)])
@torch.no_grad()
def test_each_token_gets_a_context_within_the_bounds_and_nothing_before_it(family, memory):
    config, model = causal_model(family, memory)
    text = random_stream(31)
    tokens = torch.tensor(text.tokens)
    losses = token_losses(
        model, text.tokens, text.scored, protocol_of(Slice(context=[3, 5]), config, 6, ScoringConfig())
    )
    for position in range(4, 31):
        length = 3 + (position - 1) % 3
        states, _ = model.forward_segment(tokens[None, position - length : position], [], SegmentOptions())
        assert losses[position - 1] == pytest.approx(
            float(model.losses(states[:, -1], tokens[None, position])), abs=1e-5
        )


def test_an_excerpt_without_a_token_keeps_its_line_and_a_slice_in_one_excerpt_is_refused():
    totals = slice_totals(Slice(), np.array([0, 2, 2]), np.array([1.0, 2, 3]), np.array([4.0, 5, 6]), 4)
    assert totals.to_numpy().tolist() == [[0, 1, 1, 4], [1, 0, 0, 0], [2, 5, 2, 11], [3, 0, 0, 0]]
    with pytest.raises(UserError, match="fewer than two held-out documents"):
        slice_totals(Slice(distance=[9, 9]), np.array([2, 2]), np.ones(2), np.ones(2), 4)


def test_gaps_lie_in_the_second_half_inside_one_excerpt_and_have_every_length():
    text = random_stream(900, excerpts=9)
    by_window = list(gaps_by_window(Slice(gap=[2, 4]), text, text, 18, 8))
    for start, gaps in zip(window_starts(text, 18, 8), by_window, strict=True):
        assert all(start + 8 <= gap.start and gap.stop <= start + 18 for gap in gaps)
        assert all(text.groups[gap.start - 1] == text.groups[gap.stop - 2] for gap in gaps)
    gaps = [gap for of_window in by_window for gap in of_window]
    assert {len(gap) for gap in gaps} == {2, 3, 4} and len({gap.start for gap in gaps}) == len(gaps) > 400


def test_the_floor_sees_the_token_after_a_gap_only_where_the_model_does():
    positions, sees_next = hidden_tokens([[range(8, 10), range(13, 14)], [], [range(25, 26)]], range(0, 24, 8), 14)
    assert dict(zip(positions, sees_next, strict=True)) == {8: False, 9: True, 13: False, 25: True}


def test_a_gap_at_a_distance_starts_with_a_token_that_last_occurred_so_far_back():
    text = random_stream(600)
    chosen = Slice(gap=[1, 2], distance=[2, 4], common=0)
    starts = [gap.start for of_window in gaps_by_window(chosen, text, text, 14, 8) for gap in of_window]
    assert len(starts) > 10
    assert all(text.tokens[start - 1] != text.tokens[start] in text.tokens[start - 4 : start] for start in starts)


def test_a_gap_before_the_window_has_its_answer_there_and_nowhere_in_the_window():
    text, valid = random_stream(900), stream_of([0, 0, 1, 1, 2])
    chosen = Slice(gap=[1, 1], before_window=[3, 10], common=2)
    by_window = list(gaps_by_window(chosen, text, valid, 14, 8))
    for start, gaps in zip(window_starts(text, 14, 8), by_window, strict=True):
        for (position,) in gaps:
            answer, tokens = text.tokens[position], text.tokens.tolist()
            assert answer > 1 and tokens[start - 2 : start + 14].count(answer) == 1
            assert answer in tokens[max(0, start - 10) : start - 2]
    assert sum(map(len, by_window)) > 50


@pytest.mark.parametrize(
    ("family", "objective", "memory"),
    [("xlnet", "permutation", 12), ("xlnet", "permutation", 0), ("xlnet", "masked", 12), ("bert", "masked", 0)],
)
@torch.no_grad()
def test_gaps_are_filled_from_whole_windows_that_carry_their_memory_as_in_training(family, objective, memory):
    """The reference reads one query at a time, and takes each memory from a window that had a gap in it."""
    model = randomise(build_model(ENCODERS[family].model_copy(update={"memory": memory}), VOCABULARY, 0)).eval()
    config = PretrainConfig(objective=objective, length=16)
    text = random_stream(70)
    gaps = list(gaps_by_window(Slice(gap=[1, 3]), text, text, 14, 8))
    halves = (torch.arange(16) >= 8).long()[None]
    carried, expected = [torch.zeros(1, memory, 16)] * 2 if memory else [], []
    for start, of_window in zip(window_starts(text, 14, 8), gaps, strict=True):
        tokens = torch.tensor([[*text.tokens[start : start + 14], model.specials.sep, model.specials.cls]])
        for gap in of_window:
            for position in range(gap.start - start, gap.stop - start):
                hidden, target = slice(position, gap.stop - start), torch.tensor([[position]])
                if objective == "permutation":
                    order = halves.clone()
                    order[0, -2:], order[0, hidden] = 2, 3
                    window = EncoderInput(tokens, order=order, reuse=8)
                    states, next_memory = model.encode(window, target[:, :0], target, carried)
                else:
                    masked = tokens.clone()
                    masked[0, hidden] = model.specials.mask
                    states, next_memory = model.encode(
                        EncoderInput(masked, order=halves, reuse=8), target, None, carried
                    )
                expected.append(float(model.losses(states[:, 0], tokens[:, position])))
        carried = next_memory
    assert gap_losses(model, config, text, gaps) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("objective", ["permutation", "masked"])
@torch.no_grad()
def test_no_hidden_token_reaches_the_state_that_predicts_a_gap(objective):
    model = randomise(build_model(ENCODERS["xlnet"].model_copy(update={"memory": 4}), VOCABULARY, 0)).eval()
    tokens = torch.tensor([[*random_stream(14).tokens, model.specials.sep, model.specials.cls]])
    gap = torch.isin(torch.arange(16), torch.tensor([10, 11, 12]))[None]
    memory = list(torch.randn(2, 1, 4, 16))

    def state(tokens, memory):
        return registry.objective(objective).predict_gap(model, tokens, torch.tensor([16]), gap, 8, memory)

    assert torch.equal(state(tokens, memory), state(torch.where(gap, (tokens + 1) % 30, tokens), memory))
    assert not torch.allclose(state(tokens, memory), state(tokens, [-layer for layer in memory]))


def test_slices_that_share_a_pass_get_the_totals_that_each_gets_alone(prepared, tmp_path):
    train(prepared, tmp_path, "xlnet", memory=8, objective="permutation", steps=2)
    for seed, split in enumerate(("valid", "test")):
        excerpts = [asdict(excerpt(made_up_text(f"{seed} {index}", sentences=4))) for index in range(2)]
        pd.DataFrame(excerpts).to_parquet(tmp_path / f"{split}.parquet")

    def totals(*slices):
        model = ENCODERS["xlnet"].model_copy(update={"memory": 8})
        folders = {"pretrained": tmp_path, "data": tmp_path, "tokens": prepared / "tokens"}
        running_cloze(tmp_path, JobContext(), model=model, slices=list(slices), threads=1, seed=1, **folders)
        return pd.read_parquet(tmp_path / "totals.parquet")

    slices = [Slice(gap=[1, 1]), Slice(gap=[2, 3])]
    alone = pd.concat([totals(one).assign(slice=index) for index, one in enumerate(slices)], ignore_index=True)
    assert alone.nll.min() > 0
    pd.testing.assert_frame_equal(totals(*slices), alone, rtol=1e-5)
