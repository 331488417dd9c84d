"""The entry points of DVC's stages. Each thin module reads its plan file, calls `pipeline` and writes the outputs.

DVC starts a process for every stage, even one that is switched off. So what takes long to import is imported only once
the plan has shown that there is work.
"""

import gc
import sys

# Under `python -m stages.NAME`, sys.argv[0] is "-m" while this package is imported. The signal handlers are installed
# now, so that they also cover the stage's own imports, which take seconds.
if sys.argv[:1] == ["-m"]:
    from pipeline.jobs.signals import prepare_to_stop

    prepare_to_stop()
    gc.set_threshold(50_000)  # imports make many objects and little garbage, so collect less often
