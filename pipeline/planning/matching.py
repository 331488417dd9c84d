"""`match_parameters`: choose a run's feed-forward width so that it has as many parameters as another run."""

from bisect import bisect_left

from pipeline.common.errors import one_of, require
from pipeline.common.files import read_json, write_record
from pipeline.common.hashing import digest
from pipeline.config import registry
from pipeline.config.folders import store_folder
from pipeline.config.layers import overlay
from pipeline.config.merge import runs_of
from pipeline.config.plugin_files import changed_files
from pipeline.config.settings import ModelConfig, Profile, Run, TokenizerConfig
from pipeline.config.sizes import DataSizes
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.planning.code_hash import code_hash
from pipeline.planning.job_code import model_targets

# It is named by text, because it needs torch. That is imported only if the store does not have the answer yet.
COUNT_PARAMETERS = "pipeline.models.base:parameters_of"
WIDTHS = range(1, 2**20 + 1)
TOLERANCE = 0.02  # the nearest width must bring the two counts within this share of each other


def with_matched_widths(profile: Profile) -> Profile:
    """`profile` is complete and checked."""
    runs = dict(profile.runs)
    for name, run in profile.runs.items():
        if run.enabled and run.match_parameters:
            key = f"runs.{name}.match_parameters"
            others = runs_of(profile, run.study)
            valid = [other for other in others if not (others[other].match_parameters or others[other].released)]
            one_of(run.match_parameters, valid, key, "a run of its study that is trained here and matches no other")
            inner = _matching_width(profile, run, others[run.match_parameters], key)
            runs[name] = run.model_copy(update={"model": run.model.model_copy(update={"inner": inner})})
    return profile.model_copy(update={"runs": runs})


def with_widths_of(matched: Profile, stated: Profile) -> Profile:
    """Return the stated profile with the chosen widths written out. A sweep keeps them at all of its points."""
    runs = dict(stated.runs)
    for name, run in stated.runs.items():
        if run.match_parameters:
            model = overlay(ModelConfig, run.model, ModelConfig(inner=matched.runs[name].model.inner))
            runs[name] = run.model_copy(update={"model": model, "match_parameters": ""})
    return stated.model_copy(update={"runs": runs})


def _matching_width(profile: Profile, run: Run, other: Run, key: str) -> int:
    vocabulary, other_vocabulary = _vocabulary(profile, run), _vocabulary(profile, other)
    tokenizers = [_tokenizer(profile, run), _tokenizer(profile, other)]
    embeddings = [(model.family, model.width, model.adaptive) for model in (run.model, other.model)]
    require(
        (tokenizers[0] == tokenizers[1] and run.corpus == other.corpus and embeddings[0] == embeddings[1])
        or not any(tokenizer.kind in ("word", "character") for tokenizer in tokenizers),
        key,
        "depends on the number of words or characters, which is not known before the text is read. State model.inner.",
    )
    targets = [*model_targets(run.model), *model_targets(other.model)]
    question = [run.model.model_dump(), other.model.model_dump(), vocabulary, other_vocabulary]
    answer = store_folder() / "matched-widths" / digest(question, code_hash(*targets), changed_files(*targets))
    if not answer.exists():
        count = registry.load(COUNT_PARAMETERS)
        wanted = count(other.model, other_vocabulary)

        def excess(inner: int) -> int:
            return count(run.model.model_copy(update={"inner": inner}), vocabulary) - wanted

        above = WIDTHS[min(bisect_left(WIDTHS, 0, key=excess), len(WIDTHS) - 1)]
        inner = min(max(1, above - 1), above, key=lambda width: abs(excess(width)))
        problem = f"cannot be met: the nearest model.inner gives {wanted + excess(inner):,}, and not {wanted:,}."
        require(abs(excess(inner)) <= TOLERANCE * wanted, key, problem)
        write_record(answer, {"inner": inner})
    return read_json(answer)["inner"]


def _tokenizer(profile: Profile, run: Run) -> TokenizerConfig:
    return run.tokenizer if run.has_own_tokenizer else profile.studies[run.study].tokenizer


def _vocabulary(profile: Profile, run: Run) -> int:
    """It is the size that was asked for, or an estimate. The report gives the true numbers of parameters."""
    study = profile.studies[run.study].model_copy(update={"tokenizer": _tokenizer(profile, run)})
    special_tokens = 0 if registry.family(run.model.family).causal else NUM_SPECIAL_TOKENS
    return DataSizes(profile, study).vocabulary + special_tokens
