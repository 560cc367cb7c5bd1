PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo

.PHONY: demo test test-spark lint bench

demo: .venv/core
	rm -rf $(DEMO) && mkdir -p build && cp -R examples/shop $(DEMO) && rm -f $(DEMO)/*.db $(DEMO)/*.duckdb
	$(BIN)/python $(DEMO)/shop.py open
	$(BIN)/alir run -C $(DEMO)
	$(BIN)/python $(DEMO)/shop.py sell
	$(BIN)/alir run -C $(DEMO)
	$(BIN)/alir query -C $(DEMO) "FROM daily_sales ORDER BY day"
	$(BIN)/alir verify -C $(DEMO)

test: .venv/dev
	$(BIN)/pytest -n auto --dist worksteal

test-spark: .venv/dev
	ALIR_TEST_LONG=1 $(BIN)/pytest -n auto --dist worksteal tests/spark

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m benchmarks history

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "alir needs Python 3.11 or newer: set PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/core
