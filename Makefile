# Each target does its own set-up. PYTHON, of any version, only installs uv. uv then finds or downloads the interpreter
# that .python-version names, and builds .venv on it.
PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt

.PHONY: demo install test lint check benchmark pins

demo: install
	$(BIN)/parcelwalk demo --out demo

install: .venv/installed
	@$(BIN)/python -m compileall -q src flows tasks sql schemas

test: .venv/developing install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check: lint test

benchmark: install
	$(INSTALL) --group benchmark
	$(BIN)/python -m benchmarks $(NAME)

pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version $$(cat .python-version) --all-extras \
		--group test --group lint --no-annotate --no-header --output-file constraints.txt pyproject.toml

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	@touch $@

.venv/installed: pyproject.toml constraints.txt .venv/created
	$(INSTALL) --editable .
	@touch $@

.venv/developing: .venv/installed
	$(INSTALL) --editable '.[dask,text]' --group test --group lint
	bash .ci/resources .venv
	@touch $@
