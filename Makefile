PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
FRAMEWORKS ?= adk strands microsoft langgraph crewai mastra

# The tests start hundreds of Python processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow interop interop-frameworks test-console test-deploy test-archive bench bench-archive soak fuzz lint lock lock-frameworks redis peers

demo: $(READY)
	@$(BIN)/a2a-proxy demo

test: $(READY) redis
	$(BIN)/pytest -q -n 2 -m "not slow"

test-slow: $(READY) redis
	$(BIN)/pytest -q -n 2 -m slow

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

$(READY): requirements/dev.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -r requirements/dev.lock -e .
	@touch $@
