"""Saves a run in progress as plain arrays, so that nothing is ever unpickled."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import replacing
from symtrack_ros.geometry.layout import Tree, flatten, leaf_names, unflatten

FORMAT_VERSION = 1


def save(path: Path, identity: dict[str, Any], tree: object) -> None:
    """`identity` is whatever must be the same for a run to be resumed."""
    header = json.dumps({"format_version": FORMAT_VERSION, **identity})
    with replacing(path) as scratch:
        np.savez(scratch, header=header, **dict(zip(leaf_names(tree), flatten(tree), strict=True)))


def restore(path: Path, identity: dict[str, Any], example: Tree) -> Tree:
    advice = "delete it to start again"
    expected = json.loads(json.dumps({"format_version": FORMAT_VERSION, **identity}))
    try:
        with np.load(path, allow_pickle=False) as stored:
            header = json.loads(str(stored["header"]))
            if changed := [key for key, value in expected.items() if header.get(key) != value]:
                raise SymtrackError(
                    f"{path} is from a run that differs in {', '.join(changed)}: "
                    f"repeat that run's command to finish it, or {advice}"
                )
            return unflatten(example, [stored[name] for name in leaf_names(example)])
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
        raise SymtrackError(f"{path} is damaged: {advice}") from None
