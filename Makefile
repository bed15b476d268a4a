PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
LINKED := dashboard workers orchestrator migrations
# Three files at a time keep two cores busy, because many tests wait for other processes.
# Where there is a GPU, files run one at a time: its tests must have the card to themselves.
SIDE_BY_SIDE ?= $(if $(shell command -v nvidia-smi),,-n 3 --dist loadfile --no-loadscope-reorder)

.PHONY: run test test-all lint docs install

run: $(INSTALLED)
	@$(BIN)/warpwatch run builtin:smoke

# The tests start hundreds of processes, and in each numpy's threads would spin for a tenth of a second.
test: $(INSTALLED)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(SIDE_BY_SIDE) -m "not long"

test-all: $(INSTALLED)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(SIDE_BY_SIDE)

# mypy finds packages by their folders' names, so it is given links under the installed ones.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/packages
	for name in $(LINKED); do ln -sfn ../../$$name build/packages/warpwatch_$$name; done
	$(BIN)/mypy
	$(BIN)/mypy benchmarks/timers
	$(BIN)/mypy benchmarks/service
	MYPYPATH=benchmarks/service $(BIN)/mypy benchmarks/dashboard
	$(BIN)/mypy benchmarks/detection
	$(BIN)/mypy benchmarks/importing
	$(BIN)/mypy docs/generate.py benchmarks/real_projects.py
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("warpwatch needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
