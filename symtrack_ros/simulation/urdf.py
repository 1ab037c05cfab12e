"""A vehicle file as URDF."""

import math
from string import Template

import numpy as np

from symtrack_ros.assets import share_directory
from symtrack_ros.geometry import UP, Mat3, Quaternion
from symtrack_ros.vehicles import Multirotor, Vehicle

_COLOURS = {"cw": "0.9 0.4 0.1 1", "ccw": "0.1 0.5 0.9 1"}


def _fill(name: str, **values: object) -> str:
    return Template((share_directory() / "sim" / name).read_text()).substitute(values)


def principal_inertia(vehicle: Vehicle) -> tuple[list[float], Mat3]:
    """The principal moments, and their right-handed axes in the body frame."""
    moments, axes = np.linalg.eigh(vehicle.inertia)
    return moments.tolist(), Mat3.of(axes.T * np.linalg.det(axes))


def _fixed_angles(axes: Mat3) -> dict[str, float]:
    """URDF's roll, pitch and yaw. Undoing the yaw first keeps them exact at 90° of pitch."""
    yaw = math.atan2(axes.x.y, axes.x.x)
    x, y, z = map(Quaternion.exp(UP * yaw).matrix().project, axes)
    return {"roll": math.atan2(-z.y, y.y), "pitch": math.atan2(-x.z, x.x), "yaw": yaw}


def _airframe(vehicle: Multirotor) -> dict[str, str]:
    reach = max(math.hypot(*rotor.position[:2]) for rotor in vehicle.rotors)
    rotors = [
        _fill(
            "rotor.urdf.part",
            **dict(zip("xyz", rotor.position, strict=True)),
            radius=2 * reach / len(vehicle.rotors),
            thickness=reach / 20,
            spin=rotor.spin,
            colour=_COLOURS[rotor.spin],
        )
        for rotor in vehicle.rotors
    ]
    return {
        "outline": f'<cylinder radius="{reach}" length="{reach / 3}"/>',
        "hull": f'<box size="{reach} {reach} {reach / 3}"/>',
        "rotors": "".join(rotors),
    }


def _solid(vehicle: Vehicle) -> dict[str, str]:
    """The uniform cube of the same mean inertia, or a small ball for a point mass."""
    side = math.sqrt(2 * np.trace(vehicle.inertia) / vehicle.mass)
    shape = f'<box size="{side} {side} {side}"/>' if vehicle.turns else '<sphere radius="0.05"/>'
    return {"outline": shape, "hull": shape, "rotors": ""}


def urdf_of(vehicle: Vehicle) -> str:
    moments, axes = principal_inertia(vehicle)
    return _fill(
        "vehicle.urdf",
        mass=vehicle.mass,
        **_airframe(vehicle) if isinstance(vehicle, Multirotor) else _solid(vehicle),
        **dict(zip(("ixx", "iyy", "izz"), moments, strict=True)),
        **_fixed_angles(axes),
    )
