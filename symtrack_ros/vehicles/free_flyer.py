"""Weightless vehicles that can push in every direction."""

from __future__ import annotations

import math
from typing import Annotated, Any, ClassVar

import pydantic

from symtrack_ros.files import Positive
from symtrack_ros.geometry import ZERO, Scalars, Vec3
from symtrack_ros.vehicles.authority import require_thruster_authority
from symtrack_ros.vehicles.base import Inertia, Limits, Vehicle
from symtrack_ros.vehicles.state import State


def _repeat_number(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value] * 3


PerAxis = Annotated[tuple[Positive, Positive, Positive], pydantic.BeforeValidator(_repeat_number)]


def _either_way(name: str, most: tuple[float, ...]) -> dict[str, tuple[float, float]]:
    return {f"{name}_{axis}": (-limit, limit) for axis, limit in zip("xyz", most, strict=True)}


class FreeFlyer(Vehicle, kind="free_flyer"):
    """Its action is a force and a torque in the body frame."""

    example_mission: ClassVar[str] = "inspection"

    max_force: PerAxis
    max_torque: PerAxis
    max_speed: Positive | None = None
    max_acceleration: Positive | None = None
    max_rate: Positive | None = None
    max_angular_acceleration: Positive | None = None

    def inputs(self) -> dict[str, tuple[float, float]]:
        return _either_way("force", self.max_force) | _either_way("torque", self.max_torque)

    def wrench(self, state: State, action: Scalars) -> tuple[Vec3, Vec3]:
        return Vec3(*action[:3]), Vec3(*action[3:])

    def require_steerable(self) -> None:
        require_thruster_authority(self)

    def limits(self) -> Limits:
        stated = self.max_speed, self.max_acceleration, self.max_rate, self.max_angular_acceleration
        return Limits(*(limit or math.inf for limit in stated))


class Particle(Vehicle, kind="particle"):
    """A point mass. It has no attitude, so its action is a force in the world frame."""

    freedoms: ClassVar[tuple[str, ...]] = ("x", "y", "z")
    action: ClassVar[str] = "force"

    inertia: Inertia = pydantic.Field(((1, 0, 0), (0, 1, 0), (0, 0, 1)), exclude=True)  # unused
    max_force: PerAxis

    def inputs(self) -> dict[str, tuple[float, float]]:
        return _either_way("force", self.max_force)

    def wrench(self, state: State, action: Scalars) -> tuple[Vec3, Vec3]:
        return Vec3(*action), ZERO

    def require_steerable(self) -> None:
        require_thruster_authority(self)
