PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-slurm lint install pins

run: $(INSTALLED)
	$(BIN)/foreshock run

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Against a real one-node Slurm. It needs root, and the Debian packages that docs/slurm.md names.
test-slurm: $(INSTALLED)
	TEST_REAL_SLURM=1 $(BIN)/pytest tests/slurm/test_real_slurm.py

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Foreshock needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing Foreshock and its libraries in .venv, which takes a few minutes the first time."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Pins the newest versions that pyproject.toml allows, as resolved in a throwaway environment.
pins:
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(PYTHON) -m venv "$$scratch" && \
	"$$scratch/bin/python" -m pip install --quiet --no-compile --editable '.[dev]' && \
	"$$scratch/bin/python" -m pip freeze --exclude-editable > "$$scratch/pins" && \
	cp "$$scratch/pins" constraints.txt
