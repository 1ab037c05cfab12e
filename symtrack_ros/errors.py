"""The one exception that users are meant to read."""

import contextlib
from collections.abc import Iterator


class SymtrackError(Exception):
    """Bad input or a failed job. The message names the cause and is shown without a traceback."""


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SymtrackError(
            f"{error.name} is not installed: it comes with `pip install '.[{extra}]'`"
        ) from None
