# Each target sets up what it needs in .venv. To choose the Python that .venv is made from:
#   make test PYTHON=/path/to/python3.12

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python $(IS_RECENT) 2>/dev/null && echo $$python && exit; done; echo python3)

# With it, each of the many processes that the targets start would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint soak bench docs

demo: .venv/.base
	@$(BIN)/purra demo

test: .venv/.dev
	$(BIN)/python -m pytest -n auto

# For other sizes: make soak SOAK="--kills 2000 --runs 3000 --seed 7"
soak: .venv/.dev
	$(BIN)/python -m tests.guarantees.soak $(SOAK)

# For a part: make bench BENCH="--only sequential --quick"
# With the peers already installed: make bench PEERS=/path/to/venv
bench: .venv/.dev $(if $(PEERS),,.venv-peers/.installed)
	@$(BIN)/python benchmarks/run.py $(if $(PEERS),--peers "$(PEERS)") $(BENCH)

docs: .venv/.dev
	$(BIN)/python -m scripts.references
	$(BIN)/python -m scripts.promises

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.base: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.base

# Made from the same Python as .venv, so that both sides have the same interpreter and SQLite.
.venv-peers/.installed: benchmarks/requirements.txt | $(BIN)/pip
	$(BIN)/python -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement $< --editable .
	@touch $@

# pip is the last thing that venv makes, so an attempt that failed halfway is made again.
$(BIN)/pip:
	@"$(PYTHON)" $(IS_RECENT) 2>/dev/null || { \
		echo "Python 3.11 or later is needed, and $(PYTHON) is $$("$(PYTHON)" -V 2>/dev/null || echo missing)." \
			"Name one: make $(or $(MAKECMDGOALS),demo) PYTHON=/path/to/python3.11" >&2; exit 1; }
	"$(PYTHON)" -m venv .venv
