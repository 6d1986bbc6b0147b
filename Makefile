PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin

.PHONY: install opennmt demo test test-slow lint services services-stop chaos docs

install: .venv/.synced

# OpenNMT-py makes the tests' tiny models. This is its first use, so that no test waits for it.
opennmt: install
	$(BIN)/python -c 'from trainer.sidecar import environments as e; e.python_with(e.OPENNMT)'

demo: install
	$(BIN)/keepup demo

test: install opennmt
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not slow' $(PYTEST_OPTIONS)

# Kafka, PostgreSQL, Chromium, the peers, t5-small, and the long learning runs. Much of it is waiting.
test-slow: install opennmt
	$(BIN)/pytest -n 3 --dist loadgroup -m slow $(PYTEST_OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kafka on 127.0.0.1:9092 and PostgreSQL on 127.0.0.1:54329. Prints the variables that name them.
services:
	@$(PYTHON) services/local.py start

services-stop:
	@$(PYTHON) services/local.py stop

KILLS ?= 60
SEED ?= 1
chaos: install
	$(BIN)/pytest tests/deployment/test_chaos.py --no-skips --kills $(KILLS) --chaos-seed $(SEED)

# The files that are generated from the source: the settings table and the segment's schema.
docs: install
	$(BIN)/python docs/generate.py

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet 'uv>=0.14,<1'

.venv/.synced: pyproject.toml | $(UV)
	$(UV) sync
	touch $@
