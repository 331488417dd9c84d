"""One thin module a DVC stage: read the plan file, call `pipeline`, write the outputs."""

import sys

if sys.argv[:1] == ["-m"]:  # `python -m stages.NAME` has begun, and the stage's imports are still to come
    from stages._stopping import prepare_to_stop

    prepare_to_stop()
