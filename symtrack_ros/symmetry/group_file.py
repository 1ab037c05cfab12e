"""The group in a multirotor's symmetry.json, as the recipe's network takes it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import block_diag, sqrtm

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import read_at_most, validate
from symtrack_ros.symmetry.airframe import Symmetry
from symtrack_ros.symmetry.finite import MOST_ELEMENTS, SAME, FiniteGroup
from symtrack_ros.vehicles import Vehicle

MAX_BYTES = 16 << 20


def _on_the_body(element: dict[str, Any], count: int) -> Symmetry:
    """A discovered L acts on the position's error first, as it does on any body vector."""
    if "body" in element:
        matrix, rotors = np.array(element["body"], float), element["rotors"]
    else:
        matrix = np.array(element["state"], float)[:3, :3]
        rotors = np.array(element["action"], float).argmax(axis=0).tolist()
    if matrix.shape != (3, 3) or not np.abs(matrix).max() < 10:
        raise ValueError("not a turn or a mirror")
    if sorted(rotors) != list(range(count)):
        raise ValueError("not a permutation")
    return Symmetry(matrix, tuple(map(int, rotors)))


def read_group(path: Path, vehicle: Vehicle) -> list[Symmetry]:
    """Its matrices are made exactly orthogonal and closed, and to keep the z axis."""
    count = len(vehicle.channels())
    try:
        content = json.loads(read_at_most(path, MAX_BYTES))
        if (version := content.get("format_version", 1)) != 1:
            raise SymtrackError(f"{path} has format {version!r:.20}: upgrade symtrack")
        source = validate(Vehicle, content["vehicle"], path)  # type: ignore[type-abstract]
        if differences := source.differences(vehicle):
            raise SymtrackError(f"{path} is for a vehicle that differs in {', '.join(differences)}")
        if content.get("verdict") == "undetermined":
            raise SymtrackError(f"{path} has no group, as that is undetermined")
        if len(content["elements"]) > MOST_ELEMENTS:
            raise SymtrackError(f"{path}: over the limit of {MOST_ELEMENTS} elements")
        elements = [_on_the_body(each, count) for each in content["elements"]]
        matrices = np.array([each.matrix for each in elements])
        group = FiniteGroup.generated(matrices[:, :2, :2])
    except json.JSONDecodeError as error:
        raise SymtrackError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise SymtrackError(f"{path} is not what `symtrack discover` wrote for a vehicle") from None
    exact = np.tile(np.eye(3), (len(elements), 1, 1))
    if group and group.order == len(elements):
        # Any finite group is orthogonal in the metric that it averages to.
        root = sqrtm((group.matrices.swapaxes(1, 2) @ group.matrices).mean(axis=0))
        exact[:, :2, :2] = root @ group.matrices @ np.linalg.inv(root)
    if not np.abs(exact - matrices).max() <= SAME:
        raise SymtrackError(f"{path} is not a group of turns and mirrors about the body's z axis")
    elements = [each._replace(matrix=matrix) for each, matrix in zip(elements, exact, strict=True)]
    try:
        FiniteGroup.of(np.array([block_diag(m, np.eye(count)[:, list(to)]) for m, to in elements]))
    except SymtrackError as error:
        raise SymtrackError(f"{path} is not a group on the rotors: {error}") from None
    return elements
