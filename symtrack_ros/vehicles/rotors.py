"""Multirotor dynamics: rotor lag, aerodynamics and rigid-body motion."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symtrack_ros.geometry import ZERO, Mat3, Scalar, Scalars, Vec3
from symtrack_ros.geometry.scalar import clip, dot, library, sqrt
from symtrack_ros.vehicles.base import GRAVITY
from symtrack_ros.vehicles.state import State

if TYPE_CHECKING:
    from symtrack_ros.vehicles.multirotor import Multirotor


class RotorLag(NamedTuple):
    """The share of a rotor's speed error that is left, for a step of fixed length."""

    at_end: Scalar
    mean: Scalar
    mean_square: Scalar

    @staticmethod
    def of(time_constant: Scalar, period: float) -> RotorLag:
        arrays = library(time_constant)
        steps = period / arrays.maximum(time_constant, 1e-9)
        mean, mean_square = (-arrays.expm1(-n * steps) / (n * steps) for n in (1, 2))
        return RotorLag(arrays.exp(-steps), mean, mean_square)


class Model(NamedTuple):
    """A vehicle's numbers, ready for stepping. Any scalar may carry batch axes."""

    period: Scalar  # s, the length of one step
    mass: Scalar  # kg
    inertia: Mat3  # kg m²
    inverse_inertia: Mat3
    allocation: Sequence[Scalars]  # 4 rows: thrusts to wrench
    mixer: Sequence[Scalars]  # a row per rotor: wrench to thrusts of least norm
    max_thrust: Scalar  # N per rotor
    lag: RotorLag
    drag: Vec3  # N per m/s, body axes
    quadratic_drag: Vec3  # N per (m/s)²
    angular_drag: Vec3  # N m per rad/s
    translational_lift: Scalar  # N per (m/s)² of edgewise airspeed
    rate_gain: Vec3  # 1/s, of the autopilot's rate loop

    @staticmethod
    def of(vehicle: Multirotor, period: float | None = None) -> Model:
        """The nominal model, stepping at the control rate unless `period` is given."""
        period = period or vehicle.period
        inertia, allocation = np.array(vehicle.inertia), vehicle.allocation()
        # Unless stated, assume a rate loop tuned to about half of critical damping.
        rate_gain = 1.0 / (vehicle.motor_time_constant + 0.03)
        return Model(
            period=period,
            mass=vehicle.mass,
            inertia=Mat3.of(inertia),
            inverse_inertia=Mat3.of(np.linalg.inv(inertia)),
            allocation=allocation.tolist(),
            mixer=np.linalg.pinv(allocation).tolist(),
            max_thrust=vehicle.max_thrust,
            lag=RotorLag(*map(float, RotorLag.of(vehicle.motor_time_constant, period))),
            drag=Vec3(*vehicle.drag),
            quadratic_drag=Vec3(*vehicle.quadratic_drag),
            angular_drag=Vec3(*vehicle.angular_drag),
            translational_lift=vehicle.translational_lift,
            rate_gain=Vec3(*(vehicle.rate_gain or (rate_gain, rate_gain, rate_gain / 2))),
        )


class Surroundings(NamedTuple):
    """What acts on the body besides its rotors and gravity."""

    wind: Vec3 = ZERO  # m/s, world
    acceleration: Vec3 = ZERO  # m/s², world
    angular_acceleration: Vec3 = ZERO  # rad/s², body


class Wrench(NamedTuple):
    thrust: Scalar  # N along body z
    torque: Vec3  # N m, body frame


def spin_rotors(model: Model, speeds: Scalars, thrusts: Scalars) -> tuple[Scalars, Scalars]:
    """Hold a command for one step; return the new speeds and the step's mean thrusts, exactly.

    Speeds are in √N, so a rotor's thrust is its speed squared.
    """
    lag, new_speeds, mean_thrusts = model.lag, [], []
    for speed, target in zip(speeds, steady_speeds(model, thrusts), strict=True):
        error = speed - target
        new_speeds.append(target + error * lag.at_end)
        mean_thrusts.append(
            target * (target + error * (2.0 * lag.mean)) + error * error * lag.mean_square
        )
    return new_speeds, mean_thrusts


def steady_speeds(model: Model, thrusts: Scalars) -> Scalars:
    floor = 1e-6 * model.max_thrust  # keeps the square root's gradient finite
    return [sqrt(clip(thrust, floor, model.max_thrust)) for thrust in thrusts]


def wrench_of(model: Model, thrusts: Scalars) -> Wrench:
    thrust, *torque = (dot(row, thrusts) for row in model.allocation)
    return Wrench(thrust, Vec3(*torque))


def thrusts_for(model: Model, wrench: Wrench) -> Scalars:
    """The inverse of `wrench_of`, without limits."""
    return [dot(row, (wrench.thrust, *wrench.torque)) for row in model.mixer]


def air_force(model: Model, airspeed: Vec3) -> Vec3:
    """Drag and translational lift (N). `airspeed` is the body's velocity through the air.

    Both are in the body frame.
    """
    x, y, z = airspeed.scale(model.drag + model.quadratic_drag * airspeed.norm())
    edgewise_squared = airspeed.x * airspeed.x + airspeed.y * airspeed.y
    return Vec3(-x, -y, model.translational_lift * edgewise_squared - z)


def resisting_torque(model: Model, rate: Vec3) -> Vec3:
    """The torque (N m) that holds a body rate steady against gyroscopic effects and the air."""
    return rate.cross(model.inertia @ rate) + rate.scale(model.angular_drag)


def move(model: Model, state: State, wrench: Wrench, around: Surroundings) -> State:
    """One step of the rigid body under a constant rotor wrench: the midpoint rule on SE(3)."""
    period, half = model.period, 0.5 * model.period
    (position, attitude, velocity, rate), (thrust, torque) = state, wrench
    per_mass = 1.0 / model.mass
    pull = around.acceleration._replace(z=around.acceleration.z - GRAVITY)

    def angular_acceleration(rate: Vec3) -> Vec3:
        net = torque - resisting_torque(model, rate)
        return model.inverse_inertia @ net + around.angular_acceleration

    mid_rate = rate + angular_acceleration(rate) * half
    axes = attitude.turned((rate + mid_rate) * (0.5 * half)).matrix()
    # The midpoint's airspeed needs only a first-order guess, so one attitude serves both stages.
    airspeed = axes.project(velocity - around.wind + pull * half)
    airspeed = airspeed._replace(z=airspeed.z + thrust * per_mass * half)
    force = air_force(model, airspeed + air_force(model, airspeed) * (per_mass * half))
    acceleration = axes @ force._replace(z=force.z + thrust) * per_mass + pull
    return State(
        position + (velocity + acceleration * half) * period,
        attitude.turned(mid_rate * period),
        velocity + acceleration * period,
        rate + angular_acceleration(mid_rate) * period,
    )
