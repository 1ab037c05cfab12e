"""The one exception that users are meant to read."""


class SymtrackError(Exception):
    """Bad input or a failed job. The message names the cause and is shown without a traceback."""
