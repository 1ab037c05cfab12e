"""The order of one control step. Training, the replay check and the tracker all run it from here.

    memory ─ correct ─ observe ─▶ a control law ─▶ lift ─ advance ─▶ memory
    └───────── sense ────────┘                     └──── act ────┘

The halves are apart because a law may run elsewhere: in onnxruntime, or in a learner's own code.
"""

from collections.abc import Callable
from typing import Any, Protocol

from symtrack_ros.geometry import Scalars, Vec3
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.vehicles.actions import within_max_rate
from symtrack_ros.vehicles.state import STATE, Reference, State

_MOST_HEADING_ERROR = 0.7  # rad, beyond which the yaw law turns no faster

Law = Callable[[Any, Any], Scalars]  # from the observation and the context to an effort


class Loop(Protocol):
    """The parts of a step, for one kind of policy. Flattened, its memory begins with a state."""

    def begin(self, state: State, reference: Reference) -> Any:
        """Return the first memory."""

    def correct(self, memory: Any, measured: State) -> Any:
        """Return the memory with a measurement taken in."""

    def observe(self, memory: Any, reference: Reference) -> tuple[Any, Any, Any]:
        """Return the memory, what the network sees, and the context that the next two need."""

    def geometric(self, seen: Any, context: Any) -> Scalars:
        """Return the effort of the law that stands in for the network."""

    def lift(self, context: Any, effort: Scalars) -> Scalars:
        """Return the command for an effort, in range."""

    def advance(self, memory: Any, command: Scalars) -> Any:
        """Return the memory one period on, with the command sent."""


def sense(
    loop: Loop, memory: Any, measured: State | None, reference: Reference
) -> tuple[Any, Any, Any]:
    """Return the memory, the observation and the context. With no measurement, it predicts."""
    return loop.observe(memory if measured is None else loop.correct(memory, measured), reference)


def act(
    loop: Loop, memory: Any, context: Any, effort: Scalars, goal: State, yaw_gain: float = 0.0
) -> tuple[Any, Scalars]:
    """Return the next memory and the command.

    With a `yaw_gain` (1/s), a rate command's yaw is the goal's rate plus that times the error in
    heading. Autopilots filter yaw, or integrate it, and a law's own high gain then oscillates.
    """
    command = loop.lift(context, effort)
    if yaw_gain:
        error = (estimated_state(memory).attitude.inverse() * goal.attitude).chord().z
        yaw = goal.rate.z + yaw_gain * clip(error, -_MOST_HEADING_ERROR, _MOST_HEADING_ERROR)
        command = [command[0], *within_max_rate(Vec3(command[1], command[2], yaw))]
    return loop.advance(memory, command), command


def step(
    loop: Loop, law: Law, memory: Any, measured: State, reference: Reference
) -> tuple[Any, Scalars, Scalars]:
    """Return the next memory, the law's effort before any limit, and the command."""
    memory, seen, context = sense(loop, memory, measured, reference)
    effort = law(seen, context)
    memory, command = act(loop, memory, context, effort, reference.state)
    return memory, effort, command


def estimated_state(memory: Any) -> State:
    return State.from_columns(flatten(memory)[STATE])
