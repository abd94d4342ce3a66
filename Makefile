PYTHON ?= python3
RUNNER_GROUPS ?= all
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt
SHUNT := .venv/.shunt
DEV := .venv/.dev

.PHONY: demo docs test lint test-agents test-runners test-sandbox test-team test-browser test-hub test-llama test-install bench

$(SHUNT): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) -e .
	touch $@

$(DEV): $(SHUNT)
	$(PIP) -e '.[dev,knn,plot,team]'
	touch $@

demo: $(SHUNT)
	$(BIN)/shunt demo

docs: $(SHUNT)
	$(BIN)/python scripts/make_docs.py

test: $(DEV)
	$(BIN)/pytest -q -n auto

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test-agents: $(DEV)
	scripts/install-agents
	scripts/offline $(BIN)/pytest -q -n auto -m agents

test-runners: $(DEV)
	scripts/install-runners $(RUNNER_GROUPS)
	RUNNER_GROUPS='$(RUNNER_GROUPS)' $(BIN)/pytest -q -n auto -m runners

test-sandbox: $(DEV)
	scripts/install-postgres
	$(BIN)/pytest -q -n auto -m postgres

test-team: $(DEV)
	scripts/install-postgres
	$(BIN)/pytest -q -n auto -m team

test-browser: $(DEV)
	scripts/install-browser
	scripts/install-agents
	scripts/offline $(BIN)/pytest -q -m browser

test-hub: $(DEV)
	$(BIN)/pytest -q -m hub

test-llama: $(DEV)
	scripts/install-llama
	scripts/offline $(BIN)/pytest -q -m llama

test-install: $(DEV)
	$(BIN)/pytest -q -m install

bench: $(DEV)
	scripts/install-peers
	scripts/offline $(BIN)/python -m benchmarks.gateways turns
	scripts/offline $(BIN)/python -m benchmarks.gateways crowd
	scripts/offline $(BIN)/python -m benchmarks.gateways soak
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.ledger
	scripts/install-postgres
	$(BIN)/python -m benchmarks.team
