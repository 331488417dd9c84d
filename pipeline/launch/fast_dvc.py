"""DVC's own command line, with a faster writer of dvc.lock. DVC's keeps comments, and takes seconds for every stage."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc import dvcfile
from dvc.cli import main
from dvc.utils.serialize import load_yaml
from ruamel.yaml import YAML

from pipeline.common.files import replacing


@contextmanager
def modify_lock(path: str, fs: Any = None) -> Iterator[dict[str, Any]]:
    data = load_yaml(path) if Path(path).exists() else {}
    yield data
    yaml = YAML(typ="safe")
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = False, False  # type: ignore[assignment]
    with replacing(Path(path)) as new:
        yaml.dump(json.loads(json.dumps(data)), new)  # of plain types


if __name__ == "__main__":
    dvcfile.modify_yaml = modify_lock  # `repro` modifies no other file
    sys.exit(main(sys.argv[1:]))
