# The first Python that is new enough, and the pinned one where there is a choice.
CANDIDATES := python$(shell cat .python-version) python3 python3.15 python
IS_SUITABLE := -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null
PYTHON ?= $(shell for each in $(CANDIDATES); do $$each $(IS_SUITABLE) && echo $$each && break; done)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint setup

demo: setup
	$(BIN)/esnfault train data=simulated

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(VENV)/.installed

# An environment that an older Python made is replaced.
$(VENV)/.installed: pyproject.toml
	@$(or $(PYTHON),false) $(IS_SUITABLE) || { echo "esnfault needs Python 3.14 or later: install it from https://www.python.org/downloads/, or name it with make PYTHON=PATH" >&2; exit 1; }
	$(BIN)/python $(IS_SUITABLE) || $(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
