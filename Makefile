PYTHON ?= python3
BIN := .venv/bin
SCALE ?= 1
SIMULATED := default_decide naive_dense gaussian_dense mixture_step ask command_line first_run scale growth

.PHONY: demo test test-spark lint bench clean

demo: .venv/.product
	$(BIN)/leastloss demo

test: .venv/.dev
	$(BIN)/pytest -q -rs -n 2

# Apart from the others, as a cluster takes minutes of its own. It needs Java 17.
test-spark: .venv/.spark
	$(BIN)/pytest -q -rs --spark

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA is the folder of the league's data sets. Every script runs, and any wrong answer fails the whole.
bench: .venv/.bench
	@status=0; \
	for name in $(SIMULATED); do $(BIN)/python benchmarks/$$name.py --scale $(SCALE) || status=1; done; \
	if [ -z "$(DATA)" ]; then echo "Without DATA=folder, the reviews and the league were left out."; exit $$status; fi; \
	for name in naive_text league; do $(BIN)/python benchmarks/$$name.py "$(DATA)" --scale $(SCALE) || status=1; done; \
	exit $$status

clean:
	rm -rf .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

.venv/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@

.venv/.spark: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable ".[spark]"
	touch $@
