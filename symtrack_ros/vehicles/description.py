"""Reads a vehicle file of any kind."""

from pathlib import Path

from symtrack_ros.assets import locate
from symtrack_ros.files import read_yaml
from symtrack_ros.vehicles.base import Vehicle


def load_vehicle(name_or_path: str | Path) -> Vehicle:
    return read_yaml(Vehicle, locate("vehicle", name_or_path))  # type: ignore[type-abstract]
