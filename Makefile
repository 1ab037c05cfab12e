# Each target sets up .venv as far as it needs.
# A sourced ROS needs the Python that its rclpy was built for.
PYTHON ?= $(if $(ROS_DISTRO),python3,python$(shell cat .python-version))
BIN := .venv/bin
DEMO := out/demo
# A sourced ROS has its own rclpy, which the wheels must never shadow.
COMMA := ,
ROS := $(if $(ROS_DISTRO),,ros$(COMMA))
VENV_OPTIONS := $(if $(ROS_DISTRO),--system-site-packages)

EXTRAS_demo := $(ROS)cpu,train,sim
EXTRAS_test := $(ROS)test,lint
EXTRAS_slow := $(EXTRAS_test),torch
EXTRAS_all := $(EXTRAS_test),control,bench

# PyBullet has no wheel for this Python. With little optimisation it compiles in under three minutes.
BULLET_FLAGS := -O1 -DNDEBUG -w

# Modules are compiled as they are first imported, which is far fewer than are installed.
# Were that not kept, the tests' hundreds of processes would each compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint venv bench models

demo: .venv/has-demo
	$(BIN)/symtrack train crazyflie --out $(DEMO)/policy.onnx --force
	$(BIN)/symtrack fly figure_eight --policy $(DEMO)/policy.onnx --out $(DEMO) --force

test: .venv/has-test
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not (real_time or launch or slow)"
	$(BIN)/python -m pytest -m "real_time and not slow"

test-slow: .venv/has-slow
	$(BIN)/python -m pytest -n 2 --dist loadfile -m "slow and not real_time"
	$(BIN)/python -m pytest -m "slow and real_time"

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

venv: .venv/has-all

bench: .venv/has-all
	$(BIN)/python -m bench

models: .venv/has-demo
	for vehicle in crazyflie hummingbird; do \
	  $(BIN)/symtrack train $$vehicle --out models/$$vehicle.onnx --force && \
	  $(BIN)/symtrack train $$vehicle --out models/$$vehicle-rates.onnx --action rates --force \
	  || exit 1; \
	done
	for vehicle in astrobee particle; do \
	  $(BIN)/symtrack train $$vehicle --out models/$$vehicle.onnx --force || exit 1; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	touch .venv/COLCON_IGNORE

# Neither of these installs by itself on this Python: see docs/install.md.
.venv/has-all: | .venv/control-tasks
.venv/control-tasks: | $(BIN)/python
	$(BIN)/python -m pip install --quiet 'swig==4.*' setuptools
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip install --quiet --no-build-isolation --no-deps box2d-py dm_control
	touch $@

.venv/has-%: setup.py | $(BIN)/python
	CXXFLAGS='$(BULLET_FLAGS)' CFLAGS='$(BULLET_FLAGS)' $(BIN)/python -m pip install --quiet --no-compile --editable '.[$(EXTRAS_$*)]'
	touch $@
