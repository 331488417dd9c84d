"""Tell which jobs of release 0.1.0 would now give another result, so that `lm-ablate accept` refuses them."""

from pathlib import Path

from safetensors import safe_open

from pipeline.common.files import read_json
from pipeline.common.hashing import folder_digest
from pipeline.config.plans import HELD_OUT
from pipeline.config.settings import ModelConfig
from pipeline.data.corpora.held_out import read_held_out
from pipeline.evaluation.jobs_of_plan import data_digest, weights_digest
from pipeline.planning.stored_jobs import StoredJob


class MendedFaults:
    def __init__(self, stored: list[StoredJob]) -> None:
        old = [job for job in stored if job.is_of_first_release and not job.unfinished]
        # Each of these holds digests, as they stand in the identity of an evaluation.
        self.released_weights = {weights_digest(job.folder) for job in old if job.function == "released"}
        tokenizers = [job.folder / "tokenizer" for job in old if job.function == "pretrain"]
        self.normalising_tokenizers = {folder_digest(folder) for folder in tokenizers if _normalises(folder)}
        held_out = Path("work").glob(f"*/*/tasks/{HELD_OUT}") if self.normalising_tokenizers else []
        self.texts_cut_inside_words = {data_digest(folder) for folder in held_out if _is_cut_inside_a_word(folder)}

    def of(self, job: StoredJob) -> str:
        """Return why this job would now give another result, or "" if it would not."""
        if not job.is_of_first_release:
            return ""
        identity = job.record.identity
        if job.function == "released" or identity.get("weights") in self.released_weights:
            return "a Hugging Face folder is now read exactly as transformers reads it"
        model = ModelConfig(**identity["model"])
        if job.function == "pretrain" and job.has_plugin_positions and _positions_have_weights(job.folder):
            return "a position plugin now keeps its own initial values"
        if job.function == "perplexity" and model.family == "lstm" and model.memory and not identity["exact"]:
            return "an LSTM that was trained with its state is now scored with it"
        if "scoring" in identity and job.has_plugin_positions and identity["scoring"]["clamp"]:
            return "perplexity.clamp now applies to a position plugin"
        if job.function == "zero_shot" and identity["task"]["heuristic"] == "winograd":
            return "the Winograd heuristic no longer adds a space"
        if identity.get("tokenizer") in self.normalising_tokenizers and self._continues_a_word(job):
            return "no space is added any more where a text continues a word"
        return ""

    def _continues_a_word(self, job: StoredJob) -> bool:
        if job.function == "prompted":
            return job.record.identity["task"]["kind"] in ("blank", "text")
        return job.function == "perplexity" and job.record.identity["data"] in self.texts_cut_inside_words


def _normalises(tokenizer: Path) -> bool:
    """Return whether a tokenizer is of the kind that puts a space before every text."""
    path = tokenizer / "tokenizer.json"
    settings = read_json(path) if path.exists() else {}
    return settings.get("kind") == "bpe" and settings["normalise"] != "none"


def _is_cut_inside_a_word(held_out: Path) -> bool:
    excerpts = [excerpt for path in held_out.glob("*.parquet") for excerpt in read_held_out(path)]
    return any((excerpt.before or excerpt.continues) and not excerpt.text[:1].isspace() for excerpt in excerpts)


def _positions_have_weights(folder: Path) -> bool:
    for path in folder.rglob("*.safetensors"):
        with safe_open(path, "numpy") as weights:
            return any(".attention.positions." in name for name in weights.keys())  # noqa: SIM118 (it is no dict)
    return False
