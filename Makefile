PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo bench

test: .venv/dev.installed
	$(BIN)/pytest -q -n auto --dist loadgroup

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: .venv/demo.installed
	$(BIN)/python examples/flights.py

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
