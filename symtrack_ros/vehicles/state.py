"""The state of a rigid body, and the reference that it should follow."""

from __future__ import annotations

import math
from typing import NamedTuple

from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Scalar, Scalars, Vec3

STATE_COLUMNS = ("x", "y", "z", "qx", "qy", "qz", "qw", "vx", "vy", "vz", "wx", "wy", "wz")
# Where each part is in those columns, and in a reference's row, which goes on with its action.
POSITION, ATTITUDE, VELOCITY, RATE = slice(0, 3), slice(3, 7), slice(7, 10), slice(10, 13)
POSE, STATE, ACTION = slice(0, 7), slice(0, 13), slice(13, None)
LARGEST = 1e9  # no state or thrust is this large; float32 features of a larger one overflow


class State(NamedTuple):
    position: Vec3  # m, world (ENU)
    attitude: Quaternion  # body (FLU) to world
    velocity: Vec3  # m/s, world
    rate: Vec3  # rad/s, body

    @staticmethod
    def from_columns(columns: Scalars) -> State:
        """From 13 components in the order of `STATE_COLUMNS`."""
        x, y, z, qx, qy, qz, qw, vx, vy, vz, wx, wy, wz = columns
        return State(Vec3(x, y, z), Quaternion(qx, qy, qz, qw), Vec3(vx, vy, vz), Vec3(wx, wy, wz))

    def columns(self) -> tuple[Scalar, ...]:
        return (*self.position, *self.attitude, *self.velocity, *self.rate)

    @staticmethod
    def from_tangent(parts: Scalars) -> State:
        """From 12 components: position, rotation vector, velocity and rate."""
        position, turn, velocity, rate = (Vec3(*parts[start : start + 3]) for start in (0, 3, 6, 9))
        return State(position, Quaternion.exp(turn), velocity, rate)

    def offset_by(self, offset: State) -> State:
        return State(
            self.position + offset.position,
            self.attitude * offset.attitude,
            self.velocity + offset.velocity,
            self.rate + offset.rate,
        )

    def coasted(self, seconds: Scalar) -> State:
        """The pose a moment on, at this twist. This also normalises the quaternion."""
        position, attitude, velocity, rate = self
        return State(position + velocity * seconds, attitude.turned(rate * seconds), velocity, rate)

    def body_velocity(self) -> Vec3:
        return self.attitude.matrix().project(self.velocity)


REST = State(ZERO, IDENTITY, ZERO, ZERO)


class Reference(NamedTuple):
    state: State
    action: Scalars  # the inputs that keep the nominal vehicle on the reference


def with_world_velocity(columns: Scalars) -> Scalars:
    """`STATE_COLUMNS`, from those with a body-frame velocity. The quaternion must not be zero."""
    velocity = Quaternion(*columns[ATTITUDE]).normalized().matrix() @ Vec3(*columns[VELOCITY])
    return [*columns[POSE], *velocity, *columns[RATE]]


def is_usable(columns: Scalars) -> bool:
    """Whether a flattened state or reference is finite, with a quaternion of about unit length."""
    return math.hypot(*columns) < LARGEST and 0.5 < math.hypot(*columns[ATTITUDE]) < 2.0
