# Every target sets up what it needs. Only Python 3.11+, git and make are assumed.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4
READY := .venv/.ready
LAYERS := kernel projections policies board fleet transports
DIR ?= .

.PHONY: setup check format test test-slow test-web test-firefox test-docs test-upgrade interop soak outages night power-loss failover races fuzz demo bench docs keep-board dist clean

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tallyboard needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,bench]'
	mkdir -p .venv/typing/tallyboard
	for layer in $(LAYERS); do ln -sfn ../../../$$layer .venv/typing/tallyboard/$$layer; done
	@# As in an installed copy. Where Python may not write bytecode, every start would compile it again.
	$(BIN)/python -m compileall -q $(LAYERS)
	touch $@

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

test: $(READY)
	$(PYTEST) -m 'not slow and not web and not interop' --ignore tests/docs/test_examples.py $(ARGS)

test-slow: $(READY)
	$(PYTEST) -m slow $(ARGS)

test-web: $(READY)
	$(PYTEST) -m web $(ARGS)

test-firefox: $(READY)
	TALLYBOARD_TEST_BROWSER=firefox $(PYTEST) -m web $(ARGS)

interop: $(READY)
	$(BIN)/pytest -m interop $(ARGS)

# The manual's examples start the command about a hundred times.
test-docs: $(READY)
	$(PYTEST) tests/docs/test_examples.py $(ARGS)

test-upgrade: $(READY)
	$(BIN)/pytest --capture no tests/compatibility/upgrade.py $(ARGS)

soak: $(READY)
	$(BIN)/python -m tests.simulation.soak $(ARGS)

outages: $(READY)
	TALLYBOARD_TEST_TASKS=2000 $(BIN)/pytest --capture no tests/crashes/test_outages.py $(ARGS)

night: $(READY)
	TALLYBOARD_TEST_TASKS=500 $(BIN)/pytest --capture no tests/crashes/night $(ARGS)

power-loss: $(READY)
	TALLYBOARD_TEST_CUTS=1000 $(BIN)/pytest --capture no tests/crashes/power $(ARGS)

failover: $(READY)
	TALLYBOARD_TEST_TASKS=2000 $(BIN)/pytest --capture no tests/crashes/test_failover.py $(ARGS)

races: $(READY)
	TALLYBOARD_TEST_CALLS=15000 $(BIN)/pytest --capture no tests/crashes/races/test_races.py $(ARGS)

fuzz: $(READY)
	$(BIN)/python -m tests.fuzz $(ARGS)

demo: $(READY)
	$(BIN)/python examples/demo/run.py "$(DIR)" $(ARGS)

bench: $(READY)
	$(BIN)/python -m compileall -q $(LAYERS)
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(READY)
	$(BIN)/python docs/reference.py
	$(BIN)/python -m tests.compatibility.record_surface

keep-board: $(READY)
	$(BIN)/python -m tests.compatibility.record_board $(NAME) $(ARGS)

dist: $(READY)
	$(BIN)/python .ci/dist.py $(ARGS)

clean:
	rm -rf .venv build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis .import_linter_cache
