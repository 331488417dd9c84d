"""Write a study's report, and the metrics and plots that DVC shows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.files import FORMAT, read_json, write_json, write_text
from pipeline.config.parts import parts_of
from pipeline.config.plans import PRETRAINING, Part, ReportPlan
from pipeline.reporting import cells, claims, context, ladder, overlap, tables, tuning
from pipeline.reporting.captions import scale
from pipeline.reporting.curves import Curves, layer_curves, zero_shot_curves
from pipeline.reporting.figures import draw, draw_attention, draw_lengths, draw_sizes
from pipeline.reporting.render import Table, file_stem, markdown, write_csv, write_table
from pipeline.reporting.results import Results

ATTENTION, BY_SIZE = "attention-maps", "figure1"
# The tables that are no grid of a study's rows and columns, by paper
SPECIAL: dict[str, dict[str, Callable[[Results], Table | None]]] = {
    "transformer-xl": {context.RECL: context.recl_table, context.SPEED: context.speed_table},
    "gpt2": {
        ladder.SIZES: ladder.size_table,
        ladder.SUMMARIES: ladder.summary_table,
        overlap.OVERLAP: overlap.overlap_table,
    },
}


def write_report(plan: ReportPlan, folder: Path, plots: Path) -> dict[str, Any]:
    """Returns the metrics."""
    results = Results(plan)
    special = SPECIAL.get(plan.paper, {})
    papers = {n: special[n](results) if n in special else tables.paper_table(results, n) for n in plan.layout.tables}
    ablation = papers.pop(plan.layout.ablation)
    assert ablation
    verdicts, pretraining = claims.judge_claims(results), tables.pretraining_summary(results)
    zero_shot = zero_shot_curves(results)
    figures = [curves for curves in (layer_curves(results), zero_shot) if curves]
    lengths = context.length_table(results)
    sizes = {run: results.pretraining(run)[0]["parameters"] for run in plan.runs}
    by_size = plan.layout.ladder and len(set(sizes.values())) > 1
    losses = ladder.loss_table(results) if by_size else None
    searches = tuning.searches_of(results)
    tuned = tuning.tuning_table(searches)
    drawn = [*filter(None, [lengths, losses, tuned]), *(curves.table for curves in figures)]
    printed = [
        ablation,
        *[tables.claims_table(results, verdicts)] * bool(plan.claims),
        *filter(None, papers.values()),
        *drawn,
        *([tables.pretraining_table(results, pretraining)] if results.trained else []),
    ]

    for table in printed:
        write_table(table, folder)
    for curves in figures:
        draw(curves, scale(results), folder / curves.table.stem)
    if lengths:
        trained = {run: each.trained_length for run, each in results.runs.items()}
        draw_lengths(lengths, trained, scale(results), folder / lengths.stem)
    if tuned:
        tuning.write_searches(searches, folder / tuned.stem)
    if losses:
        draw_sizes({"": losses.cells}, sizes, f"{losses.name}: {losses.title}", scale(results), folder / losses.stem)
    if by_size:
        columns = {cell.column: [c for c in ablation.cells if c.column == cell.column] for cell in ablation.cells}
        draw_sizes(columns, sizes, "Figure 1: Each task against size", scale(results), folder / BY_SIZE)
    if plan.attention_maps:
        _draw_attention(results, folder / ATTENTION)
    write_csv(folder / "results.csv", pd.concat(t.records() for t in printed if t.cells)[cells.FIELDS])
    write_csv(folder / "claims.csv", verdicts[claims.FIELDS])
    write_csv(folder / "pretraining.csv", pretraining)
    provenance = provenance_of(results)
    write_json(folder / "provenance.json", provenance)
    absent = [name for name, table in papers.items() if not table]
    others = {"Each task against size": BY_SIZE} if by_size else {}
    others |= {"Attention maps": ATTENTION} if plan.attention_maps else {}
    write_text(folder / "README.md", _readme(plan, printed, drawn, others, absent, provenance["made"]))
    _write_plots(results, zero_shot, plots)
    return _metrics(plan, ablation, pretraining)


def _draw_attention(results: Results, stem: Path) -> None:
    records = {}
    for name in results.plan.attention_maps:
        row = results.plan.rows[name]
        folders, failed = (
            results.folders(row.run, Part(kind="attention", row=name, task="cloze")),
            results.unlearnt(row.run),
        )
        seed = min(folders, key=lambda seed: (seed in failed, seed))  # the first that learnt
        label = f"{row.label}, seed {seed}" + " (did not learn)" * (seed in failed)
        records[label] = read_json(folders[seed] / "attention.json")
    caption = (
        "The pretrained content stream of the first seed that learnt, on two held-out passages, as A SEP B SEP CLS; "
        "a line marks the first SEP. "
        "Each line of a map is a query, and its darkness is the square root of the weight on each key. "
    )
    draw_attention(records, caption + scale(results), stem)


def provenance_of(results: Results) -> dict[str, Any]:
    """Where the jobs were made, each with its key as the tables' CSV files give it; then settings and data."""
    made: list[dict[str, Any]] = []
    runs = {}
    for run, plan in results.runs.items():
        keys: dict[str, list[str]] = {}
        for part in [PRETRAINING, *parts_of(plan)]:
            for folder in results.folders(run, part).values():
                job = read_json(folder / "job.json")
                if job["provenance"] not in made:
                    made.append(job["provenance"])
                keys.setdefault(str(made.index(job["provenance"])), []).append(job["key"])
        record = results.pretraining(run)[0]
        runs[run] = {key: value for key, value in record["identity"].items() if key != "seed"}
        runs[run] |= {key: record[key] for key in ("device", "revision", "model") if key in record}
        runs[run] |= {
            "evaluation": plan.model_dump(include={"code", "rows", "zero_shot", "prompting"}),
            "jobs_by_index_in_made": {index: " ".join(dict.fromkeys(each)) for index, each in keys.items()},
        }
    about = results.plan.model_dump(include={"profile", "study", "seeds", "pilot"})
    return {"format": FORMAT, **about, "made": made, "runs": runs, "sources": results.sources, "tasks": results.tasks}


