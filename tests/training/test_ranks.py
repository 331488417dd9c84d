"""Two CPU ranks on loopback, against one."""

import pytest
import torch
from safetensors.torch import load_file

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.training import ranks
from tests.helpers import ROOT, command, free_port
from tests.training.test_pretrain import record
from tests.two_ranks import RUNS, gradients, train


@pytest.fixture(scope="module")
def two(prepared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command(ROOT, "torch.distributed.run", *launch, "-m", "tests.two_ranks", prepared, folder)
    return folder


def assert_alike(first, second):
    one, other = (read_json(folder / "pretraining.json")["history"] for folder in (first, second))
    assert one == [pytest.approx(line, abs=1e-5) for line in other]
    torch.testing.assert_close(*(load_file(f / "model.safetensors") for f in (first, second)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.rounds
def test_two_ranks_give_the_gradients_losses_and_weights_of_one(prepared, two, tmp_path, name):
    expected = gradients(prepared, name)
    for rank in range(2):
        torch.testing.assert_close(torch.load(two / f"rank-{rank}.pt")[name], expected, atol=1e-5, rtol=0)
    train(prepared, tmp_path, name)
    assert_alike(two / name / "whole", tmp_path)
    assert read_json(two / name / "whole/pretraining.json")["ranks"] == 2


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.rounds
def test_two_ranks_resume_exactly_and_one_rank_can_take_their_run_up(prepared, two, name):
    assert record(two / name / "resumed") == record(two / name / "dropout")
    assert [path.name for path in (two / name).glob("*/checkpoints/*")] == ["000000005.ckpt"] * 2
    train(prepared, two / name / "stopped", name)
    assert_alike(two / name / "stopped", two / name / "whole")


@pytest.mark.rounds
def test_where_the_ranks_divide_the_pieces_they_change_no_dropout_mask(prepared, two, tmp_path):
    train(prepared, tmp_path, "recurrent", 0.1)
    assert_alike(two / "recurrent/dropout", tmp_path)


@pytest.mark.parametrize("accumulate", [2, 4])
@pytest.mark.rounds
def test_each_row_continues_itself_with_its_own_memory_and_ranks_do_not_overlap(two, accumulate):
    pieces, read = accumulate // 2, []
    for rank in range(2):
        seen = torch.load(two / f"rank-{rank}.pt")[accumulate]
        assert len(seen) == 10 * pieces and not any(memory for _, memory in seen[:pieces])
        for (before, _), (tokens, memory) in zip(seen, seen[pieces:], strict=False):
            assert memory == before and [row[0] for row in tokens] == [(row[-1] + 1) % 400 for row in before]
        read += [token for tokens, _ in seen for row in tokens for token in row]
    assert sorted(read) == list(range(400))


def test_ranks_that_cannot_share_the_batch_are_refused(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(ranks, "count", lambda: 3)
    with pytest.raises(UserError, match=r"pretrain\.batch is 8, which 3 ranks cannot share"):
        train(prepared, tmp_path, "causal")
