"""A problem to learn, whether it is compiled or runs in Python, and one run on it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from symtrack_ros.learning.offpolicy.loop import Schedule
from symtrack_ros.learning.offpolicy.sac import SacSettings
from symtrack_ros.learning.offpolicy.sight import PixelSettings
from symtrack_ros.symmetry.reversal import Feasibility


class Recipe(NamedTuple):
    schedule: Schedule
    sac: SacSettings = SacSettings()
    pixels: PixelSettings = PixelSettings()  # used only if observations are images


class OffPolicyRun(Protocol):
    #: A tree of arrays, from which the run can go on
    snapshot: Any

    @property
    def step(self) -> int:
        """Transitions so far."""

    def advance(self) -> None:
        """Learn from one more block of transitions."""

    def evaluate(self) -> float:
        """The mean return without exploration, over episodes that are the same every time."""

    def policy_file(self, training: dict[str, Any]) -> bytes:
        """Empty, unless the problem is a vehicle's."""

    def close(self) -> None:
        """Free its environments, from the thread that ran it."""


class Problem(Protocol):
    def feasibility(self) -> Feasibility | None:
        """On transitions under random actions; None if the problem cannot be run backwards."""

    def run(self, recipe: Recipe, tsda: bool, seed: int) -> OffPolicyRun: ...


class Benchmark(NamedTuple):
    name: str
    problem: Callable[[], Problem]  # it can be pickled, for a worker
    recipe: Recipe
    solved: float | None  # the return at which the task is solved
    details: dict[str, Any]  # whatever else tells it from another of that name
