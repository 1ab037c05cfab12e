"""A tracking control problem (Definition 6 of the tracking paper), with its starts and ranges."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.authority import headroom
from symtrack_ros.vehicles.costs import Costs, Errors

References = Literal["random", "planned"]
Span = tuple[float, float]
SLOWEST = 2.5  # s; a weak vehicle gets small errors to correct, and not long episodes
LENGTHS = 0.05, 0.5  # m, the range of those errors: the least is well above the odometry's noise


class Start(NamedTuple):
    """Where an episode begins. The first three are standard deviations per axis."""

    position: float  # m
    velocity: float  # m/s
    rate: float = 0.0  # rad/s
    euler: float = 0.0  # rad, the bound on each of three uniform Euler angles
    angle: Span = (0.0, 0.0)  # rad, of a turn about a random axis
    relative: bool = False  # to the reference, and not to the origin
    least_scale: float = 1.0  # each start is scaled by a log-uniform factor from this to 1


class Curves(NamedTuple):
    """Planned references: a sinusoid on each axis, and on each body rate."""

    amplitude: Span  # m
    frequency: Span  # Hz
    rate: float = 0.0  # rad/s, the largest amplitude
    acceleration: float = math.inf  # m/s² per axis; amplitudes shrink to respect it


class Task(NamedTuple):
    vehicle: Vehicle
    costs: Costs
    references: References  # for training; evaluation is always on planned ones
    duration: float  # s, of an episode
    start: Start
    # Random references: each action is the rest action and a unit normal that is cut at ± this.
    action_spread: tuple[float, ...]
    reference_start: Start
    curves: Curves
    evaluation_start: Start
    arena: float  # m per axis; a random reference wraps round here, and the vehicle with it
    top_speed: float  # m/s per axis; a faster random reference ends its episode
    typical: Errors  # their sizes scale the network's inputs
    lost: Errors  # any one of these ends an episode
    reach: float  # m, the farthest that the policy sees the reference
    response_time: float  # s in which a typical error can be corrected
    noise: float = 0.0  # of the odometry, over motion capture's
    mismatch: float = 0.0  # each input is up to this much stronger or weaker than the file says

    @staticmethod
    def of(vehicle: dict[str, Any], rest: tuple[Any, ...]) -> "Task":
        """A vehicle travels as its file's keys, as a worker may have yet to load its plug-in."""
        return Task(Vehicle.model_validate(vehicle), *rest)

    def __hash__(self) -> int:
        """Compiled code is cached by task, and a plug-in's vehicle may hold lists."""
        return hash((self.vehicle.name, self[1:]))

    @property
    def steps(self) -> int:
        return round(self.duration * self.vehicle.control_rate)

    @property
    def exact(self) -> bool:
        """The policy sees the true state, as in the paper."""
        return not (self.noise or self.mismatch)


def authority(vehicle: Vehicle) -> tuple[float, float]:
    """The most linear and angular acceleration along the weakest axis that has any, or 1."""
    linear, angular = (
        min(part[part > 1e-9], default=1.0)
        for part in np.split(np.abs(vehicle.response()) @ headroom(vehicle), 2)
    )
    return float(linear), float(angular)


def default_task(vehicle: Vehicle, references: References = "planned") -> Task:
    """Every size follows from what the vehicle can do, so that one recipe serves any."""
    vehicle.require_steerable()
    linear, angular = authority(vehicle)
    length = min(max(linear * SLOWEST**2, LENGTHS[0]), LENGTHS[1])
    time = max(math.sqrt(length / linear), math.sqrt(0.5 / angular) * vehicle.turns, 0.4)
    speed, upright = length / time, vehicle.gravity > 0
    start = Start(
        position=0.7 * length,
        velocity=0.4 * speed,
        rate=0.2 / time,
        angle=(0.0, 0.7 if upright else math.pi),
        relative=True,
        least_scale=0.01,
    )
    spare = headroom(vehicle)
    return Task(
        vehicle,
        Costs(
            position=0.3 / length,
            sharpness=10.0 / length,
            velocity=0.3 / speed,
            attitude=1.0 if upright else 2.0,
            rate=0.1 * time,
            effort=0.1,
            action_units=tuple(spare.tolist()),
        ),
        references,
        duration=20 * time,
        start=start,
        action_spread=tuple((spare * (1e-3 if upright else 0.5)).tolist()),
        reference_start=Start(4 * length, speed),
        curves=Curves(
            amplitude=(0.0, 8 * length),
            frequency=(0.01 / time, 0.1 / time),
            rate=0.6 / time,
            acceleration=0.3 * min(linear, length / time**2),
        ),
        evaluation_start=start,
        arena=10 * length,
        top_speed=5 * speed,
        typical=Errors(0.3 * length, 0.3 * speed, 0.3, 0.3 / time),
        lost=Errors(10 * length, 10 * speed, 1.6 if upright else math.inf, 10 / time),
        reach=0.3 * length if upright else length,  # or a far reference would turn it over
        response_time=time,
        noise=1.0,
        mismatch=0.05 if upright else 0.25,
    )
