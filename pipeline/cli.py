"""The `lm-ablate` command. Each subcommand imports what it needs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from pipeline.common.errors import UserError, nearest, plain_errors

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]


@app.callback()
def about() -> None:
    """Reproduce the ablations of language-model papers. `dvc repro` makes the tables."""


@app.command()
def show(study: Annotated[str, typer.Argument()] = "gpt1", as_json: Json = False) -> None:
    """Print a study's ablation table and verdicts, for the profile in params.yaml."""
    import pandas as pd
    from rich.console import Console
    from rich.markdown import Markdown

    from pipeline.config.columns import layout_of
    from pipeline.config.folders import Folders
    from pipeline.config.planner import resolve
    from pipeline.reporting.render import file_stem

    name, profile = resolve(Path("params.yaml"))
    if study not in profile.studies:
        raise UserError(f"params.yaml has no study '{study}'. {nearest(study, profile.studies)}")
    if not profile.studies[study].enabled:
        raise UserError(f"studies.{study}.enabled is false under profile {name}, so it has no report.")
    folder = Folders(name, study).report
    ablation = file_stem(layout_of(profile.studies[study]).ablation)
    if not (folder / "README.md").exists():
        raise UserError(f"{folder} holds no report yet. `dvc repro report@{study}` makes it.")
    if as_json:
        tables = {t: pd.read_csv(folder / f"{t}.csv").to_json(orient="records") for t in ("results", "claims")}
        print(json.dumps({"folder": str(folder)} | {t: json.loads(text) for t, text in tables.items()}))
        return
    heading = (folder / "README.md").read_text(encoding="utf-8").partition("\n## ")[0]
    stems = [ablation, *["claims"] * bool(profile.studies[study].claims)]
    texts = [heading, *((folder / f"{stem}.md").read_text(encoding="utf-8") for stem in stems)]
    console = Console(width=None if sys.stdout.isatty() else 130)
    console.print(Markdown("\n".join(texts)))
    console.print(f"\nThe whole report, with its figures, is {folder / 'README.md'}", highlight=False)


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    serve: Annotated[bool, typer.Option(help="With --no-serve, only bring MLflow up to date.")] = True,
    as_json: Json = False,
) -> None:
    """Bring MLflow up to date from the stage outputs, and serve it on 127.0.0.1."""
    from pipeline.tracking.client import tracking_uri
    from pipeline.tracking.replay import replay
    from pipeline.tracking.server import require_free, run_server

    if not Path("dvc.yaml").exists():
        raise UserError("dvc.yaml is not here. Run this in the folder that holds it.")
    remote = tracking_uri().startswith(("http:", "https:", "databricks"))
    if serve and not remote:
        require_free(port)
    added = replay()
    url = "the server in MLFLOW_TRACKING_URI" if remote else f"http://127.0.0.1:{port}"
    print(f"Added {added} runs to MLflow." + f" Open {url}" * (serve or remote), file=sys.stderr)
    if as_json:
        print(json.dumps({"added": added, "url": url if serve and not remote else None}), flush=True)
    if serve and not remote:
        run_server(port)


def main() -> None:
    with plain_errors():
        app()


if __name__ == "__main__":
    main()
