PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs benchmark gpu

demo: .venv/.base
	$(BIN)/jetsieve demo -o demo

# A file's tests stay together: they share fixtures, and those of HTCondor share one pool.
test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/python tools/reference.py

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks

# With a GPU, in an environment that has the cuda extra and PyTorch's CUDA build.
gpu:
	$(PYTHON) -m pytest -m gpu tests/kernels/test_cuda.py tests/test_gpu.py
	$(PYTHON) -m benchmarks --gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.base
