"""Draws the random references, vehicles, weather and starts of a `Scenario`."""

import math

import numpy as np
from numpy.random import Generator

from symtrack_ros.geometry import Array, Mat3, Quaternion, Vec3
from symtrack_ros.learning.scenario import RECIPE, Axes, Scenario
from symtrack_ros.planning.flatness import Flat, reference_from_flat
from symtrack_ros.vehicles.base import GRAVITY, delay_shares
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, Plant
from symtrack_ros.vehicles.rotors import Model, RotorLag
from symtrack_ros.vehicles.state import Reference, State


def _log_uniform(rng: Generator, low: float, high: float, shape: int | tuple[int, ...]) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))


def _per_axis(horizontal_and_vertical: Axes) -> Array:
    return np.repeat(horizontal_and_vertical, [2, 1])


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


def references(
    rng: Generator, vehicle: Multirotor, count: int, times: Array, scenario: Scenario = RECIPE
) -> Reference:
    """Sums of sinusoids, from a hover to what the rotors allow. One after another."""
    model, shape, most = Model.of(vehicle), (2, 4, count), scenario.references
    frequency = _log_uniform(rng, *most.frequency, shape)
    frequency[:, 3] *= 0.5
    phase = rng.uniform(0, 2 * np.pi, shape)
    linear = _per_axis(most.acceleration) * GRAVITY
    peak_acceleration = np.append(linear, most.yaw_acceleration)[:, None]
    peak_speed = np.append(_per_axis(most.speed), most.yaw_rate)[:, None]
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
    ceiling = hover + most.spare_thrust * (vehicle.max_thrust - hover)
    for _ in range(8):
        coarse = sample(times[:: math.ceil(0.15 / vehicle.period)])
        thrusts = np.reshape(coarse.action, (len(hover), count, -1))
        too_hard = ((thrusts > ceiling) | (thrusts < most.least_thrust * hover)).any(axis=(0, 2))
        if not too_hard.any():
            break
        amplitude[..., too_hard] *= 0.75
    return sample(times)


def plants(rng: Generator, vehicle: Multirotor, count: int, scenario: Scenario = RECIPE) -> Plant:
    """Vehicles that the file could plausibly describe, with effects that it may leave out."""
    spreads, extras = scenario.spreads, scenario.unlisted

    def factor(spread: float, *axes: int) -> Array:
        return _log_uniform(rng, 1 / (1 + spread), 1 + spread, (*axes, count))

    def unlisted(most: float) -> Array:
        return most * rng.uniform(size=count) ** 2

    def air(listed: Vec3, most_unlisted: float) -> Vec3:
        extra = Vec3(1.0, 1.0, 1.0) * (0.0 if any(listed) else unlisted(most_unlisted))
        per_axis = Vec3(*factor(spreads.drag_per_axis, 3))
        return (listed + extra).scale(per_axis) * factor(spreads.drag)

    nominal, mass = Model.of(vehicle), vehicle.mass
    headroom = vehicle.max_thrust / vehicle.hover_thrusts().max()
    misjudged = rng.uniform(size=count) < spreads.misjudged_share
    slowness: Array = np.where(
        misjudged, _log_uniform(rng, *spreads.misjudged_lag, count), factor(spreads.rotor_lag)
    )
    bulk = np.where(misjudged, factor(spreads.misjudged_inertia), factor(spreads.inertia))
    stretch = np.sqrt(bulk * factor(spreads.inertia_per_axis, 3))
    stretch = stretch[:, None] * stretch

    def matrix(nominal: Mat3, factors: Array) -> Mat3:
        return Mat3(*map(Vec3._make, np.array(nominal)[..., None] * factors))

    lag = vehicle.motor_time_constant * slowness + unlisted(extras.rotor_lag)
    model = nominal._replace(
        mass=mass * np.minimum(factor(spreads.mass), max(1.0, 0.8 * headroom)),
        inertia=matrix(nominal.inertia, stretch),
        inverse_inertia=matrix(nominal.inverse_inertia, 1 / stretch),
        lag=RotorLag.of(lag, vehicle.period),
        drag=air(nominal.drag, extras.drag * mass),
        quadratic_drag=air(nominal.quadratic_drag, extras.quadratic_drag * mass),
        angular_drag=air(nominal.angular_drag, extras.angular_drag * vehicle.inertia[0][0]),
        translational_lift=nominal.translational_lift * factor(spreads.drag)
        if nominal.translational_lift
        else unlisted(extras.translational_lift * mass),
        rate_gain=nominal.rate_gain.scale(Vec3(*factor(spreads.rate_gain_per_axis, 3)))
        * factor(spreads.rate_gain),
    )
    extra_delay = max(spreads.extra_delay * vehicle.delay, 0.005)
    longest = (vehicle.delay + extra_delay) * vehicle.control_rate
    delay = rng.uniform(
        spreads.shortest_delay * vehicle.delay * vehicle.control_rate, longest, count
    )
    shares = delay_shares(delay, longest)
    most_damping = np.minimum(extras.rate_derivative * model.rate_gain.x, extras.rate_damping)
    damping = most_damping * rng.spawn(1)[0].uniform(size=count)  # no other draw depends on it
    strengths = list(factor(spreads.rotor_strength, len(vehicle.rotors)))
    return Plant(model, strengths, shares, unlisted(extras.rate_integral), damping)


def weather(
    rng: Generator, count: int, times: Array, scenario: Scenario = RECIPE
) -> tuple[Vec3, Vec3]:
    """Wind (m/s) and the angular acceleration (rad/s²) that gusts cause, episode after episode."""
    shape, most = (2, 6, count), scenario.weather
    sizes = np.concatenate([_per_axis(most.gusts), _per_axis(most.buffeting)])
    roughness = np.clip(rng.uniform(-0.5, 1.0, count), 0.0, None)
    amplitude = rng.uniform(size=shape) * roughness * sizes[:, None]
    frequency = _log_uniform(rng, *most.frequency, shape)
    (gusts,) = _waves(amplitude, frequency, rng.uniform(0, 2 * np.pi, shape), times, 1)
    steady = _in_ball(rng, most.wind * roughness).scale(Vec3(1.0, 1.0, 0.1))
    return Vec3(*(gusts[:3] + np.repeat(steady, len(times), axis=1))), Vec3(*gusts[3:])


def noise_levels(rng: Generator, count: int, scenario: Scenario = RECIPE) -> Noise:
    spread = scenario.noise_spread
    return Noise._make(
        level * _log_uniform(rng, 1 / spread, spread, count) for level in TYPICAL_NOISE
    )


def offsets(rng: Generator, count: int, scenario: Scenario, far: bool) -> State:
    """Return each start relative to its reference. Without `far`, all of them are near it."""
    most = scenario.starts
    is_far = rng.uniform(size=count) < most.far_share * far
    size = np.where(is_far, 1.0, most.near_size * rng.uniform(size=count))
    tilt = _in_ball(rng, size).scale(Vec3(most.tilt, most.tilt, 0.0))
    yaw = Vec3(0.0, 0.0, size * rng.uniform(-np.pi, np.pi, count) * rng.uniform(size=count))
    position, velocity, rate = (
        _in_ball(rng, radius * size) for radius in (most.position, most.velocity, most.rate)
    )
    return State(position, Quaternion.exp(yaw) * Quaternion.exp(tilt), velocity, rate)
