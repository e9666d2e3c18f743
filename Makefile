PYTHON ?= python3
BIN := .venv/bin
CREATED := .venv/created
READY := .venv/ready

.PHONY: demo test

demo: $(READY)
	$(BIN)/lisse demo

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q

$(READY): $(CREATED) requirements.txt pyproject.toml
	$(if $(TORCH_INDEX),$(BIN)/pip install --quiet --no-deps --constraint requirements.txt --index-url $(TORCH_INDEX) torch)
	$(BIN)/pip install --quiet --requirement requirements.txt --editable '.[dev,transformers]'
	touch $@

# An environment of another Python version cannot be upgraded, so it is cleared.
$(CREATED): .python-version
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("lisse needs Python 3.15: add PYTHON=python3.15")'
	$(PYTHON) -m venv --clear .venv
	touch $@
