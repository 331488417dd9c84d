# `make run` and `make test` need only Python 3.11 or newer, git and make.
PYTHON ?= python3
STUDY ?= gpt1

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := true
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: run test rounds lint lock

run: .venv/quick.installed
	@test -e .git || .venv/bin/dvc config --local core.no_scm true
	@.venv/bin/lm-ablate plan $(STUDY)
	.venv/bin/dvc repro report@$(STUDY) summary
	@.venv/bin/lm-ablate show $(STUDY)
	@echo
	@echo "To go on, first:            . .venv/bin/activate"
	@echo "  compare the runs:         lm-ablate ui"
	@echo "  change a setting:         edit params.yaml, then dvc repro report@$(STUDY)"
	@echo "  run every study:          lm-ablate run (or dvc repro, a stage at a time)"
	@echo "  use the papers' data:     set 'profile: small' in params.yaml (hours, and downloads), then dvc repro"

test: .venv/dev.installed
	.venv/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder

rounds: .venv/dev.installed
	.venv/bin/pytest -n 2 -m "rounds and not slow"

lint: .venv/dev.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Needs uv. To move to newer versions, delete the file first.
lock:
	echo torch==2.13.0 | uv pip compile pyproject.toml --constraint - --all-extras --universal \
		--python-version 3.11 --no-annotate --custom-compile-command "make lock" --quiet -o requirements.lock

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv --upgrade-deps .venv || (rm -f $@; false)

# The lock is applied as constraints, so only what this platform's torch needs is installed.
.venv/%.installed: pyproject.toml requirements.lock | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --constraint requirements.lock --editable ".[quick,$*]"
	@touch $@
