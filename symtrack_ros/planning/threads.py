"""Keeps the planner's matrix products on the thread that calls it."""

import contextlib
import functools
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)  # finding them takes a millisecond


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    """The products are small, and BLAS's threads spin between them on the controller's cores."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield
