"""Tests numerically that a reduction is a symmetry (Theorem 8) and a homomorphism (Theorem 5)."""

from typing import NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import ZERO, Array, Quaternion, Scalars, layout
from symtrack_ros.symmetry.reduction import Reduction
from symtrack_ros.threads import on_one_thread
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.costs import Costs
from symtrack_ros.vehicles.state import Reference, State

TOLERANCE = 1e-6
_SAMPLES = 32
_NUDGE = 1e-5  # for central differences
Situation = tuple[State, Reference, Scalars]  # s and a


class Residuals(NamedTuple):
    """The largest violation of each law. Rounding alone leaves under 1e-8."""

    reward: float
    transitions: float
    invariance: float
    lift: float
    sufficiency: float


_FAULTS = {
    "reward": "the group changes the reward",
    "transitions": "the group does not preserve the transitions",
    "invariance": "the group, or a quaternion's sign, changes p(s) or h(s, a)",
    "lift": "the lift does not undo h",
    "sufficiency": "p and h leave out something that the reward or the next state depends on",
}


def _lookalikes(errors: Array) -> list[tuple[Array, Array]]:
    """Each of the four errors alone, with its negative; and a turn with its supplement."""
    alone = [errors * (np.arange(12) // 3 == part)[:, None] for part in range(4)]
    angle = np.linalg.norm(alone[1], axis=0) + 1e-300
    return [*((error, -error) for error in alone), (alone[1], alone[1] / angle * (np.pi - angle))]


@on_one_thread()
def check_reduction(
    vehicle: Vehicle, reduction: Reduction, costs: Costs | None = None
) -> Residuals:
    """Raise `SymtrackError`, naming each law that fails on random states, actions and elements.

    As in the paper, actions are unbounded and act at once.
    """
    rng, costs = np.random.default_rng(0), costs or Costs()
    low, high = vehicle.action_range()[..., None]
    free = np.tile(vehicle.free, 2)[:, None]
    # Within the bounds no attitude error nears a half turn, where the cost has a kink.
    point = rng.uniform(-0.8, 0.8, (24 + 2 * len(low), _SAMPLES))
    following = rng.uniform(low, high, (len(low), _SAMPLES))  # uᵈ' ~ ρ, the same for s and gs

    def situation(point: Array) -> Situation:
        state, goal = (State.from_tangent(list(part * free)) for part in (point[:12], point[12:24]))
        wanted, action = (low + (high - low) * (0.5 + 0.5 * x) for x in np.split(point[24:], 2))
        return state, Reference(goal, list(wanted)), list(action)

    def table(*trees: object) -> Array:
        return layout.table(trees, _SAMPLES)

    def downstairs(state: State, reference: Reference, action: Scalars) -> tuple[Array, ...]:
        """(p(s), h(s, a)), the reward, and p(s')."""
        after = Reference(vehicle.move(*reference), list(following))
        return (
            table(
                *reduction.reduce(state, reference).values(),
                reduction.reduce_action(state, reference, action),
            ),
            table(costs.reward(state, reference, action)),
            table(*reduction.reduce(vehicle.move(state, action), after).values()),
        )

    def gaps(first: Situation, second: Situation) -> Array:
        """(3, samples): how far apart each part of `downstairs` is."""
        pairs = zip(downstairs(*first), downstairs(*second), strict=True)
        return np.array([np.abs(one - other).max(axis=0) for one, other in pairs])

    state, reference, action = situation(point)
    g = list(rng.normal(0, 2, (reduction.dimension, _SAMPLES)))
    moved = (
        reduction.act(g, state),
        Reference(reduction.act(g, reference.state), reduction.act_on_action(g, reference.action)),
        reduction.act_on_action(g, action),
    )
    negated = state._replace(attitude=Quaternion(*(-part for part in state.attitude)))
    invariance, reward, transitions = np.maximum(
        gaps((state, reference, action), moved),
        gaps((state, reference, action), (negated, reference, action)),
    ).max(axis=1)
    lifted = reduction.lift(state, reference, reduction.reduce_action(state, reference, action))

    # An invariant p may still be too coarse. Where (p, h) is constant, the rest must be too.
    nudges = _NUDGE * np.eye(len(point))[..., None]
    ahead, behind = (
        np.array([np.concatenate(downstairs(*situation(point + sign * nudge))) for nudge in nudges])
        for sign in (1, -1)
    )
    seen_count = len(downstairs(state, reference, action)[0])
    seen, outcome = np.split(np.nan_to_num((ahead - behind).T / (2 * _NUDGE)), [seen_count], axis=1)
    unexplained = outcome - outcome @ np.linalg.pinv(seen, 1e-7) @ seen

    # That is local. So also try the errors that a lost sign or a sine would confuse.
    confusion = np.abs(unexplained).max() / np.abs(outcome).max()
    still = reference._replace(state=reference.state._replace(velocity=ZERO, rate=ZERO))
    for errors in _lookalikes(point[:12] * free):
        offsets = (State.from_tangent(list(error)) for error in errors)
        first, second = ((still.state.offset_by(each), still, action) for each in offsets)
        seen, *outcomes = gaps(first, second)
        confusion = np.maximum(confusion, np.max(np.array(outcomes) * (seen < 1e-9)))

    residuals = Residuals(
        float(reward),
        float(transitions),
        float(invariance),
        float(np.abs(table(lifted) - table(action)).max()),
        float(confusion),
    )
    faults = [
        f"{_FAULTS[law]} (by {residual:.2g})"
        for law, residual in residuals._asdict().items()
        if not residual <= TOLERANCE
    ]
    if faults:
        raise SymtrackError(
            f"{reduction.group} does not reduce {vehicle.name}: {'; '.join(faults)}"
        )
    return residuals
