import re
from unittest.mock import patch

import pytest
from hypothesis import given, settings, strategies

from pipeline.common.errors import UserError
from pipeline.config.layers import merge
from pipeline.config.merge import row_finetune
from pipeline.config.params import load_params, parse
from pipeline.config.settings import Frozen
from pipeline.planning.planner import resolve
from tests.helpers import ROOT, command, save_params, study

SHIPPED = (ROOT / "params.yaml").read_text()
TREE = parse(ROOT / "params.yaml")


def resolve_with(folder, changes):
    with patch("pipeline.config.params.parse", return_value=merge(TREE, changes)):  # faster than writing the file
        return resolve(folder / "params.yaml")[1]


def txl(**changes):
    return {"studies": {"txl": changes}}


def xlnet(**changes):
    return {"studies": {"xlnet": changes}}


def resolve_text(folder, text):
    (folder / "params.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return resolve(folder / "params.yaml")[1]


@pytest.mark.parametrize(("profile", "seeds"), [("smoke", 2), ("quick", 4), ("small", 4)])
def test_every_shipped_profile_is_valid(tmp_path, profile, seeds):
    assert resolve_with(tmp_path, {"profile": profile}).seeds == seeds


def test_each_level_overrides_the_ones_before_it(tmp_path):
    keys = ["epochs", "batch", "lr", "clip", "weight_decay"]

    def level(n):  # level n sets key n and every later one
        return {"finetune": dict.fromkeys(keys[n - 1 :], n)}

    changes = study(**level(1), rows={"no-pretraining": level(5)}) | {"runs": {"gpt1-transformer": level(3)}}
    changes["profiles"] = {"quick": study(**level(2)) | {"runs": {"gpt1-transformer": level(4)}}}
    profile = resolve_with(tmp_path, changes)
    merged = row_finetune(profile, profile.studies["gpt1"].rows["no-pretraining"])
    assert [getattr(merged, key) for key in keys] == [1, 2, 3, 4, 5]
    assert merged.head_dropout == 0.1  # the default


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (study(pretrain={"stpes": 3}), ["studies.gpt1.pretrain.stpes", "nearest is 'steps'"]),
        ({"seed": 3}, ["unknown key seed", "nearest is 'seeds'"]),
        ({"profiles": {"small": study(model={"widht": 3})}}, ["profiles.small.studies.gpt1.model.widht", "'width'"]),
        ({"runs": {"gpt1-lstm": {"pretrain.lr": 1}}}, ["pretrain.lr", "nested"]),
        (study(pretrain={"lr": "fast"}), ["studies.gpt1.pretrain.lr", "number", "'fast'"]),
        (study(pretrain={"lr": float("nan")}), ["pretrain.lr", "finite"]),
        (study(pretrain={"steps": 1.5}), ["pretrain.steps", "integer"]),
        (study(pretrain={"steps": True}), ["pretrain.steps", "integer"]),
        (study(pretrain={"steps": 0}), ["pretrain.steps", "greater than 0"]),
        (study(enabled="off"), ["studies.gpt1.enabled", "boolean"]),
        (study(model=None), ["studies.gpt1.model", "pairs"]),
        (study(finetune={"transfer": "some"}), ["finetune.transfer should be 'all' or 'none' or"]),
        ({"profile": "qick"}, ["profile is 'qick'", "nearest is 'quick'"]),
        (study(model={"family": "gpt"}), ["model.family", "nearest is 'gpt2'"]),
        (study(model={"width": 64, "heads": 5}), ["model.heads", "nearest valid value is 4"]),
        (study(pretrain={"length": 4096}), ["pretrain.length", "model.context"]),
        (study(finetune={"length": 4096}), ["finetune.length", "untrained positions"]),
        (study(finetune={"transfer": 9}), ["finetune.transfer", "model.layers"]),
        (study(pretrain={"batch": 8, "accumulate": 7}), ["pretrain.accumulate", "nearest valid value is 8"]),
        (study(rows={"lstm": {"finetune": {"length": 8}}}), ["differ in finetune.length"]),
        (study(rows={"lstm": {"run": "gpt1-lsmt"}}), ["rows.lstm.run", "nearest is 'gpt1-lstm'"]),
        (study(rows={"lstm": {"label": "Transformer w/o aux LM"}}), ["another row has too"]),
        ({"runs": {"gpt1-lstm": {"enabled": False}}}, ["rows.lstm.run", "enabled run"]),
        ({"runs": {"gpt1-lstm": {"probes": {}}}}, ["unknown key runs.gpt1-lstm.probes"]),
        ({"runs": {"a; rm": {"study": "gpt1"}}}, ["runs.a; rm", "letters, digits"]),
        ({"profiles": {"small": {"runs": {"gpt1-lsmt": {}}}}}, ["profiles.small.runs", "nearest is 'gpt1-lstm'"]),
        (study(tasks=["word-order", "sst-2"]), ["studies.gpt1.tasks", "nearest is 'sst2'"]),
        (study(zero_shot={"tasks": ["rte"]}), ["zero_shot.tasks", "heuristic"]),
        (study(claims={"aux-lm-helps": {"column": "Avg. Score"}}), ["claims.aux-lm-helps.column"]),
        (study(claims={"aux-lm-helps": {"worse": "full"}}), ["with itself"]),
        (study(model={"init_waves": True}), ["model.init_waves has no effect on the family gpt1"]),
        (study(pretrain={"loss": "half"}), ["pretrain.loss needs pretrain.objective: segments"]),
        (study(perplexity={"clamp": 3}), ["studies.gpt1.perplexity has no effect"]),
        (study(tokenizer={"kind": "word"}), ["tokenizer.normalise has no effect on the kind word"]),
        ({"runs": {"txl-vaswani": {"model": {"memory": 4}}}}, ["runs.txl-vaswani", "model.memory", "valid value is 0"]),
        ({"runs": {"txl-shaw": {"model": {"context": 17}}}}, ["never be trained", "valid value is 16"]),
        (txl(model={"positions": "shaw2"}), ["model.positions", "nearest is 'shaw'"]),
        (txl(pretrain={"objective": "causal"}), ["model.memory needs pretrain.objective: segments"]),
        (txl(model={"adaptive": {"cutoffs": [9, 3]}}), ["cutoffs must ascend"]),
        (txl(model={"adaptive": {"cutoffs": [3], "shrink": 99}}), ["adaptive.shrink"]),
        (
            txl(perplexity={"lengths": [8, 16]}, claims={"longer-attention-helps": {"enabled": True}}),
            ["claims.longer-attention-helps", "above 16"],
        ),
        (txl(rows={"full": {"perplexity": {"characters": 99}}}), ["unknown key studies.txl.rows.full.perplexity.char"]),
        (txl(recl={"groups": [["lsmt"]]}), ["recl.groups", "nearest is 'lstm'"]),
        (txl(recl={"longest": 7}), ["recl.longest", "valid value is 8"]),
        (txl(speed={"row": "vaswani"}), ["speed.row", "with a memory"]),
        (txl(speed={"lengths": [16, 16]}), ["speed.lengths lists a length twice"]),
        ({"studies": {"txl-shuffled": {"table": "Table 1"}}}, ["studies.txl-shuffled.corpus must be wikitext-103"]),
        (txl(table="Table 1"), ["studies.txl.recl.groups fills Table 8", "goes with Table 6"]),
        (txl(table="Table 8"), ["studies.txl.table"]),
        (txl(claims={"recurrence-helps": {"column": "Attn Len"}}), ["claims.recurrence-helps.column"]),
        (txl(tasks=["sst2"], finetune={"length": 8}), ["runs.txl-vaswani", "cannot run tasks"]),
        (xlnet(pretrain={"batch": 3}), ["pretrain.batch is odd", "pretrain.bidirectional", "valid value is 4"]),
        ({"runs": {"xlnet-k6": {"pretrain": {"perm_size": 42}}}}, ["pretrain.perm_size", "valid value is 21"]),
        (xlnet(pretrain={"perm_size": 7}), ["runs.xlnet-bert", "perm_size has no effect on the objective masked"]),
        (xlnet(pretrain={"reuse": 40}), ["pretrain.length leaves 2 tokens", "pretrain.reuse"]),
        (xlnet(pretrain={"k": 100}), ["pretrain.k leaves no target"]),
        (xlnet(pretrain={"k": 1}), ["pretrain.k asks for more targets"]),
        (xlnet(pretrain={"objective": "causal"}), ["pretrain.objective", "an objective of the family xlnet"]),
        (xlnet(pretrain={"short_start": 0.5}), ["short_start is for BERT alone"]),
        (xlnet(finetune={"lm_weight": 0.5}), ["finetune.lm_weight must be 0"]),
        (xlnet(finetune={"length": 43}), ["finetune.length", "valid value is 42"]),
        (xlnet(zero_shot={"tasks": ["sst2"]}), ["runs.xlnet-bert", "no zero-shot scores"]),
        (xlnet(layer_transfer={"row": "k6", "tasks": ["cloze"]}), ["layer_transfer.tasks", "fine-tunes on"]),
        (xlnet(attention_maps=["k8"]), ["attention_maps", "an enabled row"]),
        (xlnet(tasks=["word-order"]), ["attention_maps", "Add cloze"]),
        ({"runs": {"xlnet-bert": {"pretrain": {"bidirectional": True}}}}, ["bidirectional must be false"]),
        ({"runs": {"xlnet-bert": {"model": {"memory": 8}}}}, ["model.memory has no effect on the family bert"]),
        (study(tasks=["word-order", "cloze"]), ["runs.gpt1-transformer", "cannot fill a gap"]),
        (study(pretrain={"k": 3}), ["pretrain.k has no effect on the objective causal"]),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, changes, words):
    with pytest.raises(UserError) as refusal:
        resolve_with(tmp_path, changes)
    for word in words:
        assert word in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("profile: quick\nseeds: 2\nseeds: 3\n", "line 3.*duplicate key"),
        ("profile: quick\nstudies:\n\ta: 1\n", "line 3"),
        ("a: &base {lr: 1}\nb:\n  <<: *base\n", r"line 3.*\*base"),
        ("", "top level"),
        (SHIPPED.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        resolve_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds: " + "[" * 5000, "line 1: this is nested over the limit of 32"),
        ("#" * 300_000, "over the limit of 256 KB"),
        ("seeds: 2026-13-45", "not valid YAML"),
        ("compute:\n\tworkers: 1", "line 2.*not tabs"),
        ("compute: {checkpoint_seconds: 0,5}", "write it with a point"),
        ("studies: {a: {rows: {b: {label: 117}}}}", "Put it in quotation marks"),
        ("seeds: 1\nseeds: 2", "line 2.*duplicate key"),
        ("# caf\u00e9".encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_typing_mistake_is_refused_with_advice(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        resolve_text(tmp_path, text)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(strategies.integers(0, 400), strategies.text(":-{}[],&*!|>'\"%@`#? \t\n01.e", max_size=4))
def test_no_edit_of_the_file_crashes_its_reader(tmp_path_factory, place, typed):
    text = SHIPPED[SHIPPED.index("studies:") : SHIPPED.index("    tasks: [word-order, rotten")]
    path = tmp_path_factory.getbasetemp() / "edited.yaml"
    path.write_text(text[:place] + typed + text[place + 1 :])
    try:
        assert load_params(path).seeds == 4
    except UserError as error:
        assert str(error).startswith(str(path))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert resolve_text(tmp_path, "\ufeff" + SHIPPED.replace("\n", "\r\n")) == resolve_text(tmp_path, SHIPPED)


def test_scientific_notation_written_by_hand_is_a_number(tmp_path):
    profile = resolve_text(tmp_path, re.sub(r"lr: [\d.e-]+", "lr: 1e-4", SHIPPED))
    assert profile.runs["gpt1-transformer"].pretrain.lr == 0.0001


def test_the_plan_stage_fails_with_one_message_and_writes_nothing(tmp_path):
    save_params(tmp_path, parse(ROOT / "params.yaml") | {"seed": 1})
    output = command(tmp_path, "stages.plan", "params.yaml", status=2)
    assert output.startswith("error: params.yaml: unknown key seed.") and output.count("\n") == 1
    assert not (tmp_path / "work").exists()


def test_the_manual_names_every_setting():
    def groups(kind):
        return [kind, *(group for child in kind.__subclasses__() for group in groups(child))]

    manual = "".join((ROOT / "docs" / page).read_text() for page in ("settings.md", "own-files.md", "slices.md"))
    keys = {key for kind in groups(Frozen) if kind.__module__.endswith("settings") for key in kind.model_fields}
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", manual)] == []
