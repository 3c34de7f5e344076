PYTHON ?= python3
BIN := .venv/bin
# Python compiles what it imports anyway, and most of what is installed is never imported.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
# LightGBM's idle threads would otherwise spin, and starve the other test process.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest -q -rs
SCALE ?= 1
SIMULATED := default_decide naive_dense gaussian_dense mixture_step ask serve soak totals command_line first_run scale growth

.PHONY: demo web test test-slow test-spark lint messages bench clean

demo: .venv/.product
	$(BIN)/leastloss demo

web: .venv/.product
	$(BIN)/leastloss web workbench

test: .venv/.test
	$(PYTEST) -n 2 -m "not slow"

test-slow: .venv/.dev
	$(PYTEST) -n 2 -m slow

# Apart from the others, as a cluster takes minutes of its own. It needs Java 17.
test-spark: .venv/.dev .venv/.spark
	$(PYTEST) --spark

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Brings each catalogue of translations up to date with the source, and lists what is still to translate.
messages: .venv/.product
	$(BIN)/python tools/catalogues.py

# DATA is the folder of the league's data sets. Every script runs, and any wrong answer fails the whole.
bench: .venv/.bench
	@status=0; \
	for name in $(SIMULATED); do $(BIN)/python benchmarks/$$name.py --scale $(SCALE) || status=1; done; \
	for name in what_if slider; do $(BIN)/python benchmarks/$$name.py || status=1; done; \
	$(BIN)/python benchmarks/quantities.py $(if $(DATA),"$(DATA)") --scale $(SCALE) || status=1; \
	if [ -z "$(DATA)" ]; then echo "Without DATA=folder, the reviews, the mail and the leagues were left out."; exit $$status; fi; \
	for name in naive_text spamd league; do $(BIN)/python benchmarks/$$name.py "$(DATA)" --scale $(SCALE) || status=1; done; \
	exit $$status

clean:
	rm -rf .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.test .venv/.dev .venv/.bench .venv/.spark: .venv/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
