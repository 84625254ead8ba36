PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the tests are run with. The package itself takes any from 2.6 on.
TORCH ?= torch==2.13.0
# A version, which uv finds or fetches, or the path of an interpreter.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
TIER = -m "not slow"
# Two workers that each start a thread per core spend most of their time waiting for each other.
PYTEST = OMP_NUM_THREADS=1 $(<D)/bin/pytest -n 2 --dist worksteal $(TIER) $(TESTS)

.PHONY: docs demo test test-all test-oldest test-newest lint bench

demo: $(VENV)/.plain
	$(BIN)/paribus demo

test-all: TIER =
test test-all: $(VENV)/.test
	$(PYTEST)

test-oldest: .venv-oldest/.ready
	$(PYTEST)

test-newest: .venv-newest/.ready
	$(PYTEST)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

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

$(VENV)/.docs: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@

$(VENV)/.bench: $(VENV)/.test
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/pip install --quiet --no-deps --requirement benchmarks/requirements.txt
	touch $@

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

# Every floor in pyproject.toml as a pin. What those depend on is as new as they allow.
.venv-oldest/.ready: PINS = grep -oE '[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+' $< | sed 's/\[.*\]//; s/>=/==/'
.venv-oldest/.ready: INTERPRETER = $(OLDEST_PYTHON)
.venv-newest/.ready: PINS = true
.venv-newest/.ready: INTERPRETER = $(NEWEST_PYTHON)
.venv-oldest/.ready .venv-newest/.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(INTERPRETER) $(@D)
	$(PINS) > $(@D)/pins.txt
	$(BIN)/uv pip install --quiet --python $(@D) --constraints $(@D)/pins.txt --editable ".[test]"
	touch $@
