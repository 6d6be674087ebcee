PYTHON ?= python3
BIN := .venv/bin
BRIDGE := adapters/mteb
ADAPTERS := $(filter-out $(BRIDGE),$(wildcard adapters/*))
EXAMPLES := $(wildcard examples/mveb-adapter-*)
PROJECTS := pyproject.toml $(addsuffix /pyproject.toml,$(ADAPTERS) $(EXAMPLES))
INSTALL := $(BIN)/python -m pip install --quiet
# The site formats its signatures with ruff, which it looks for in PATH.
BUILD_SITE := PATH="$(CURDIR)/$(BIN):$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build
# One thread each, since the tests already run on all cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --durations 10

.PHONY: setup demo test test-slow test-oracle test-exhaustive test-platforms lint bench docs

setup: .venv/.setup

demo: setup
	$(BIN)/mveb-sdk evaluate --model microsoft/xclip-base-patch32 --benchmark starter --output out
	@$(BIN)/mveb-sdk report out --output out/report.html

test: .venv/.dev
	$(PYTEST) -m "not slow and not oracle and not exhaustive"

test-slow: .venv/.dev
	$(PYTEST) -m "slow and not exhaustive"

# These three run mteb, whose video path needs a system FFmpeg.
test-oracle: .venv/.oracle
	$(PYTEST) -m "oracle and not exhaustive"

test-exhaustive: .venv/.old-oracles
	$(PYTEST) -m exhaustive

test-platforms: test-on-lowest test-on-newest test-on-windows

test-on-%: .venv/.dev
	.ci/platform $*

bench: .venv/.oracle
	$(INSTALL) --no-deps openvino  # without the package that reports its use
	$(BIN)/python -m benchmarks $(ONLY)

docs: .venv/.dev
	$(BIN)/python docs/write_commands.py
	$(BUILD_SITE)
	@echo "To read it, with its search: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy mveb_sdk $(wildcard adapters/*/mveb_adapter_* examples/*/mveb_*) examples/training examples/annotations examples/*.py docs/*.py
	$(BUILD_SITE)

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.setup: $(PROJECTS) | $(BIN)/python
	@echo "Installing into .venv; torch takes a few minutes."
	$(INSTALL) -e . $(addprefix -e ,$(ADAPTERS))
	touch $@

.venv/.dev: .venv/.setup
	$(INSTALL) -e ".[dev]" $(addprefix -e ,$(EXAMPLES))
	touch $@

.venv/.oracle: .venv/.dev
	$(INSTALL) -e ".[oracle]" -e $(BRIDGE)
	touch $@

.venv/.old-oracles: .venv/.oracle
	$(INSTALL) --no-deps --upgrade --target .venv/mteb-2.15.4 mteb==2.15.4
	$(INSTALL) --no-deps --upgrade --target .venv/ebind-oracle ebind==0.1.0 einops iopath portalocker
	touch $@
