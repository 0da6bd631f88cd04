PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint doc reproduce
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-plot
	$(BIN)/python examples/plot_1_lending.py --save lending.png $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n 2

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

doc: $(VENV)/has-doc
	$(BIN)/sphinx-build -W --keep-going -q doc doc/_build

reproduce: $(VENV)/has-plot
	$(BIN)/python benchmarks/reproduce.py $(ARGS)

# Create the environment if need be, and install the package with one extra.
$(VENV)/has-%: setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
