PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-quick test-install test-gpu lint docs

run: .venv/compiled
	$(BIN)/uncertainty-lab $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m pytest $(ARGS)

test-quick: .venv/installed-dev
	$(BIN)/python -m pytest -m "not slow" $(ARGS)

test-install: .venv/installed-dev
	$(BIN)/python -m pytest tests/install $(ARGS)

# Needs a build of torch with CUDA.
test-gpu: .venv/installed-dev
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no CUDA GPU")'
	$(BIN)/python -m pytest tests/lrd -k cuda $(ARGS)
	$(BIN)/python benchmarks/lrd_loss.py race precision step --device cuda

lint: .venv/installed-dev .venv/names
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every warning, such as a broken link, is an error.
docs: .venv/installed-dev
	rm -rf site
	PATH="$(abspath $(BIN)):$$PATH" sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	cp site/README.html site/index.html
	@echo "Open site/index.html"

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

# Python's bytecode and the engine's loops, so that no visitor waits for a compiler.
.venv/compiled: .venv/installed $(wildcard utpa_sim/*.py utpa_sim/*/*.py)
	$(BIN)/python -m compileall -q app lrd utpa_sim
	$(BIN)/python -c 'import utpa_sim; utpa_sim.warm_up()'
	touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@

# mypy finds a package by its folder's name, and app/ installs as uncertainty_lab.
.venv/names: | $(BIN)/python
	mkdir -p $@
	ln -s ../../app $@/uncertainty_lab
