"""Loads the user's own vehicles and reductions.

Only the environment names code to run, never a vehicle or policy file. Nodes inherit it.
"""

import importlib.util
import os
import sys

from symtrack_ros.assets import user_path
from symtrack_ros.errors import SymtrackError

VARIABLE = "SYMTRACK_PLUGINS"


def load_plugins() -> None:
    """Import each Python file in the variable, once."""
    for entry in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        path = user_path(entry)
        spec = importlib.util.spec_from_file_location(f"symtrack_plugin_{path.stem}", path)
        if not (spec and spec.loader and path.is_file()):
            raise SymtrackError(f"{VARIABLE} names {path}, which is not a Python file")
        if spec.name not in sys.modules:
            sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
