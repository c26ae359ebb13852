PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint quality lock

demo: $(READY)
	$(BIN)/nearfar plan --machine sockets=2,nodes=2,cores=4,threads=2 examples/peter-and-the-wolf.yaml

test: $(READY)
	$(BIN)/pytest -q

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PEER is the path of nri-plugins' topology-aware binary, and ONLY names measures.
quality: $(READY) $(if $(PEER),build/driver-newest)
	$(BIN)/python -m tests.benchmarks.quality $(if $(PEER),--peer $(PEER)) $(addprefix --only ,$(ONLY))

# requirements.lock is what the image installs; requirements-dev.lock adds the tools.
lock: $(READY)
	$(BIN)/pip install -q uv
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements.lock
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --group dev -c requirements.lock -o requirements-dev.lock

$(READY): requirements-dev.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nearfar needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.lock
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	@touch $@

-include tests/*/targets.mk packaging/targets.mk
