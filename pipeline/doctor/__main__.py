"""`python -m pipeline.doctor`, for a machine on which the rest of lm-ablate's dependencies are not installed."""

import argparse

from pipeline.common.errors import plain_errors
from pipeline.doctor.report import examine_and_print

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m pipeline.doctor", description="Check this device, and time it.")
    parser.add_argument("--device", default="auto", help="cpu, cuda or mps; by default a CUDA GPU, if one works")
    parser.add_argument("--json", action="store_true", help="print one JSON object on standard output")
    parser.add_argument("--no-speed", action="store_true", help="only check, and time nothing")
    arguments = parser.parse_args()
    with plain_errors():
        raise SystemExit(examine_and_print(arguments.device, arguments.json, not arguments.no_speed))
