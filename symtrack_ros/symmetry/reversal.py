"""Time reversal as a value, and the measure of how far a system is from having it.

Definitions are those of "An Investigation of Time Reversal Symmetry in Reinforcement Learning".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.vehicles.state import State

Tsda = Literal["auto", "force", "off"]  # whether to learn from reversed transitions
TOLERANCE = 0.02  # of a step's usual change
_ROUNDING = 1e-3  # a change below this share of a quantity's size is too near float32's rounding


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Reversal:
    """The two involutions of Definition 1: each is its own inverse."""

    state: Callable[[Any], Any]  # s⁺
    action: Callable[[Any], Any] = _unchanged  # a⁺; a force is the same backwards, a speed is not

    def transition(self, before: Any, action: Any, after: Any) -> tuple[Any, Any, Any]:
        """(s, a, s') as it is seen in a film that runs backwards."""
        return self.state(after), self.action(action), self.state(before)


def negating(size: int, momenta: Sequence[int]) -> Reversal:
    """For a state of `size` entries along its first axis, of which `momenta` change sign."""
    signs = np.ones(size, np.float32)
    signs[list(momenta)] = -1.0
    return Reversal(lambda state: (state.T * signs).T)


def _moving_back(state: State) -> State:
    return state._replace(velocity=state.velocity * -1.0, rate=state.rate * -1.0)


RIGID = Reversal(_moving_back)
FRAMES = Reversal(lambda stack: stack[::-1])


class Feasibility(NamedTuple):
    """How far reversed transitions end from where the dynamics take them.

    A transition's error is that of its worst quantity, over that quantity's RMS change in a step.
    """

    median: float
    high: float  # the 99th percentile, which rare impacts reach
    share: float  # of the transitions whose error is over `TOLERANCE`

    @staticmethod
    def of(start: Array, end: Array, reached: Array) -> "Feasibility":
        """Each is (quantities, transitions). The dynamics took `start` to `reached`, not `end`."""
        start, end, reached = (np.asarray(each, float) for each in (start, end, reached))
        change, size = (np.sqrt(np.mean(x**2, axis=1, keepdims=True)) for x in (end - start, end))
        errors = np.abs(reached - end) / np.maximum(change, _ROUNDING * (size + _ROUNDING))
        errors = np.nan_to_num(errors.max(axis=0), nan=1e9, posinf=1e9)
        median, high = np.percentile(errors, [50, 99]).tolist()
        return Feasibility(median, high, float(np.mean(errors > TOLERANCE)))

    @property
    def holds(self) -> bool:
        return self.high <= TOLERANCE

    def __str__(self) -> str:
        return (
            f"reversed transitions miss the dynamics by {self.median:.2g} of a step (median) and "
            f"{self.high:.2g} (99th percentile, where the limit is {TOLERANCE})"
        )


def decide(choice: Tsda, measured: Feasibility | None) -> tuple[bool, str]:
    """Whether to use TSDA, and a line that tells the user why."""
    found = str(measured or "reversed transitions could not be measured")
    if choice == "off":
        return False, f"TSDA is off; {found}"
    if measured and measured.holds:
        return True, f"TSDA is on: {found}"
    if choice == "force":
        return True, f"TSDA is forced, though {found}"
    return False, f"TSDA is off, as {found}; --tsda force uses it anyway"