def origins(made: list[dict[str, Any]]) -> str:
    return " and ".join(dict.fromkeys(f"on {m['date']} at commit {m['commit']} ({m['machine']})" for m in made))


def _readme(
    plan: ReportPlan,
    printed: list[Table],
    drawn: list[Table],
    figures: dict[str, str],
    absent: list[str],
    made: list[dict[str, Any]],
) -> str:
    """`figures` have no table of their own."""
    blocks = [
        f"# {plan.layout.title}\n",
        f"Study `{plan.study}`, profile `{plan.profile}`. Generated by `dvc repro report@{plan.study}` "
        f"from runs made {origins(made)}.\n",
    ]
    for table in printed:
        blocks.append(markdown(table))
        blocks += [f"![{table.title}]({table.stem}.png)\n"] * any(table is each for each in drawn)
    blocks += [f"![{title}]({stem}.png)\n" for title, stem in figures.items()]
    lacking = [f"- {name}: this profile does not fill it." for name in absent]
    lacking += [f"- {task}: its files are not in LM_ABLATE_DATA." for task in plan.left_out]
    return "\n".join(blocks + (["## Not shown\n", *lacking, ""] if lacking else []))


def _metrics(plan: ReportPlan, ablation: Table, pretraining: pd.DataFrame) -> dict[str, Any]:
    names = {row.label: name for name, row in plan.rows.items()}
    own = {task.main_column: name for name, task in plan.tasks.items() if task.own}  # a title may have no letter
    metrics: dict[str, dict[str, float]] = {name: {} for name, row in plan.rows.items() if row.shown}
    for cell in ablation.cells:
        metrics[names[cell.row]][own.get(cell.column) or file_stem(cell.column)] = round(
            cell.measurement.summary()[0], 3
        )
    losses = pretraining.set_index("run").held_out_loss.astype(float).round(4).to_dict()
    stand_in = ", ".join(dict.fromkeys(file_stem(cell.column) for cell in ablation.cells if "stand-in" in cell.flags))
    marks = {"stand_in": stand_in} if stand_in else {}
    return {"rows": metrics, "held_out_loss": losses} | marks


def _write_plots(results: Results, zero_shot: Curves | None, folder: Path) -> None:
    """One file a curve, as the mean over seeds at each step."""
    for run in results.trained:
        history = pd.DataFrame(line for seed in results.pretraining(run) for line in seed["history"])
        for name, values in history.groupby("step").mean().items():
            write_csv(folder / f"{run}-{name}.csv", values.dropna().rename("value").reset_index())
    if zero_shot:
        for (run, column), line in zero_shot.table.records().assign(step=zero_shot.x).groupby(["run", "column"]):
            write_csv(folder / f"{run}-zero-shot-{file_stem(column)}.csv", line[["step", "value"]])
