"""Random starts, and planned references along random Lissajous curves."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symtrack_ros.geometry import Array, Quaternion, Scalar, Vec3
from symtrack_ros.geometry.scalar import total
from symtrack_ros.learning.mdp.task import Curves, Start
from symtrack_ros.planning.flatness import reference_along
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.state import Reference, State


def draw_start(key: Array, count: int, start: Start, vehicle: Vehicle) -> State:
    first, second = jax.random.split(key)
    position, velocity, rate, axis = map(Vec3._make, jax.random.normal(first, (4, 3, count)))
    *euler, angle, size = jax.random.uniform(second, (5, count))
    scale, moves, turns = start.least_scale**size, Vec3(*vehicle.free[:3]), Vec3(*vehicle.free[3:])
    least, most = start.angle
    attitude = Quaternion.exp(axis.scale(turns).unit() * ((least + angle * (most - least)) * scale))
    angles = (
        start.euler * (2 * share - 1) * free for share, free in zip(euler, turns, strict=True)
    )
    attitude = Quaternion.from_euler(*angles) * attitude
    return State(
        position.scale(moves) * (start.position * scale),
        attitude,
        velocity.scale(moves) * (start.velocity * scale),
        rate.scale(turns) * (start.rate * scale),
    )


class Sinusoids(NamedTuple):
    amplitude: Vec3  # m
    rate: Vec3  # rad/s, the amplitude of the body rate
    frequency: Vec3  # rad/s
    phase: Vec3

    def delayed(self, time: Scalar) -> Sinusoids:
        return self._replace(phase=self.phase - self.frequency * time)

    def mirrored(self, time: Scalar) -> Sinusoids:
        """The same motion backwards, which passes the same pose at `time`."""
        phase = self.phase + self.frequency * (2 * time)
        return Sinusoids(self.amplitude, self.rate * -1.0, self.frequency * -1.0, phase)

    def _waves(self, amplitude: Vec3, time: Scalar, orders: int) -> list[Vec3]:
        angle = self.phase + self.frequency * time
        sin, cos = Vec3(*map(jnp.sin, angle)), Vec3(*map(jnp.cos, angle))
        derivatives = []
        for _ in range(orders):
            derivatives.append(amplitude.scale(sin))
            amplitude, sin, cos = amplitude.scale(self.frequency), cos, sin * -1.0
        return derivatives

    def position_at(self, time: Scalar) -> list[Vec3]:
        """Position to snap."""
        return self._waves(self.amplitude, time, 5)

    def rate_at(self, time: Scalar) -> list[Vec3]:
        """The body rate and its derivative."""
        return self._waves(self.rate, time, 2)


def draw_curve(key: Array, count: int, curves: Curves, vehicle: Vehicle) -> Sinusoids:
    size, turning, speed, phase = 1.0 - jax.random.uniform(key, (4, 3, count))  # never zero
    frequency = 2 * np.pi * (curves.frequency[0] + speed * np.ptp(curves.frequency))
    amplitude = curves.amplitude[0] + size * np.ptp(curves.amplitude)
    amplitude = jnp.minimum(amplitude, size * curves.acceleration / frequency**2)
    moves, turns = Vec3(*vehicle.free[:3]), Vec3(*vehicle.free[3:])
    return Sinusoids(
        Vec3(*amplitude).scale(moves),
        Vec3(*(curves.rate * (2 * turning - 1))).scale(turns),
        Vec3(*frequency),
        Vec3(*(2 * np.pi * phase)),
    )


def along_curve(
    vehicle: Vehicle, curve: Sinusoids, time: Scalar, attitude: Quaternion
) -> Reference:
    """`attitude` is the integral of the curve's rate. A multirotor's follows from its path."""
    rate, acceleration = (Quaternion._make((*(each * 0.5), 0.0)) for each in curve.rate_at(time))
    slope = attitude * rate
    bend = total(slope * rate, attitude * acceleration)
    turning = attitude, slope, bend, (), ()
    rows = zip(curve.position_at(time), turning, strict=True)
    return reference_along(vehicle, [(*position, 0.0, *turn) for position, turn in rows])
