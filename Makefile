PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt --editable

ifneq ($(wildcard ../shared/data),)
export GLASSGRAPH_DATA ?= $(abspath ../shared/data)
endif

.PHONY: run test lint types bench

run: .venv/installed
	$(BIN)/glassgraph serve

test: .venv/installed-dev
	@command -v chromium chromium-browser >/dev/null || $(BIN)/playwright install chromium \
		|| echo "No Chromium could be installed: the browser tests will skip."
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# The root is the package, so mypy needs to see it under the package's name.
types: .venv/installed-dev
	links=$$(mktemp -d) && ln -s "$(CURDIR)" "$$links/glassgraph" && cd "$$links" \
		&& MYPYPATH="$$links" "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" \
			--cache-dir "$(CURDIR)/.mypy_cache" -p glassgraph; \
		status=$$?; rm -r "$$links"; exit $$status

bench: .venv/installed-dev
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/installed
