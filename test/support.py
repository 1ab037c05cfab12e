"""Vehicles, states and helpers that several test files use."""

import json
import subprocess
import sys

import numpy as np
from scipy.spatial.transform import Rotation

from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Vec3
from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import Reference, State

REST = State(Vec3(0.0, 0.0, 1.0), IDENTITY, ZERO, ZERO)


def changed(vehicle, **changes):
    vehicle = load_vehicle(vehicle) if isinstance(vehicle, str) else vehicle
    return Vehicle.model_validate(vehicle.model_dump() | changes)


def ring(count, start=None, **changes):
    """Rotors on a circle, rounded to a millimetre as a person would measure them."""
    angles = (np.pi / count if start is None else start) + 2 * np.pi * np.arange(count) / count
    rotors = [
        {"position": [round(0.25 * f(a), 3) for f in (np.cos, np.sin)] + [0], "spin": spin}
        for a, spin in zip(angles, ["cw", "ccw"] * count, strict=False)
    ]
    values = {
        "rotors": rotors,
        "mass": 1.5,
        "inertia": [0.02, 0.02, 0.036],
        "max_thrust": 34 / count,
    }
    return changed("crazyflie", **values | {"drag": [0.3, 0.3, 0.4], "name": "ring"} | changes)


def save(path, model):
    path.write_text(json.dumps(model if isinstance(model, dict) else model.model_dump()))
    return path


def random_state(rng, around=REST, size=1.0):
    turn = Quaternion(*Rotation.from_rotvec(size * rng.normal(size=3)).as_quat().tolist())
    position, velocity, rate = map(Vec3._make, (size * rng.normal(size=(3, 3))).tolist())
    return State(
        around.position + position,
        around.attitude * turn,
        around.velocity + velocity,
        around.rate + rate,
    )


def hover_reference(vehicle, state=REST):
    return Reference(state, vehicle.hover_thrusts().tolist())


def symtrack(*arguments, **options):
    command = [sys.executable, "-m", "symtrack_ros", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
