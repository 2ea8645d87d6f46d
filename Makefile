PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/tensorboard.installed
	$(BIN)/tfgraph demo --logdir logs/demo-$(shell date +%Y%m%d-%H%M%S)

test: .venv/dev.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.installed
	TF_CPP_MIN_LOG_LEVEL=2 $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tfgraph needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# One marker for each extra of the package.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
