"""What the folder of a pretrained seed says about its model."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from pipeline.common.files import read_json
from pipeline.config import registry
from pipeline.config.settings import ModelConfig, PretrainConfig


class Pretrained(BaseModel):
    """The content of pretraining.json. A released model has no `pretrain`, and no losses."""

    model: ModelConfig
    pretrain: PretrainConfig | None = None
    length: int = 0  # the longest input of a released model
    revision: str = ""  # the hub's commit of a released model
    tokenizer: str = ""  # a digest of a released model's tokenizer
    parameters: int
    vocabulary: int
    device: str = ""
    precision: str = ""
    ranks: int = 1
    tokens: int = 0
    corpus_tokens: int = 0  # the length of the training text, or 0 if that was not recorded
    words_cut: int = 0  # from a run's own training text, because the held-out text has them too
    activation_bytes: int = 0
    held_out_loss: float = float("nan")
    unigram_loss: float = float("nan")
    weights: dict[int, str]  # the file of each snapshot, by its step
    history: list[dict[str, Any]]  # each line has a `step`, and a `loss` or a `held_out_loss`

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = read_json(folder / "pretraining.json")
        return cls.from_records(record, {} if "model" in record else read_json(folder / "job.json"))

    @classmethod
    def from_records(cls, record: dict[str, Any], job: dict[str, Any]) -> Self:
        if "model" not in record:  # release 0.1.0 kept the settings in the job's identity alone
            record = record | {"model": job["identity"]["model"], "pretrain": job["identity"]["pretrain"]}
        return cls.model_validate(record)

    @property
    def released(self) -> bool:
        return self.pretrain is None

    @property
    def segment_length(self) -> int:
        """The tokens of one row of a pretraining batch."""
        return self.pretrain.length if self.pretrain else self.length

    @property
    def trained_length(self) -> int:
        """The most keys that a token saw in pretraining."""
        return self.pretrain.length + self.model.memory if self.pretrain else self.length

    @property
    def objective(self) -> str:
        return self.pretrain.objective if self.pretrain else registry.family(self.model.family).objectives[0]
