PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint gpu-check

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.py pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --only-binary :all: --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/fpt demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check
