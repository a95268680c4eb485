PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark clean

demo: .venv/base
	$(BIN)/perfmodel predict gemm_split m=5120 k=2064 n=4096 wd=8 ht=8 dp=4 warps=16 --device h100-sxm
	$(BIN)/perfmodel explain gemm_split m=5120 k=2064 n=4096 --term ideal_slowdown
	$(BIN)/perfmodel compare llm-decode --device h100-sxm --device b200 --device l40s
	$(BIN)/perfmodel validate --worst 5

test: .venv/dev
	$(BIN)/python -m pytest -q

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/base
	$(BIN)/python -m pip install -q -e '.[benchmark,cuda]'
	$(BIN)/python -m perfmodel.validation.speed
	$(BIN)/python -m perfmodel.validation.sweep_speed
	$(BIN)/python -m perfmodel.validation.table_speed
	$(BIN)/python -m perfmodel.validation.simulator_speed

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

# NVIDIA publishes nvcc for Linux alone; elsewhere the tests that compile are skipped.
.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev$(if $(filter Linux,$(shell uname)),$(COMMA)cuda)]'
	touch $@ .venv/base

COMMA := ,
