PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-long test-hosts check-gpu lint benchmark

demo: .venv/installed
	$(BIN)/nestfold demo

# Two test processes share the cores, and the tests start a hundred Pythons, which should find compiled code.
test test-quick test-long: export OPENBLAS_NUM_THREADS = 1

test: .venv/installed
	$(BIN)/python -m compileall -q nestfold orchestrator trainables data_prep
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not long"

# The unit tests, which start no Ray and train no whole study.
test-quick: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow" tests/data_prep tests/trainables tests/orchestrator

test-long: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile -m long

test-hosts: .venv/installed
	$(BIN)/pytest -q tests/hosts

# Needs only torch and timm, so it uses the Python that already has them.
check-gpu:
	$(PYTHON) -m benchmarks.gpu

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/pip install -q -e ".[benchmarks]"
	$(BIN)/python -m benchmarks $(DATA)

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
