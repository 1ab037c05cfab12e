import os
import signal

os.environ["OMP_NUM_THREADS"] = "1"  # each worker has one core; before NumPy and torch load

import numpy as np
import pytest

from symtrack_ros.cli.main import main
from symtrack_ros.learning import compiler
from symtrack_ros.nodes import isolation

SLOWEST = "test_training", "test_faults", "test_flight", "test_supervisor", "test_nodes"


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


@pytest.fixture(scope="session", autouse=True)
def confined(tmp_path_factory):
    """Every node stays on this machine, and nothing is written to the user's home."""
    scratch = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share what they compile
        scratch = scratch.parent
    environment = isolation.confined_environment(isolation.reserve_domain())
    os.environ.clear()
    os.environ.update(environment, XDG_CACHE_HOME=str(scratch), ROS_HOME=str(scratch))
    compiler.configure()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & would ignore Ctrl-C


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one line, and return that line."""

    def run(*arguments):
        assert main([str(argument) for argument in arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
