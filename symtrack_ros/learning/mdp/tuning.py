"""Derives the lifted loop's numbers from a task: scales, an observer and a regulator."""

import numpy as np
from scipy.linalg import solve_discrete_are

from symtrack_ros.control.kalman import Chain
from symtrack_ros.control.lifted import (
    Governor,
    LiftedLoop,
    Tuning,
    reduced_state,
    regulator_errors,
)
from symtrack_ros.geometry import Array, layout
from symtrack_ros.learning.mdp.task import Task, authority
from symtrack_ros.symmetry.reduction import Reduction
from symtrack_ros.vehicles.authority import headroom
from symtrack_ros.vehicles.plant import TYPICAL_NOISE
from symtrack_ros.vehicles.state import REST, Reference, State

_SAMPLES = 4096
MOST_RESPONSE = 20.0  # m/s² or rad/s² per unit of effort, so that exploring flips no light vehicle


def lifted_loop(task: Task, reduction: Reduction) -> LiftedLoop:
    vehicle, typical = task.vehicle, task.typical
    center, scale = _input_scaling(task, reduction)
    rest = vehicle.rest_action()
    tuning = Tuning(
        input_center=center.tolist(),
        input_scale=scale.tolist(),
        output_center=list(reduction.reduce_action(REST, Reference(REST, rest), rest)),
        output_matrix=_output_matrix(task).tolist(),
        reach=task.reach,
        governor=_governor(task),
        observer=_observer(task),
        trim=(-np.linalg.pinv(vehicle.response(), 1e-9)).tolist(),
        regulator=_regulator(task).tolist(),
        regulator_bounds=[typical.position, 3 * typical.attitude, 1e3, 1e3],
    )
    return LiftedLoop(vehicle, reduction, tuning)


def _error_sizes(task: Task) -> Array:
    """In the order of `State.from_tangent`."""
    typical = task.typical
    return np.repeat([typical.position, typical.attitude, typical.velocity, typical.rate], 3)


def _input_scaling(task: Task, reduction: Reduction) -> tuple[Array, Array]:
    """Each feature's mean and deviation, over typical errors about any reference in range.

    Statistics gathered in training would magnify whatever its references happen not to vary.
    """
    vehicle, rng = task.vehicle, np.random.default_rng(0)
    ranges = np.repeat([0.5 * task.arena, 2.0, task.top_speed, 2.0 / task.response_time], 3)
    free = np.tile(vehicle.free, 2)[:, None]
    goal, offset = (
        State.from_tangent(list(rng.normal(0, sizes[:, None], (12, _SAMPLES)) * free))
        for sizes in (ranges, _error_sizes(task))
    )
    rest, spare = np.array(vehicle.rest_action())[:, None], headroom(vehicle)[:, None]
    wanted, sent = map(list, rng.normal(rest, spare, (2, len(rest), _SAMPLES)))
    pending = vehicle.settled(sent, vehicle.period)
    features = reduced_state(reduction, goal.offset_by(offset), pending, Reference(goal, wanted))
    table = layout.table([*features.values()], _SAMPLES)
    mean, deviation = table.mean(axis=1), table.std(axis=1)
    mean[np.abs(mean) < 0.1 * deviation] = 0.0  # sampling noise
    return mean, np.where(deviation > 1e-9, deviation, 1.0)


def _output_matrix(task: Task) -> Array:
    """An effort of one spans each input's range, except in directions where that is violent."""
    half_range = 0.5 * np.ptp(task.vehicle.action_range(), axis=0)
    _, gains, directions = np.linalg.svd(task.vehicle.response() * half_range, full_matrices=False)
    excess = 1.0 - MOST_RESPONSE / np.maximum(gains, MOST_RESPONSE)
    return half_range[:, None] * (np.eye(len(half_range)) - directions.T * excess @ directions)


def _governor(task: Task) -> Governor | None:
    """Only a weightless vehicle can brake without first turning."""
    limits = task.vehicle.limits()
    if task.vehicle.gravity or min(limits.speed, limits.rate) == np.inf:
        return None
    return Governor(min(limits.speed, 1e6), min(limits.rate, 1e6), 4.0 / task.response_time)


def _observer(task: Task) -> tuple[Chain, Chain]:
    """What the model leaves out is taken to be a share of what the inputs can do."""

    def chain(strength: float, pose_noise: float, rate_noise: float) -> Chain:
        share = task.vehicle.period / task.response_time
        pose, rate, acceleration = (share * (k * strength) ** 2 for k in (1e-4, 0.01, 0.1))
        return Chain(
            pose_noise**2, rate_noise**2, (0.1 * strength) ** 2, (pose, rate, acceleration)
        )

    linear, angular = authority(task.vehicle)
    position, attitude, velocity, rate = (level.x for level in TYPICAL_NOISE)
    return chain(linear, position, velocity), chain(min(angular, 50.0), attitude, rate)


def _regulator(task: Task) -> Array:
    """LQR about rest, with Bryson's weights. The slight discount lets uncontrollable errors be."""
    vehicle, period = task.vehicle, task.vehicle.period
    rest = np.array(vehicle.rest_action())
    reference, inputs = Reference(REST, rest.tolist()), len(rest)
    size = 12 + inputs * len(vehicle.settled(reference.action, period))

    nudges = 1e-7 * np.eye(size + inputs, size + inputs + 1)  # the last column is rest itself
    state = State.from_tangent(list(-nudges[:12]))
    *pending, command = map(list, rest[:, None] - nudges[12:].reshape(-1, inputs, len(nudges.T)))
    after, action = vehicle.actuate(tuple(pending), command, period)
    errors = regulator_errors(vehicle.move(state, action), after, reference, [1e3] * 4)
    table = layout.table(errors, len(nudges.T))
    slopes = (table[:, :-1] - table[:, -1:]) * 1e7 * (1.0 - 0.01 * period / task.response_time)
    transition, control = slopes[:, :size], -slopes[:, size:]

    on_errors = np.diag(
        np.pad(_error_sizes(task) ** -2.0 * np.repeat([9, 9, 1, 1], 3), (0, size - 12))
    )
    per_effort = np.linalg.inv(_output_matrix(task))
    on_action = per_effort.T @ per_effort
    value = solve_discrete_are(transition, control, on_errors, on_action)
    return -np.linalg.solve(on_action + control.T @ value @ control, control.T @ value @ transition)
