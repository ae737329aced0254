# The first supported Python on the path. Choose another with `make install PYTHON=...`.
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& echo $$p && break; done)
BIN := .venv/bin

.PHONY: install run test lint

install: .venv/.installed

.venv/.installed: pyproject.toml
	@test -x $(BIN)/pip || test -n "$(PYTHON)" || { echo "jaxgac needs Python 3.11 or 3.12." >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[cpu,test]"
	@touch $@

run: install
	@$(BIN)/jaxgac train $(ARGS)

test: install
	@$(BIN)/pytest --quiet --numprocesses=2 --dist=loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
