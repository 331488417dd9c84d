"""Two CPU ranks, connected over loopback, train as one rank does."""

import pytest
import torch
from safetensors.torch import load_file

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.training import ranks
from tests.helpers import ROOT, command, free_port
from tests.training.test_pretrain import output_files
from tests.two_ranks import RUNS, second_step_gradients, train


@pytest.fixture(scope="module")
def two_ranks(prepared, tmp_path_factory):
    """The folder of results that tests/two_ranks.py leaves."""
    folder = tmp_path_factory.mktemp("ranks")
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command(ROOT, "torch.distributed.run", *options, "-m", "tests.two_ranks", prepared, folder)
    return folder


def assert_same_losses_and_weights(folder, expected_folder):
    history = read_json(folder / "pretraining.json")["history"]
    expected_history = read_json(expected_folder / "pretraining.json")["history"]
    assert history == [pytest.approx(entry, abs=1e-5) for entry in expected_history]
    weights = load_file(folder / "model.safetensors")
    torch.testing.assert_close(weights, load_file(expected_folder / "model.safetensors"), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.rounds
def test_two_ranks_give_the_gradients_losses_and_weights_of_one(prepared, two_ranks, tmp_path, name):
    expected = second_step_gradients(prepared, name)
    for rank in range(2):
        gradients = torch.load(two_ranks / f"rank-{rank}.pt")["gradients"][name]
        torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=0)
    train(prepared, tmp_path, name)
    assert_same_losses_and_weights(two_ranks / name / "uninterrupted", tmp_path)
    assert read_json(two_ranks / name / "uninterrupted/pretraining.json")["ranks"] == 2


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.rounds
def test_a_run_on_two_ranks_resumes_exactly_and_can_resume_on_one_rank(prepared, two_ranks, name):
    runs = two_ranks / name
    assert output_files(runs / "resumed") == output_files(runs / "dropout")
    assert [path.name for path in runs.glob("*/checkpoints/*")] == ["000000005.ckpt"] * 2
    train(prepared, runs / "stopped", name)
    assert_same_losses_and_weights(runs / "stopped", runs / "uninterrupted")


@pytest.mark.rounds
def test_dropout_masks_are_unchanged_if_the_number_of_ranks_divides_accumulate(prepared, two_ranks, tmp_path):
    train(prepared, tmp_path, "recurrent", dropout=0.1)
    assert_same_losses_and_weights(two_ranks / "recurrent/dropout", tmp_path)


@pytest.mark.parametrize("accumulate", [2, 4])
@pytest.mark.rounds
def test_each_row_continues_its_text_with_its_memory_and_no_token_is_read_twice(two_ranks, accumulate):
    per_step = accumulate // 2  # the micro-batches of one rank
    tokens_read = []
    for rank in range(2):
        calls = torch.load(two_ranks / f"rank-{rank}.pt")["micro-batches"][accumulate]
        assert len(calls) == 10 * per_step
        assert not any(memory for _, memory in calls[:per_step])
        for (previous_tokens, _), (tokens, memory) in zip(calls, calls[per_step:], strict=False):
            assert memory == previous_tokens
            assert [row[0] for row in tokens] == [(row[-1] + 1) % 400 for row in previous_tokens]
        tokens_read += [token for tokens, _ in calls for row in tokens for token in row]
    assert sorted(tokens_read) == list(range(400))


def test_a_number_of_ranks_that_does_not_divide_the_batch_is_an_error(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(ranks, "world_size", lambda: 3)
    with pytest.raises(UserError, match=r"pretrain\.batch is 8, which 3 ranks cannot share"):
        train(prepared, tmp_path, "causal")
