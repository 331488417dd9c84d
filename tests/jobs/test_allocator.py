"""Freed memory stays with the process."""

import platform
import subprocess
import sys

import pytest

from tests.helpers import ROOT

# Prints the page faults of the second of two allocations, each of the size of GPT-1's embeddings.
COUNT_FAULTS = """
from resource import RUSAGE_SELF, getrusage
from pipeline.common.allocator import keep_freed_memory

keep_freed_memory()
for _ in range(2):
    before = getrusage(RUSAGE_SELF).ru_minflt
    gradient = b"1" * 2**27
    del gradient
print(getrusage(RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is set")
def test_a_large_tensor_takes_the_pages_of_the_last_step():
    faults = int(subprocess.check_output([sys.executable, "-c", COUNT_FAULTS], cwd=ROOT))
    assert faults < 32  # Mapped afresh, it would take 64 even in huge pages.
