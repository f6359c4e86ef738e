PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEMO := .venv-demo
FRAMEWORKS ?= adk strands microsoft langgraph crewai mastra

# The tests start hundreds of Python processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow coverage interop interop-frameworks test-console test-deploy test-archive bench bench-archive soak fuzz lint lock lock-frameworks redis peers

demo: $(DEMO)/.ready
	@$(DEMO)/bin/a2a-proxy demo $(ARGS)
	@echo "This checkout has that command as $(DEMO)/bin/a2a-proxy."

test: $(READY) redis
	$(BIN)/pytest -q -n 2 -m "not slow"

test-slow: $(READY) redis
	$(BIN)/pytest -q -n 2 -m slow

coverage: ARGS ?= -n 2 -m "not slow"
coverage: $(READY) redis
	$(BIN)/pip install -q --disable-pip-version-check 'coverage>=7.10.3'
	rm -rf .coverage-report
	$(BIN)/coverage run -m pytest -q $(ARGS); tested=$$?; \
		$(BIN)/coverage combine -q && $(BIN)/coverage report && $(BIN)/coverage html && exit $$tested

interop: $(READY) redis peers
	@command -v tinyproxy >/dev/null || scripts/install-package tinyproxy-bin tinyproxy
	$(BIN)/pytest -q -n 2 tests/interop

interop-frameworks: $(BIN)/uv redis
	@command -v npm >/dev/null || scripts/install-package npm npm
	@command -v curl >/dev/null || scripts/install-package curl curl
	npm install --silent --prefix examples/carry-the-user
	scripts/install-frameworks $(FRAMEWORKS)
	FRAMEWORKS="$(FRAMEWORKS)" $(BIN)/pytest -q tests/frameworks $(ARGS)

test-console: $(READY) redis peers
	@command -v chromedriver >/dev/null || scripts/install-package chromium-driver chromedriver
	$(BIN)/pytest -q tests/console

test-deploy: $(READY) redis
	scripts/install-deploy-tools
	$(BIN)/pytest -q tests/deploy

test-archive: $(READY) redis
	scripts/install-s3-server
	$(BIN)/pytest -q tests/s3

bench: $(READY) redis
	$(BIN)/pip install -q --disable-pip-version-check matplotlib
	$(BIN)/python -m bench $(ARGS)

bench-archive: $(READY) redis
	$(if $(findstring --s3,$(ARGS)),scripts/install-s3-server)
	$(BIN)/python -m bench.archive $(ARGS)

soak: $(READY) redis
	$(BIN)/python -m bench.soak $(ARGS)

fuzz: $(READY)
	$(BIN)/pip install -q --disable-pip-version-check atheris
	$(BIN)/python -m fuzz $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(BIN)/uv
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		--generate-hashes pyproject.toml -o requirements/runtime.lock
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		--group dev -c requirements/runtime.lock pyproject.toml -o requirements/dev.lock

lock-frameworks: $(BIN)/uv
	for wanted in tests/frameworks/*/requirements.in; do \
		$(BIN)/uv pip compile -q --upgrade --universal --python-version 3.11 --no-header --no-annotate \
			$$wanted -o $${wanted%.in}.lock || exit; \
	done
	cd tests/frameworks/mastra && npm update --package-lock-only --save

redis:
	@command -v redis-server >/dev/null || scripts/install-package redis-server redis

peers:
	@command -v npm >/dev/null || scripts/install-package npm npm
	npm install --silent --prefix tests/interop

$(BIN)/uv: | $(READY)
	$(BIN)/pip install -q --disable-pip-version-check uv

# The demo needs no extra and no development tool. The lock only pins the versions of what it does need.
$(DEMO)/.ready: requirements/dev.lock pyproject.toml
	@echo "Creating a Python environment in $(DEMO) ..."
	@$(PYTHON) -m venv $(DEMO)
	@echo "Installing the proxy and its dependencies there. Later runs skip this ..."
	@$(DEMO)/bin/pip install -q --disable-pip-version-check --no-compile -c requirements/dev.lock -e .
	@printf 'Starting the demo.\n\n'
	@touch $@

$(READY): requirements/dev.lock pyproject.toml
	@echo "Installing the proxy, its extras and the development tools in .venv. Later runs skip this ..."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -r requirements/dev.lock -e .
	@touch $@
