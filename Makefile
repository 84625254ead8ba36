PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the tests are run with. The package itself takes any from 2.6 on.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench

demo: $(VENV)/.plain
	$(BIN)/paribus demo

# Two workers that each start a thread per core spend most of their time waiting for each other.
test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile "$(TORCH)" --editable ".[test]"
	touch $@

$(VENV)/.bench: $(VENV)/.test
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/pip install --quiet --no-deps --requirement benchmarks/requirements.txt
	touch $@
