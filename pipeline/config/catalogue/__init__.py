"""The catalogue of corpora, tasks and their sources: the YAML files beside this module, typed and checked."""

from functools import cache
from pathlib import Path

from pydantic import ValidationError

from pipeline.common.errors import UserError
from pipeline.config.catalogue.checks import check_tasks
from pipeline.config.catalogue.entries import Catalogue
from pipeline.config.params import explain, parse


@cache
def catalogue(folder: Path = Path(__file__).parent) -> Catalogue:
    """Read, merge and check the YAML files in a folder."""
    tree = {}
    for path in sorted(folder.glob("*.yaml")):
        tree.update(parse(path))
    try:
        entries = Catalogue.model_validate(tree)
        check_tasks(entries)
    except ValidationError as error:
        raise UserError(f"The catalogue in {folder}: {explain(error.errors(), Catalogue)}") from None
    except UserError as error:
        raise UserError(f"The catalogue in {folder}: {error}") from None
    return entries
