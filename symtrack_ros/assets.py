"""Finds the shipped vehicles, missions, policies and simulator files in any kind of install."""

import functools
import os
from pathlib import Path
from typing import Literal

from symtrack_ros.errors import SymtrackError

Kind = Literal["vehicle", "mission", "policy", "mapping"]

_SHIPPED: dict[Kind, tuple[str, str]] = {
    "vehicle": ("config/vehicles", ".yaml"),
    "mission": ("config/missions", ".yaml"),
    "policy": ("models", ".onnx"),
    "mapping": ("config/mappings", ".yaml"),
}


@functools.cache
def share_directory() -> Path:
    """The folder that holds `config/`, `models/` and `sim/`.

    That is the checkout in an editable install, and `PREFIX/share/symtrack_ros` otherwise.
    """
    package = Path(__file__).resolve().parent
    candidates = [package.parent, *(prefix / "share" / package.name for prefix in package.parents)]
    for folder in candidates:
        if (folder / "config" / "vehicles").is_dir():
            return folder
    raise SymtrackError(f"the data files of {package} are missing: install the package again")


def user_path(text: str | Path) -> Path:
    """With ~ expanded, since no shell has seen a ROS parameter."""
    return Path(os.path.expanduser(text))  # noqa: PTH111, as pathlib's raises for an unknown user


def shipped(kind: Kind) -> dict[str, Path]:
    folder, suffix = _SHIPPED[kind]
    return {file.stem: file for file in sorted((share_directory() / folder).glob(f"*{suffix}"))}


def locate(kind: Kind, name_or_path: str | Path) -> Path:
    """The file at that path or, failing that, the shipped one of that name."""
    path = user_path(name_or_path)
    if path.is_file():
        return path
    if str(name_or_path) in (names := shipped(kind)):
        return names[str(name_or_path)]
    raise SymtrackError(
        f"{kind} '{name_or_path}' is neither a file nor a shipped name ({', '.join(names)})"
    )
