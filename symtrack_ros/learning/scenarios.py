"""The random references, vehicles, weather and starts that a policy is trained on.

Every range is relative to the vehicle or to gravity, so one recipe serves every airframe.
"""

import math

import numpy as np
from numpy.random import Generator

from symtrack_ros.geometry import Array, Mat3, Quaternion, Vec3
from symtrack_ros.planning.flatness import Flat, reference_from_flat
from symtrack_ros.vehicles.base import GRAVITY, delay_shares
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, Plant
from symtrack_ros.vehicles.rotors import Model, RotorLag
from symtrack_ros.vehicles.state import Reference, State

NOISE_SPREAD = 3.0  # times more or less than is typical
MASS_SPREAD = 0.25
MISJUDGED_SHARE = 0.2  # of vehicles have an inertia and a rotor lag far from their file's
DERIVATIVE_TIME, MOST_DAMPING = 0.03, 0.6  # s, a rate loop's D over its P; PX4's is 0.02
RECOVERY_SHARE = 0.15  # of episodes start far from the reference


def _log_uniform(rng: Generator, low: float, high: float, shape: int | tuple[int, ...]) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))


def _in_ball(rng: Generator, radius: Array) -> Vec3:
    length = radius * np.sqrt(rng.uniform(size=len(radius)))
    return Vec3(*rng.normal(size=(3, len(radius)))).unit() * length


