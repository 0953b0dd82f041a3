PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test lint resolve test-vllm

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev,onnx]"
	touch $@

demo: install
	$(BIN)/prc-emo run demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy pipeline
	$(BIN)/lint-imports

resolve: install
	$(BIN)/python scripts/resolve_extras.py

.venv-vllm/installed: scripts/setup_vllm.sh
	PYTHON=$(PYTHON) scripts/setup_vllm.sh .venv-vllm
	touch $@

test-vllm: install .venv-vllm/installed
	VLLM_PYTHON=$(CURDIR)/.venv-vllm/bin/python $(BIN)/pytest -m vllm
