PYTHON ?= python3.15
VENV ?= .venv
BIN := $(VENV)/bin
# The real agents take 1.6 GB, and are kept outside the checkout.
export AGENTS_DIR ?= $(or $(TMPDIR),/tmp)/agentproto-agents

.PHONY: test test-plain test-peers test-agents lint bench bench-agents

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q

# The suite in a copy of the tree without the speed-ups, so that the plain checker does every job.
test-plain: $(VENV)/has-test
	copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT \
	  && cp -R agentproto docs fixtures tests README.md Makefile pyproject.toml "$$copy" \
	  && cd "$$copy" && rm -r agentproto/kit/speedups \
	  && "$(abspath $(BIN))/python" -m pytest -q

# The package inside other people's libraries and tools. Without Node, the tests that need it skip.
test-peers: $(VENV)/has-peers $(if $(shell command -v npm),$(VENV)/node/has-tools)
	$(BIN)/python -m pytest -q tests/peers

# The real agents against a scripted model, with no network. It needs Node 26 on x86-64 Linux.
# Each shard has its own sandbox, because a test checks every process that it can see.
# It has its own temporary directory too, because pytest's cleanup of a shared one races.
test-agents: $(VENV)/has-test
	tests/agents/install
	seq 0 3 | xargs -P 4 -I INDEX \
	  tests/agents/sandbox $(BIN)/python -m pytest -q tests/agents --shard=INDEX/4 \
	    --basetemp="$(AGENTS_DIR)-tmp-INDEX" $(ARGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict agentproto

bench: $(VENV)/has-bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

bench-agents: $(AGENTS_DIR)/venv/has-sdk
	tests/agents/install
	tests/agents/sandbox $(<D)/bin/python -m tests.agents.bench

$(AGENTS_DIR)/venv/has-sdk: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --group bench-agents
	touch $@

# Installs one dependency group of pyproject.toml.
$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --group $*
	touch $@

$(VENV)/node/has-tools: Makefile | $(VENV)/has-peers
	npm install --silent --no-audit --no-fund --prefix $(@D) ajv@8 json-schema-to-typescript@18
	touch $@
