PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
KERNELS := $(wildcard csrc/*)

.PHONY: demo test lint bench test-install test-sanitized build clean

demo: .venv/built
	$(BIN)/python examples/concrete.py

# Each worker takes one core, so the libraries under test get one thread unless a test asks for more.
test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/dev .venv/built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint csrc/*.pyx csrc/*.pxd
	$(BIN)/mypy

bench: .venv/dev .venv/built
	$(BIN)/pytest benchmarks -q $(ARGS)

test-install: .venv/demo
	$(BIN)/pip install -q --group dist
	.ci/install

test-sanitized: .venv/dev
	.ci/sanitized $(ARGS)

build: .venv/built

clean:
	rm -rf build dist .venv/built src/riskbound/_kernels/*.so

.venv/demo: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q --group demo
	touch $@

# doubt pins a NumPy and a scikit-learn that it does not need.
.venv/dev: .venv/demo
	$(BIN)/pip install -q --group dev
	$(BIN)/pip install -q --no-deps doubt
	touch $@

.venv/built: .venv/demo setup.py $(KERNELS)
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@
