"""Decides whether a command may write a path. Commands ask before they begin any work."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from symtrack_ros.errors import SymtrackError

_HEAD_BYTES = 1 << 16  # how much of a file is searched for its signature


def require_suffix(option: str, path: Path, *suffixes: str) -> None:
    """Refuse another suffix, so that a slip cannot put one kind of file in place of another."""
    if path.suffix.lower() not in suffixes:
        raise SymtrackError(f"{option} must end in {' or '.join(suffixes)}: {path}")


def refuse_to_overwrite(path: Path, force: bool) -> None:
    """Refuse anything that is there, even a link that leads nowhere, unless `force` is given."""
    if os.path.lexists(path) and not force:
        raise SymtrackError(f"{path} exists already: choose another name, or pass --force")


def require_free(outputs: Iterable[Path], inputs: Iterable[Path], force: bool) -> None:
    """Refuse to replace any file without `force`, and an input or a folder even with it."""
    outputs, used = list(outputs), list(inputs)
    for path in outputs:
        if any(_is_same_file(path, other) for other in used):
            raise SymtrackError(
                f"writing {path} would replace a file that this command also uses: "
                "choose another name"
            )
        if path.is_dir():
            raise SymtrackError(f"{path} is a folder, where a file would go: choose another name")
        used.append(path)
    for path in outputs:
        refuse_to_overwrite(path, force)


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)  # which also knows of disks that ignore letter case
    return os.path.realpath(first) == os.path.realpath(second)


def refuse_foreign_files(folder: Path, signatures: Mapping[str, bytes]) -> None:
    """Refuse a folder in which a file has the name of one of ours, but was not written by us.

    `signatures` maps each name to a regular expression that matches near the start of our file.
    """
    for name, signature in signatures.items():
        path = folder / name
        if os.path.lexists(path) and not re.search(signature, _head(path)):
            raise SymtrackError(
                f"{path} was not written by symtrack, so it is never replaced: "
                "choose another folder"
            )


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
