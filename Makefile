# `make run` and `make test` need only Python 3.11 or newer, git and make.
PYTHON ?= python3
STUDY ?= intro
# `make run` also takes PROFILE, and ROW or COLUMN to run a part of a study.
PART = $(if $(ROW),--row "$(ROW)") $(if $(COLUMN),--column "$(COLUMN)")

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := true
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: run test rounds unlocked lint lock harness

run: .venv/quick.installed
	@test -e .git || .venv/bin/dvc config --local core.no_scm true
ifeq ($(origin PROFILE),command line)
	@.venv/bin/lm-ablate profile "$(PROFILE)"
endif
ifneq ($(strip $(PART)),)
	@.venv/bin/lm-ablate plan $(STUDY) $(PART)
	.venv/bin/lm-ablate run $(STUDY) $(PART)
	@.venv/bin/lm-ablate show $(STUDY)
else ifeq ($(STUDY),intro)
	@echo "Training four small language models, each with several seeds. The log is work/run.log."
	@.venv/bin/lm-ablate run intro --quiet
	@echo
	@.venv/bin/lm-ablate show intro --brief
else
	@.venv/bin/lm-ablate plan $(STUDY)
	.venv/bin/dvc repro report@$(STUDY)
	@.venv/bin/lm-ablate show $(STUDY)
endif
	@echo
	@echo "To go on, type  . .venv/bin/activate  and then one of these:"
	@printf '  %-26s%s\n' \
		"lm-ablate ui" "to compare the runs in MLflow" \
		"dvc repro report@$(STUDY)" "after an edit to params.yaml" \
		"make run STUDY=txl" "for a paper's tables; also gpt1, gpt2 or xlnet"

test: .venv/dev.installed
	.venv/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder

rounds: .venv/dev.installed
	.venv/bin/pytest -n 2 -m "rounds and not slow"

unlocked: .venv/dev.installed
	.venv/bin/pytest -m install tests/test_install.py

lint: .venv/dev.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# lm-evaluation-harness needs an older chardet than ours, so the benchmarks that race it have their own environment.
harness:
	$(PYTHON) -m venv .venv/harness
	.venv/harness/bin/python -m pip install --constraint requirements.lock --editable ".[quick]"
	grep -v '^chardet==' requirements.lock > .venv/harness/constraints.txt
	.venv/harness/bin/python -m pip install --constraint .venv/harness/constraints.txt "lm-eval[hf]==0.4.13"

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
