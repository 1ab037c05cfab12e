"""An environment that runs in Python, as our learners see it. This module does not import JAX."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from symtrack_ros.geometry import Array
from symtrack_ros.symmetry.reversal import Reversal


class StepResult(NamedTuple):
    reward: float
    terminated: bool
    truncated: bool
    reversed_reward: float | None = None  # of the same step backwards; None leaves that out

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated


class World(Protocol):
    """One environment. Its actions are within ±1."""

    actions: int
    reversal: Reversal | None  # acts on `state`, and on actions
    turn_back: Callable[[], None] | None  # puts the simulator itself in the conjugate state

    def reset(self, seed: int) -> None: ...

    def step(self, action: Array, reverse: bool = False) -> StepResult: ...

    def state(self) -> Array: ...

    def observe(self) -> Array:
        """The state as a float32 vector, or an image of bytes (height, width, colours)."""

    def close(self) -> None: ...
