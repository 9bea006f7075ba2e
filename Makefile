PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
KERNELS := $(wildcard csrc/*)

.PHONY: demo test lint docs bench test-install test-sanitized test-aarch64 build clean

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

# The site is written to build/docs. Any warning fails the build.
docs: $(VENV)/docs $(VENV)/built
	rm -rf build/docs docs/generated docs/gallery
	$(BIN)/sphinx-build -q --fail-on-warning --doctree-dir build/docs/.doctrees docs build/docs

bench: $(VENV)/dev $(VENV)/built
	$(BIN)/pip install -q --group bench
	$(BIN)/pytest benchmarks -q $(ARGS)

test-install: $(VENV)/demo
	$(BIN)/pip install -q --group dist
	.ci/install

test-sanitized: $(VENV)/dev
	.ci/sanitized $(ARGS)

test-aarch64:
	.ci/aarch64

build: $(VENV)/built

clean:
	rm -rf build dist docs/generated docs/gallery $(VENV)/built src/riskbound/_kernels/*.so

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

$(VENV)/docs: $(VENV)/demo
	$(BIN)/pip install -q --group docs
	touch $@

$(VENV)/built: $(VENV)/demo setup.py $(KERNELS)
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@
