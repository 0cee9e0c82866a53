PYTHON ?= python3
BIN := .venv/bin
SHARED := $(abspath ../shared)

# The public face sets and the weights, where they lie beside the checkout.
ifneq ($(wildcard $(SHARED)/weights),)
export FACEREC_TEST_DATA ?= $(SHARED)
endif

.PHONY: demo test docs

.venv/run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/run
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/run
	$(BIN)/facerec enroll sample_data/gallery -m demo.facerec
	$(BIN)/facerec identify sample_data/probes/s5 sample_data/strangers/s40/1.png -m demo.facerec --format table
	$(BIN)/facerec evaluate sample_data/gallery sample_data/probes --strangers sample_data/strangers --format table

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

docs: .venv/dev
	$(BIN)/python docs/make_cli.py > docs/cli.md
