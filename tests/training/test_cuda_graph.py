"""What surrounds a CUDA graph, tested on a CPU. `test_gpu.py` tests the graph itself."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from pipeline.training import module
from pipeline.training.cuda_graph import GraphedLoss
from tests.training.test_gpu import FAMILIES
from tests.training.test_pretrain import train


class ReplayedOnACpu(GraphedLoss):
    """Like a graph, it reads its own input tensors and overwrites its own output tensors."""

    replays = 0

    def capture(self):
        self.graph = SimpleNamespace(replay=self.run_in_place)
        for _ in range(2):
            self._run()
            self.memory = [layer.clone() for layer in self.new_memory]
        return True

    def run_in_place(self):
        ReplayedOnACpu.replays += 1
        kept = self.loss, self.gradients, self.new_memory
        outputs = [self.loss, *self.gradients.values(), *self.new_memory]
        self._run()
        for output, value in zip(outputs, [self.loss, *self.gradients.values(), *self.new_memory], strict=True):
            output.copy_(value)
        self.loss, self.gradients, self.new_memory = kept


@pytest.mark.parametrize("family", FAMILIES)
def test_replaying_trains_the_weights_of_plain_steps(prepared, tmp_path, monkeypatch, family):
    def weights(name):
        train(prepared, tmp_path / name, family, steps=4, epsilon=1e-3, accumulate=2, **FAMILIES[family])
        return load_file(tmp_path / name / "model.safetensors")

    monkeypatch.setattr(module, "can_be_taped", lambda *_: False)
    plain = weights("plain")
    monkeypatch.setattr(module, "can_be_a_graph", lambda *_: True)
    monkeypatch.setattr(module, "GraphedLoss", ReplayedOnACpu)
    monkeypatch.setattr(ReplayedOnACpu, "replays", 0)
    torch.testing.assert_close(weights("replayed"), plain, atol=1e-5, rtol=0)
    assert ReplayedOnACpu.replays in (6, 8)