def _waves(amplitude: Array, frequency: Array, phase: Array, times: Array, orders: int) -> Array:
    """Sums of sinusoids and their derivatives: (terms, axes, n) to (orders, axes, n × times)."""
    amplitude, frequency, phase = np.array([amplitude, frequency, phase], np.float32)[..., None]
    angle = frequency * times.astype(np.float32) + phase
    sin, cos = np.sin(angle), np.cos(angle)
    terms = (
        amplitude * (-1) ** (order // 2) * frequency**order * (cos if order % 2 else sin)
        for order in range(orders)
    )
    return [term.sum(axis=0).reshape(term.shape[1], -1) for term in terms]


def references(rng: Generator, vehicle: Multirotor, count: int, times: Array) -> Reference:
    """Sums of sinusoids, from a hover to what the rotors allow. One after another."""
    model, shape = Model.of(vehicle), (2, 4, count)
    frequency = _log_uniform(rng, 0.5, 4.5, shape)
    frequency[:, 3] *= 0.5
    phase = rng.uniform(0, 2 * np.pi, shape)
    peak_acceleration = np.array([0.75 * GRAVITY, 0.75 * GRAVITY, 0.3 * GRAVITY, 2.0])[:, None]
    peak_speed = np.array([3.5, 3.5, 1.5, 1.5])[:, None]
    share = (
        rng.dirichlet((0.6, 0.6), (4, count)).transpose(2, 0, 1)
        * rng.uniform(size=shape[1:]) ** 0.5
    )
    amplitude = share * np.minimum(peak_acceleration / frequency**2, peak_speed / frequency)
    amplitude *= np.clip(rng.uniform(-0.1, 1.5, count), 0.0, 1.0)

    def sample(times: Array) -> Reference:
        flat = Flat.from_derivatives(_waves(amplitude, frequency, phase, times, 5))
        return reference_from_flat(model, flat, level_heading=True)

    # Shrink those that leave a heavy vehicle no thrust for feedback.
    hover = vehicle.hover_thrusts()[:, None, None]
    ceiling = hover + 0.45 * (vehicle.max_thrust - hover)
    for _ in range(8):
        coarse = sample(times[:: math.ceil(0.15 / vehicle.period)])
        thrusts = np.reshape(coarse.action, (len(hover), count, -1))
        too_hard = ((thrusts > ceiling) | (thrusts < 0.35 * hover)).any(axis=(0, 2))
        if not too_hard.any():
            break
        amplitude[..., too_hard] *= 0.75
    return sample(times)


def longest_delay(vehicle: Multirotor) -> float:
    return vehicle.delay + max(0.6 * vehicle.delay, 0.005)


def plants(
    rng: Generator, vehicle: Multirotor, count: int, misjudged_share: float = MISJUDGED_SHARE
) -> Plant:
    """Vehicles that the file could plausibly describe, with effects that it may leave out."""

    def factor(spread: float, *axes: int) -> Array:
        return _log_uniform(rng, 1 / (1 + spread), 1 + spread, (*axes, count))

    def unlisted(most: float) -> Array:
        return most * rng.uniform(size=count) ** 2

    def air(listed: Vec3, most_unlisted: float) -> Vec3:
        extra = Vec3(1.0, 1.0, 1.0) * (0.0 if any(listed) else unlisted(most_unlisted))
        return (listed + extra).scale(Vec3(*factor(0.1, 3))) * factor(0.3)

    nominal, mass = Model.of(vehicle), vehicle.mass
    headroom = vehicle.max_thrust / vehicle.hover_thrusts().max()
    # These two are the hardest to measure: published lags of one vehicle differ threefold.
    misjudged = rng.uniform(size=count) < misjudged_share
    slowness: Array = np.where(misjudged, _log_uniform(rng, 0.33, 1.7, count), factor(0.3))
    stretch = np.sqrt(np.where(misjudged, factor(0.5), factor(0.2)) * factor(0.08, 3))
    stretch = stretch[:, None] * stretch

    def matrix(nominal: Mat3, factors: Array) -> Mat3:
        return Mat3(*map(Vec3._make, np.array(nominal)[..., None] * factors))

    lag = vehicle.motor_time_constant * slowness + unlisted(0.005)
    model = nominal._replace(
        mass=mass * np.minimum(factor(MASS_SPREAD), max(1.0, 0.8 * headroom)),
        inertia=matrix(nominal.inertia, stretch),
        inverse_inertia=matrix(nominal.inverse_inertia, 1 / stretch),
        lag=RotorLag.of(lag, vehicle.period),
        drag=air(nominal.drag, 0.5 * mass),
        quadratic_drag=air(nominal.quadratic_drag, 0.02 * mass),
        angular_drag=air(nominal.angular_drag, 1.5 * vehicle.inertia[0][0]),
        translational_lift=nominal.translational_lift * factor(0.3)
        if nominal.translational_lift
        else unlisted(0.03 * mass),
        rate_gain=nominal.rate_gain.scale(Vec3(*factor(0.15, 3))) * factor(0.5),
    )
    longest = longest_delay(vehicle) * vehicle.control_rate
    delay = rng.uniform(0.4 * vehicle.delay * vehicle.control_rate, longest, count)
    shares = delay_shares(delay, longest)
    most_damping = np.minimum(DERIVATIVE_TIME * model.rate_gain.x, MOST_DAMPING)
    damping = most_damping * rng.spawn(1)[0].uniform(size=count)  # no other draw depends on it
    return Plant(model, list(factor(0.06, len(vehicle.rotors))), shares, unlisted(3.0), damping)


def weather(rng: Generator, count: int, times: Array) -> tuple[Vec3, Vec3]:
    """Wind (m/s) and the angular acceleration (rad/s²) that gusts cause, episode after episode."""
    shape = (2, 6, count)
    roughness = np.clip(rng.uniform(-0.5, 1.0, count), 0.0, None)
    amplitude = (
        rng.uniform(size=shape) * roughness * np.array([1.2, 1.2, 0.5, 0.5, 0.5, 0.1])[:, None]
    )
    frequency = _log_uniform(rng, 0.4, 5.0, shape)
    (gusts,) = _waves(amplitude, frequency, rng.uniform(0, 2 * np.pi, shape), times, 1)
    steady = _in_ball(rng, 5.0 * roughness).scale(Vec3(1.0, 1.0, 0.1))
    return Vec3(*(gusts[:3] + np.repeat(steady, len(times), axis=1))), Vec3(*gusts[3:])


def noise_levels(rng: Generator, count: int) -> Noise:
    return Noise._make(
        level * _log_uniform(rng, 1 / NOISE_SPREAD, NOISE_SPREAD, count) for level in TYPICAL_NOISE
    )


def offsets(rng: Generator, count: int, far_share: float) -> State:
    size = np.where(rng.uniform(size=count) < far_share, 1.0, 0.03 * rng.uniform(size=count))
    tilt = _in_ball(rng, size).scale(Vec3(1.4, 1.4, 0.0))
    yaw = Vec3(0.0, 0.0, size * rng.uniform(-np.pi, np.pi, count) * rng.uniform(size=count))
    attitude = Quaternion.exp(yaw) * Quaternion.exp(tilt)
    return State(
        _in_ball(rng, 2.5 * size), attitude, _in_ball(rng, 2.5 * size), _in_ball(rng, 2.0 * size)
    )
