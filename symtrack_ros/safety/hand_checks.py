"""The checks of frames and signs, for which someone moves the vehicle by hand."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from symtrack_ros.autopilots.link import Finding, Link
from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.safety.checks import convention_findings
from symtrack_ros.safety.odometry import OdometryFilter
from symtrack_ros.vehicles.state import State

PATIENCE = 30.0  # s for each move
_FAR, _TURNED, _STILL = 0.25, 0.4, 0.7  # m and rad that make a move; s without one that end it
_SLIDES = ("forward", "back"), ("left", "right"), ("up", "down")
_TURNS = ("left side up", "right side up"), ("nose down", "nose up"), ("nose left", "nose right")


class Move(NamedTuple):
    prompt: str
    turning: bool
    axis: int  # of the body, in the positive direction


# It is turned before it is moved, as a velocity in the wrong frame looks right at zero yaw.
MOVES = (
    Move("Lift it by 40 cm", False, 2),
    Move("Turn its nose a quarter turn to its left", True, 2),
    Move("Move it briskly 40 cm towards its nose", False, 0),
    Move("Move it briskly 40 cm towards its left side", False, 1),
    Move("Tip its nose down by 30°", True, 1),
    Move("Raise its left side by 30°", True, 0),
)


def _turn(start: Quaternion, end: Quaternion) -> Vec3:
    return (start.inverse() * end).log()


def _named(change: Vec3, turning: bool) -> str:
    axis = max(range(3), key=lambda axis: abs(change[axis]))
    return (_TURNS if turning else _SLIDES)[axis][change[axis] < 0]


def hand_checks(
    link: Link, odometer: OdometryFilter, clock: Callable[[], float]
) -> Iterator[str | Finding | None]:
    """Prompts and findings. At each None, let some odometry come in before going on."""
    for move in MOVES:
        start = yield from _once_still(odometer, clock)
        own, deadline, change = link.own, clock() + PATIENCE, Vec3(0.0, 0.0, 0.0)
        yield f"{move.prompt}, and hold it there"
        while change.norm() < (_TURNED if move.turning else _FAR) and clock() < deadline:
            yield None
            state = odometer.state or start
            slide = start.attitude.matrix().project(state.position - start.position)
            change = _turn(start.attitude, state.attitude) if move.turning else slide
        wanted = (_TURNS if move.turning else _SLIDES)[move.axis][0]
        if clock() >= deadline:
            yield Finding(
                wanted, False, "no such move was seen", "Check that the odometry is this vehicle's"
            )
            return
        remedy = "The body must be x forward, y left and z up, in a right-handed world with z up"
        seen = _named(change, move.turning)
        yield Finding(wanted, seen == wanted, f"the odometry says {seen}", remedy)
        if move.turning and own and link.own:
            seen = _named(_turn(own.attitude, link.own.attitude), True)
            remedy = "Set the autopilot's mounting rotation, so that its nose is the vehicle's"
            yield Finding(wanted, seen == wanted, f"the autopilot says {seen}", remedy)
    yield from convention_findings(odometer)


def _once_still(
    odometer: OdometryFilter, clock: Callable[[], float]
) -> Generator[None, None, State]:
    assert odometer.state
    state, since = odometer.state, clock()
    while clock() < since + _STILL:
        yield None
        moved = math.dist(state.position, odometer.state.position)
        if (
            moved > 0.2 * _FAR
            or _turn(state.attitude, odometer.state.attitude).norm() > 0.3 * _TURNED
        ):
            state, since = odometer.state, clock()
    return odometer.state
