"""The Particle's reductions: by position, then velocity, then force (equations 38 to 48)."""

from symtrack_ros.geometry import Scalars, Vec3
from symtrack_ros.symmetry.reduction import Features, Reduction
from symtrack_ros.vehicles.state import Reference, State


def _shift(g: Scalars, state: State) -> State:
    return state._replace(position=state.position + Vec3(*g[:3]))


def _shift_and_boost(g: Scalars, state: State) -> State:
    return _shift(g, state)._replace(velocity=state.velocity + Vec3(*g[3:6]))


def _errors(state: State, reference: Reference) -> Features:
    return {
        "position_error": state.position - reference.state.position,
        "velocity_error": state.velocity - reference.state.velocity,
    }


UNREDUCED = Reduction(
    "1",
    0,
    act=lambda g, state: state,
    reduce=lambda state, reference: {
        "position": state.position,
        "velocity": state.velocity,
        "reference_position": reference.state.position,
        "reference_velocity": reference.state.velocity,
        "reference_action": reference.action,
    },
)
POSITION = Reduction(
    "R3",
    3,
    act=_shift,
    reduce=lambda state, reference: {
        "position_error": state.position - reference.state.position,
        "velocity": state.velocity,
        "reference_velocity": reference.state.velocity,
        "reference_action": reference.action,
    },
)
POSITION_VELOCITY = Reduction(
    "TR3",
    6,
    act=_shift_and_boost,
    reduce=lambda state, reference: {
        **_errors(state, reference),
        "reference_action": reference.action,
    },
)
FULL = Reduction(
    "TR3xR3",
    9,
    act=_shift_and_boost,
    reduce=_errors,
    act_on_action=lambda g, force: Vec3(*force) + Vec3(*g[6:]),
    reduce_action=lambda state, reference, force: Vec3(*force) - Vec3(*reference.action),
    lift=lambda state, reference, excess: Vec3(*excess) + Vec3(*reference.action),
)
