"""Loads the user's own vehicles and reductions.

Only the environment names code to run, never a vehicle or policy file. Nodes inherit it.
"""

import hashlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path

from symtrack_ros.assets import user_path
from symtrack_ros.errors import SymtrackError

VARIABLE = "SYMTRACK_PLUGINS"


def load_plugins() -> None:
    """Import each Python file in the variable, once."""
    for entry in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        path = user_path(entry).resolve()
        name = f"symtrack_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
        if name not in sys.modules:
            _load(name, path)


def _load(name: str, path: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader and path.is_file()):
        raise SymtrackError(f"{VARIABLE} names {path}, which is not a Python file")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise SymtrackError(f"the plug-in {path}{''.join(lines[-1:])}: {error!r}") from error
