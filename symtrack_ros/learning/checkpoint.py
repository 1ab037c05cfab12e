"""Saves a run in progress as plain arrays, so that nothing is ever unpickled."""

import json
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
    with path.open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as stored:
                # NumPy stops where an array's own header says, which may be short of the checksum.
                if stored.zip.testzip():
                    raise ValueError("a checksum differs")
                header = json.loads(str(stored["header"]))
                changed = [key for key, value in expected.items() if header.get(key) != value]
                if not changed:
                    return unflatten(example, [stored[name] for name in leaf_names(example)])
        except MemoryError:
            raise  # the file may be sound, and --force would replace it
        except Exception:  # damage surfaces as whichever error zipfile or NumPy meets first
            raise SymtrackError(f"{path} is damaged: {advice}") from None
    raise SymtrackError(
        f"{path} is from a run that differs in {', '.join(changed)}: "
        f"repeat that run's command to finish it, or {advice}"
    )
