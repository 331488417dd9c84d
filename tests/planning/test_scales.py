"""Planning a study's scales, and widths that match another run's parameters."""

import pytest

from pipeline.common.errors import UserError
from pipeline.launch.workload import stage_workloads
from pipeline.models.base import parameters_of
from pipeline.planning.planner import make_plans
from pipeline.planning.sources_of_settings import settings_of_run
from tests.helpers import edit_params
from tests.tiny import mine, write_workspace

SCALES = {"1x": {"pretrain": {"steps": 10}}, "3x": {"pretrain": {"steps": 30}, "model": {"width": 32, "inner": 128}}}


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, mine(rows={"other": {"run": "other"}}, tokenizer={"kind": "byte"})))

    def plan(other, scales=SCALES):
        edit_params(tmp_path, mine(scales=scales) | {"runs": {"other": {"study": "mine", **other}}})
        return make_plans()

    return plan


def test_a_scale_changes_every_run_and_its_own_entry_overrides_the_run(plan):
    scales = SCALES | {
        "9x": {"pretrain": {"steps": 90}, "model": {"width": 32}, "runs": {"other": {"model": {"inner": 500}}}}
    }
    scales["3x"] = scales["3x"] | {"runs": {"other": {"model": {"inner": 200}}}}
    planned = plan({"model": {"inner": 40}}, scales)
    shapes = [(p.place, p.pretrain.steps, p.model.width, p.model.inner) for p, _ in planned.graph.scales_of("other")]
    assert shapes == [("other/scales/1x", 10, 8, 40), ("other/scales/3x", 30, 32, 200), ("other", 90, 32, 500)]
    assert settings_of_run("other")["pretrain.steps"] == (90, "studies.mine.scales.9x")
    assert len(stage_workloads(planned, ["pretrain@other"])["pretrain@other"]) == 3 * 2


def test_a_matched_width_is_the_nearest_at_every_scale(plan):
    graph = plan({"model": {"activation": "swiglu", "positions": "rope"}, "match_parameters": "tiny"}).graph
    for (base, _), (other, _) in zip(graph.scales_of("tiny"), graph.scales_of("other"), strict=True):
        wanted = parameters_of(base.model, 257)
        sizes = {n: parameters_of(other.model.model_copy(update={"inner": n}), 257) for n in range(1, 200)}
        assert other.model.inner == min(sizes, key=lambda inner: abs(sizes[inner] - wanted))


@pytest.mark.parametrize(
    ("other", "scales", "message"),
    [
        (
            {"model": {"width": 32, "inner": 128}},
            SCALES,
            "runs.other and studies.mine.scales.3x both change model.inner",
        ),
        ({}, {"1x": {}, "3x": {}}, "is the same at the scales 1x and 3x"),
        ({"model": {"layers": 2}}, dict(reversed(SCALES.items())), "must be listed smallest first"),
        ({"model": {"layers": 2}}, {"1x": {}}, "has one scale"),
        ({}, SCALES | {"1x": {"runs": {"othr": {}}}}, "The nearest is 'other'"),
        ({}, SCALES | {"1x": {"model": {"heads": 3}}}, "at studies.mine.scales.1x: .*does not divide"),
        ({"match_parameters": "other"}, {}, "matches no other"),
        ({"match_parameters": "tiny", "model": {"width": 64}}, {}, "cannot be met"),
        ({"match_parameters": "tiny", "model": {"inner": 64}}, {}, "both give its feed-forward width"),
        ({"match_parameters": "tiny", "tokenizer": {"kind": "word"}}, {}, "not known before the text is read"),
        ({"corpus": {"held_out": 0.2}}, {}, "scored on the study's held-out text"),
        ({"corpus": {"files": "absent"}}, {}, "runs.other.corpus.files has 'absent'"),
    ],
)
def test_scales_and_matches_that_would_mislead_are_refused(plan, other, scales, message):
    with pytest.raises(UserError, match=message):
        plan(other, scales)
