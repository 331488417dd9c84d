import shutil

import pytest

from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{WNLI: {", "{RTE: {", "tasks.wnli.columns has 'RTE', and so has tasks.rte"),
        ("second: [hypothesis]", "hypothesis: [hypothesis]", "tasks.scitail.fields is 'hypothesis'"),
        ("second: [hypothesis], ", "", "tasks.scitail.fields.second is missing"),
        ("labels: [neutral, entails]", "labels: [0, 1]", "tasks.scitail.labels.0 should be a valid string"),
        ("source: scitail", "source: scitale", "nearest is 'scitail'"),
        ("reader: race", "reader: rice", "tasks.race.reader should be"),
        ("{SNLI: {metric: accuracy", "{SNLI: {metric: f1", "tasks.snli.columns.SNLI.metric is 'f1'"),
        ("file: test.c.txt", "file: test.txt", "nearest is 'test.c.txt'"),
        ("    kind: similarity\n", "", "tasks.mrpc.kind is missing"),
    ],
)
def test_a_faulty_task_entry_is_named(tmp_path, old, new, message):
    tasks = shutil.copytree(ROOT / "pipeline/config/catalogue", tmp_path / "copy") / "tasks.yaml"
    tasks.write_text(tasks.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        catalogue(tasks.parent)
