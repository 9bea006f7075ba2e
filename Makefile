PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
KERNELS := $(wildcard csrc/*)

.PHONY: demo test lint bench test-install test-sanitized build clean

demo: $(VENV)/built
	$(BIN)/python examples/concrete.py

# Each worker takes one core, so the libraries under test get one thread unless a test asks for more.
test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/dev $(VENV)/built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint csrc/*.pyx csrc/*.pxd
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/dev $(VENV)/built
	$(BIN)/pytest benchmarks -q $(ARGS)

test-install: $(VENV)/demo
	$(BIN)/pip install -q --group dist
	.ci/install

test-sanitized: $(VENV)/dev
	.ci/sanitized $(ARGS)

build: $(VENV)/built

clean:
	rm -rf build dist $(VENV)/built src/riskbound/_kernels/*.so

$(VENV)/demo: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q --group demo
	touch $@

# doubt pins a NumPy and a scikit-learn that it does not need.
$(VENV)/dev: $(VENV)/demo
	$(BIN)/pip install -q --group dev
	$(BIN)/pip install -q --no-deps doubt
	touch $@

$(VENV)/built: $(VENV)/demo setup.py $(KERNELS)
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@
