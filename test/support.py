"""Vehicles, states and helpers that several test files use."""

import itertools
import json
import shlex
import subprocess
import sys

import numpy as np
from scipy.spatial.transform import Rotation

from bench.pages import blocks
from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Vec3
from symtrack_ros.planning.mission import Mission, Waypoint
from symtrack_ros.planning.planner import plan_mission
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


def contents(folder):
    """Return the bytes of every file below a folder, hidden ones too, by its relative path."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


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


def planned(vehicle="crazyflie", **mission):
    vehicle = load_vehicle(vehicle) if isinstance(vehicle, str) else vehicle
    return plan_mission(Mission.model_validate(mission), vehicle)


def dense(plan):
    return plan.sample(np.append(np.arange(0, plan.duration, 1e-3), plan.duration))


def distance_to_segment(points, start, end):
    chord = np.subtract(end, start)
    along = np.clip((points - start) @ chord / (chord @ chord + 1e-30), 0, 1)
    return np.linalg.norm(points - start - along[:, None] * chord, axis=1)


def require_within(plan, mission):
    """Judge a multirotor's plan by its rows at 1 kHz alone, and return them."""
    rows, vehicle = dense(plan), plan.vehicle
    position, velocity, rate, thrusts = rows[:, :3], rows[:, 7:10], rows[:, 10:13], rows[:, 13:]

    def peak(vectors):
        return np.linalg.norm(vectors, axis=1).max(initial=0)

    assert peak(np.diff(position, axis=0)) <= 1.001e-3 * peak(velocity) + 1e-8
    assert peak(velocity) <= mission.get("max_speed", np.inf)
    assert peak(np.diff(velocity, axis=0)) <= 1e-3 * mission.get("max_acceleration", 99)
    assert peak(rate) <= mission.get("max_rate", 4.0)
    up = Rotation.from_quat(rows[:, 3:7]).apply([0, 0, 1])[:, 2]
    assert up.min() >= np.cos(mission.get("max_tilt", np.radians(50)))
    torques = np.linalg.solve(vehicle.inertia, vehicle.allocation()[1:] @ thrusts.T)
    assert peak(torques.T) <= mission.get("max_angular_acceleration", 25.0)
    margin, hover = mission.get("feedback_margin", 0.4), vehicle.hover_thrusts()
    assert (thrusts >= margin * hover).all()
    assert (thrusts <= vehicle.max_thrust - margin * (vehicle.max_thrust - hover)).all()
    if fence := mission.get("geofence"):
        assert (np.abs(position - position.clip(fence["min"], fence["max"])) <= 1e-7).all()
    else:
        assert position[:, 2].min() >= -1e-7
    waypoints, at = map(Waypoint.model_validate, mission.get("waypoints", ())), 0
    for before, waypoint in itertools.pairwise(waypoints):
        gaps = np.linalg.norm(position[at:] - waypoint.position, axis=1)
        steps = np.flatnonzero(gaps <= 6e-4 * peak(velocity) + 1e-7)[0]
        if waypoint.corridor:  # a cylinder, which reaches past the ends by its radius
            off = distance_to_segment(position[at : at + steps], before.position, waypoint.position)
            assert off.max(initial=0) <= 1.37 * waypoint.corridor + 1e-3 * peak(velocity)
        at += steps
    return rows


def symtrack(*arguments, **options):
    command = [sys.executable, "-m", "symtrack_ros", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, **options)


def run(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def documented(place, **changes):
    """The words of the manual's first command there, with other values for some of its options."""
    words = shlex.split(blocks(place, "sh")[0].replace("\\\n", ""), comments=True)
    for key, value in changes.items():
        if f"--{key}" in words:
            words[words.index(f"--{key}") + 1] = value
        else:
            (index,) = (i for i, word in enumerate(words) if word.startswith(f"{key}:="))
            words[index] = f"{key}:={value}"
    return words
