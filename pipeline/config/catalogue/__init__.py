"""Sources, tasks and the papers' table layouts: the YAML files beside this module, typed and checked."""

from functools import cache
from pathlib import Path

from pydantic import ValidationError

from pipeline.common.errors import UserError
from pipeline.config.catalogue.checks import check_tasks
from pipeline.config.catalogue.entries import Catalogue
from pipeline.config.params import explain, parse


@cache
def catalogue(folder: Path = Path(__file__).parent) -> Catalogue:
    tree = {key: value for path in sorted(folder.glob("*.yaml")) for key, value in parse(path).items()}
    try:
        known = Catalogue.model_validate(tree)
        check_tasks(known)
    except ValidationError as error:
        raise UserError(f"The catalogue in {folder}: {explain(error.errors(), Catalogue)}") from None
    except UserError as error:
        raise UserError(f"The catalogue in {folder}: {error}") from None
    return known
