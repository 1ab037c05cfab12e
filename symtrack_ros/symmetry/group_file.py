"""The group in a multirotor's symmetry.json, as the recipe's network takes it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import sqrtm

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import read_at_most, validate
from symtrack_ros.symmetry.airframe import Symmetry
from symtrack_ros.symmetry.finite import SAME, FiniteGroup
from symtrack_ros.vehicles import Vehicle


def _on_the_body(element: dict[str, Any]) -> Symmetry:
    """A discovered L acts on the position's error first, as it does on any body vector."""
    if "body" in element:
        return Symmetry(np.array(element["body"], float), tuple(element["rotors"]))
    rotors = np.argmax(element["action"], axis=0).tolist()
    return Symmetry(np.array(element["state"], float)[:3, :3], tuple(rotors))


def read_group(path: Path, vehicle: Vehicle) -> list[Symmetry]:
    """Its matrices are made exactly orthogonal and closed, and to keep the z axis."""
    try:
        content = json.loads(read_at_most(path, 16 << 20))
        source = validate(Vehicle, content["vehicle"], path)  # type: ignore[type-abstract]
        elements = list(map(_on_the_body, content["elements"]))
        matrices = np.array([each.matrix for each in elements])
        group = FiniteGroup.generated(matrices[:, :2, :2])
    except (ValueError, LookupError, TypeError):
        raise SymtrackError(f"{path} is not what `symtrack discover` wrote for a vehicle") from None
    if differences := source.differences(vehicle):
        raise SymtrackError(f"{path} is for a vehicle that differs in {', '.join(differences)}")
    if content.get("verdict") == "undetermined":
        raise SymtrackError(f"{path} has no group, as that is undetermined")
    exact = np.tile(np.eye(3), (len(elements), 1, 1))
    if group and group.order == len(elements):
        # Any finite group is orthogonal in the metric that it averages to.
        root = sqrtm((group.matrices.swapaxes(1, 2) @ group.matrices).mean(axis=0))
        exact[:, :2, :2] = root @ group.matrices @ np.linalg.inv(root)
    if not np.abs(exact - matrices).max() <= SAME:
        raise SymtrackError(f"{path} is not a group of turns and mirrors about the body's z axis")
    return [each._replace(matrix=matrix) for each, matrix in zip(elements, exact, strict=True)]
