"""`replacing`, which writes a file atomically."""

import subprocess
import sys

from pipeline.common.files import replacing, write_text

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from pipeline.common.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_text("half")
    os._exit(1)
"""


def test_two_writers_of_one_file_do_not_disturb_each_other(tmp_path):
    path = tmp_path / "a.txt"
    with replacing(path) as temporary:
        temporary.write_text("slow")
        write_text(path, "fast")
        assert path.read_text() == "fast"
    assert path.read_text() == "slow"
    assert list(tmp_path.iterdir()) == [path]


def test_the_next_write_removes_a_killed_writers_temporary_file(tmp_path):
    path = tmp_path / "a[1].txt"
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, path], check=False)
    assert [leftover.read_text() for leftover in tmp_path.iterdir()] == ["half"]
    write_text(path, "whole")
    assert list(tmp_path.iterdir()) == [path]
