"""What a column's heading says: a quantity, and perhaps its unit."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats

Units = Mapping[str, float]  # the factor from each unit to SI
_DEGREE = math.pi / 180
_METRES = {"": 1.0, "centi": 0.01, "milli": 0.001}
LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
LENGTHS |= {f"{prefix}{word}": x for prefix, x in _METRES.items() for word in ("metres", "meters")}
SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "ns": 1e-9}
SECONDS |= dict.fromkeys(["us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"], 1e-6)
ANGLES = {"rad": 1.0, "radians": 1.0, "deg": _DEGREE, "degrees": _DEGREE, "°": _DEGREE}


def per_second(units: Units) -> dict[str, float]:
    return {f"{unit}{per}s": factor for unit, factor in units.items() for per in ("/", "")}


def words(heading: str) -> list[str]:
    return [word for word in re.split(r"[\s_()\[\]#.^]+", heading.lower()) if word.strip("-")]


def meaning(
    heading: str, units: Mapping[str, Units], aliases: Mapping[str, str]
) -> tuple[str, float | None] | None:
    """The key of `units` that a heading names, and the factor to SI if it names a unit too."""
    parts = [word for word in words(heading) if word not in ("pos", "position")]
    for count in 2, 1:
        key, unit = "_".join(parts[:count]), "".join(parts[count:])
        if (key := aliases.get(key, key)) in units and (not unit or unit in units[key]):
            return key, units[key].get(unit)
    return None


def unit_in(heading: str, units: Units) -> float | None:
    """The factor to SI, if any other tool's heading ends in one of these units."""
    parts = words(heading)[1:]
    return units.get("".join(parts[-2:])) or units.get("".join(parts[-1:]))


def require_radians(path: Path, key: str, angles: Floats) -> None:
    """For a column whose heading has no unit."""
    if (np.abs(angles) > 4 * math.pi).any():
        raise SymtrackError(
            f"{path}: {key} reaches {np.nanmax(np.abs(angles)):g}, which looks like "
            f"degrees: head the column {key}_deg or {key}_rad"
        )
