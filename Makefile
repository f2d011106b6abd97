PYTHON ?= python3
BIN := .venv/bin
TEST_BIN := .venv-test/bin

.PHONY: reproduce test lint

reproduce: .venv/installed
	$(BIN)/fastndp reproduce

test: .venv-test/installed
	$(TEST_BIN)/python -m pytest -q -n 2 --dist loadfile

# The linters know the kernels by their installed name, so they read them through a link.
lint: .venv-test/installed
	$(TEST_BIN)/ruff check .
	$(TEST_BIN)/ruff format --check .
	mkdir -p build/typing && ln -sfn ../../kernels build/typing/fastndp_kernels
	MYPYPATH=build/typing $(TEST_BIN)/mypy -p fastndp -p fastndp_kernels
	PYTHONPATH=build/typing $(TEST_BIN)/lint-imports --no-cache

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv-test/installed: setup.cfg
	$(PYTHON) -m venv .venv-test
	$(TEST_BIN)/python -m pip install -q -e '.[test,lint]'
	touch $@
