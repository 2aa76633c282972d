PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000

.PHONY: demo quick test test-lowest lint bench

demo: $(VENV)/has-service
	CREDITLINE_DATABASE_URL=sqlite:///demo.db $(VENV)/bin/creditline serve --demo --port $(PORT)

quick: $(VENV)/has-test
	$(VENV)/bin/pytest --quick -rfE -n auto --maxprocesses 4 --dist worksteal

test: $(VENV)/has-test node_modules/axe-core
	$(VENV)/bin/pytest -n auto --maxprocesses 4 --dist worksteal

# The service's own dependencies at their lower bounds. The tools of the tests take what fits.
# uv finds that fit in seconds, where pip searches for over a quarter of an hour.
test-lowest: node_modules/axe-core
	$(PYTHON) -m venv $(VENV)/lowest
	sed -n '/^dependencies/,/^]/s/^ *"\([a-z0-9-]*\).*>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(VENV)/lowest/pins
	$(VENV)/lowest/bin/pip install --quiet --disable-pip-version-check uv
	$(VENV)/lowest/bin/python -m uv pip install --quiet --constraint $(VENV)/lowest/pins --editable '.[test]'
	$(VENV)/lowest/bin/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# MLServer pins older libraries than the other peers accept.
bench: $(VENV)/has-bench
	$(PYTHON) -m venv $(VENV)/mlserver
	$(VENV)/mlserver/bin/pip install --quiet mlserver==1.7.1 mlserver-sklearn==1.7.1 uvloop==0.21.0 \
		opentelemetry-instrumentation-fastapi==0.55b1 opentelemetry-instrumentation-grpc==0.55b1

# Without npm, the browser tests skip.
node_modules/axe-core:
	-npm install --silent --no-save --no-package-lock --prefix . axe-core@4

# PySpark is slow to fetch and build. This installs nothing, so it can run beside other targets.
$(VENV)/wheels: $(VENV)/has-service
	sed -n 's/^spark = \["\(.*\)"\]/\1/p' pyproject.toml | xargs $(VENV)/bin/pip wheel --quiet --disable-pip-version-check --wheel-dir $@

$(VENV)/has-service: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-service
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
