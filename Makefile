BIN := .venv/bin

# uv supplies the interpreter and caches PyBullet's build. Without one on PATH, pip fetches it.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python

# A sourced ROS dictates the interpreter, and its rclpy crashes beside that of the ros extra.
ifdef ROS_DISTRO
PYTHON ?= $(firstword $(filter python3.%,$(subst /, ,$(PYTHONPATH))) python3)
VENV_FLAGS := --system-site-packages --no-managed-python
# ROS's compiled messages need the numpy that they were built with.
NUMPY = numpy==$(shell $(BIN)/python -c 'import numpy; print(numpy.__version__)')
EXTRAS := cluster,gym,sbml,test,lint
else
PYTHON ?= $(file < .python-version)
EXTRAS := ros,cluster,gym,sbml,test,lint
endif

# PyBullet's own build uses every core. Debug information would only slow it down.
PYBULLET_FLAGS := -O2 -g0 -DNDEBUG

.PHONY: setup demo test lint

setup: .venv/extras.stamp

demo: .venv/package.stamp
	$(BIN)/bn-epuck train sequence

test: setup
	$(BIN)/pytest -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In this directory, pyenv's python3 would obey .python-version, and may lack that version.
.uv/bin/uv:
	@cd / && python3 -m venv "$(CURDIR)/.uv" || { echo "error: install python3-venv, or uv" >&2; exit 1; }
	.uv/bin/pip install --quiet uv

.venv/interpreter.stamp: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed --python $(PYTHON) $(VENV_FLAGS) .venv
	@touch $@

# The first attempt succeeds only if uv has a built PyBullet in its cache.
.venv/pybullet.stamp: .venv/interpreter.stamp
	@CC=false CXX=false $(INSTALL) --offline pybullet 2>/dev/null || { \
	  $(BIN)/python scripts/check_compiler.py && \
	  CFLAGS="$(PYBULLET_FLAGS)" CXXFLAGS="$(PYBULLET_FLAGS)" $(INSTALL) pybullet; }
	@touch $@

.venv/package.stamp: setup.py .venv/pybullet.stamp
	$(INSTALL) --editable . $(NUMPY)
	@touch $@

.venv/extras.stamp: .venv/package.stamp
	$(INSTALL) --editable ".[$(EXTRAS)]" $(NUMPY)
	@touch $@
