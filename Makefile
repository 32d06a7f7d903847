# Every target first installs what it needs into .venv. That takes Python 3.11 or later, and the package index.
PYTHON ?= python3
BIN := .venv/bin
FOR_BOOK := .venv/.for-book
INSTALLED := .venv/.installed
# uv takes about a third of pip's time. Its cache would keep torch's gigabytes after .venv is gone.
INSTALL := $(BIN)/uv pip install --quiet --no-cache --python $(BIN)/python --constraint requirements.txt
unexport PYTHONDONTWRITEBYTECODE
# glibc would give each large array back to the system and ask for it again, for up to a quarter of a test's time.
# The benchmarks go without this, as users' programs do.
book test test-wheel: export GLIBC_TUNABLES ?= glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824

.PHONY: book lab test test-wheel lint bench reproduce lock

book: $(FOR_BOOK)  ## execute every notebook and build _build/html
	$(BIN)/featrace book

lab: $(FOR_BOOK)  ## explore the recorded runs with widgets; ARGS=--no-browser goes to JupyterLab
	$(BIN)/featrace lab -- $(ARGS)

test: $(INSTALLED)  ## run the tests; some need FEATRACE_DATA, or Chromium and a built book; ARGS go to pytest
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)

test-wheel: $(INSTALLED)  ## install a wheel elsewhere and use it; ARGS='--book _build' builds the book from it
	$(BIN)/python .ci/check_wheel.py $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED)  ## time featrace beside its peers, and write the book's tables; run nothing else meanwhile
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/workloads.py
	$(BIN)/python benchmarks/shapes.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/costs.py
	$(BIN)/python benchmarks/search.py
	$(BIN)/python benchmarks/training.py

reproduce: $(INSTALLED)  ## make the recorded runs in data/ again from raw data; ONLY=mnist for some
	$(BIN)/featrace reproduce $(ONLY)

lock: | $(BIN)/uv  ## pin the dependencies of pyproject.toml anew
	$(BIN)/uv pip compile pyproject.toml --extra torch --extra book --extra distributed --extra dev --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.txt --quiet

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "featrace needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt uv

$(FOR_BOOK): requirements.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[book]' torch
	touch $@

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[book,torch,distributed,dev]'
	touch $(FOR_BOOK) $@
