"""Transitions of a vehicle's reduced task, which is to come to rest at a reference."""

import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.geometry.layout import table
from symtrack_ros.learning.mdp.task import default_task
from symtrack_ros.symmetry.discovery.model import Samples
from symtrack_ros.symmetry.rigid import reduce
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.state import REST, Reference, State

STATE_NAMES = [
    f"{quantity}_error_{axis}"
    for quantity in ("position", "attitude", "velocity", "rate")
    for axis in "xyz"
]


def vehicle_samples(vehicle: Vehicle, count: int, seed: int = 0) -> Samples:
    """One step from each of many random states, which are far enough out to be nonlinear."""
    task, rng = default_task(vehicle), np.random.default_rng(seed)
    time, length = task.response_time, task.start.position
    sizes = np.repeat([length, 0.35, 5 * length / time, 0.4 / time], 3)
    state = vehicle.confine(
        State.from_tangent(list(sizes[:, None] * rng.uniform(-1, 1, (12, count))))
    )
    (low, high), reference = vehicle.action_range(), Reference(REST, vehicle.rest_action())
    shares = rng.uniform(-1, 1, (count, len(low)))
    action = list((low + (high - low) * (shares + 1) / 2).T)

    def observed(state: State) -> Array:
        return table(list(reduce(state, reference)[0].errors().values()), count).T

    reward, after = task.costs.reward(state, reference, action), vehicle.move(state, action)
    return Samples(observed(state), shares, reward, observed(after), np.zeros(count), False)
