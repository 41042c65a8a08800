# `make demo` and `make test` install what they need into a virtual environment in this directory.
# They use your ROS 2 if one is sourced, and otherwise community builds of rclpy from PyPI.

# PYTHON=PATH chooses the interpreter. Otherwise the first that meets one of PYTHON_REQUIREMENTS is used.
PYTHON_VERSION := $(shell cat .python-version)

ifdef ROS_DISTRO
VENV ?= .venv-$(ROS_DISTRO)
VENV_OPTIONS = --system-site-packages
PYTHON_REQUIREMENTS = rclpy
NO_PYTHON_MESSAGE = No Python has both venv and the rclpy of $(ROS_DISTRO): sudo apt install python3-venv
else
VENV ?= .venv
ROS_WHEELS ?= -r requirements/kilted.txt
TEST_WHEELS ?= -r requirements/kilted-interfaces.txt
PYTHON_REQUIREMENTS = $(PYTHON_VERSION) 3.13 3.12 3.11 3.10
NO_PYTHON_MESSAGE = rclpy needs Python 3.10 to $(PYTHON_VERSION) with venv$(if $(PYTHON), (PYTHON=$(PYTHON) is not)): \
	install Python $(PYTHON_VERSION), for example with `uv python install $(PYTHON_VERSION)`, and run make again
endif

RUN = $(VENV)/bin/python -m
INSTALL = $(RUN) pip install -qq --disable-pip-version-check

.PHONY: demo test lint docs

# --head and --barge-in simulate a room.
demo: $(VENV)/$(if $(ARGS),.simulate,.demo)
	@$(RUN) doa_ros demo $(ARGS)

# A sourced ROS brings pytest plugins that do not load under a current pytest.
test: $(VENV)/.test
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(RUN) pytest $(ARGS)

lint: $(VENV)/.lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	PYTHONPATH=$(VENV)/stubs:$$PYTHONPATH $(RUN) mypy

docs: $(VENV)/.demo
	$(RUN) doa_ros.configuration.reference > $(VENV)/parameters.md
	mv $(VENV)/parameters.md docs/parameters.md

# venv keeps links to an earlier interpreter, so they are removed first.
$(VENV)/.demo: setup.py .python-version $(wildcard requirements/*)
	@test -n "$(ROS_DISTRO)" || test "$$(uname -sm)" = "Linux x86_64" || \
		{ echo "rclpy is on PyPI for x86-64 Linux only: install ROS 2, source it, and run make again" >&2; exit 1; }
	@python=$$(PYTHON="$(PYTHON)" .ci/find-python $(PYTHON_REQUIREMENTS)) || { echo '$(NO_PYTHON_MESSAGE)' >&2; exit 1; }; \
		echo "Installing into $(VENV) with $$python, which takes a minute the first time"; \
		rm -f $(VENV)/bin/python $(VENV)/bin/python3 && "$$python" -m venv $(VENV_OPTIONS) $(VENV)
	@$(INSTALL) $(ROS_WHEELS) --editable .
	@touch $@

$(VENV)/.simulate: $(VENV)/.demo
	@$(INSTALL) --editable ".[simulate]"
	@touch $@

$(VENV)/.test: $(VENV)/.demo
	$(INSTALL) $(TEST_WHEELS) --editable ".[all,test]"
	@touch $@

$(VENV)/.lint: $(VENV)/.test
	$(INSTALL) -r requirements/lint.txt
	$(INSTALL) --upgrade --no-deps --target $(VENV)/stubs -r requirements/stubs.txt
	@touch $@
