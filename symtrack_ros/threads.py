"""Keeps NumPy's and SciPy's matrix products on the thread that calls them."""

import contextlib
import functools
from collections.abc import Iterator

import scipy.linalg  # noqa: F401, as its own BLAS must be loaded to be found
from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)  # finding them takes a millisecond


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    """Ours are small. BLAS's threads spin between them, and wait for any core that is busy."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield
