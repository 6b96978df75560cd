PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/installed
	$(BIN)/python -m ppl.examples.nile

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --config-file typecheck.ini
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

bench: .venv/installed
	$(BIN)/python -m tests.benchmarks

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
