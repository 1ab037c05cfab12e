"""What a policy file says about itself, in each format, and the control loop that this names."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, get_args

import pydantic

from symtrack_ros.control import lifted
from symtrack_ros.control.estimator import EstimatorGains
from symtrack_ros.control.geometric import GeometricGains
from symtrack_ros.control.observation import FEATURE_NAMES
from symtrack_ros.control.rotor_loop import RotorLoop
from symtrack_ros.control.step import Loop, step
from symtrack_ros.files import Schema
from symtrack_ros.geometry import Scalars
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.symmetry.catalog import find_reduction
from symtrack_ros.symmetry.rigid import SE2_R
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.actions import ActionName, command_channels
from symtrack_ros.vehicles.state import Reference, State

LawName = Literal["network", "geometric"]
Network = Callable[[Sequence[float]], Scalars]  # features to effort

MOST_LOST = 0.05  # of the unseen flights on which training scores each law
WORST_FALLBACK_ERROR = 0.1  # m; a take-off or a landing needs better, and 5 mm is usual


def shortfall(lost_share: float, median_error: float, limit: float, limit_name: str) -> str:
    """Return what is wrong with a law's score, as the rest of a sentence about it, if anything."""
    if lost_share > MOST_LOST:
        return f"lost {lost_share:.0%} of its flights"
    if median_error > limit:
        return f"had a median error of {median_error:.3g} m, over {limit_name} ({limit:g} m)"
    return ""


class ReplayCheck(Schema):
    """Inputs to a few control steps, and what came out when the file was written."""

    inputs: Annotated[list[tuple[State, Reference]], pydantic.Field(min_length=1, max_length=100)]
    outputs: list[float]


class PolicyInfo(Schema):
    """The keys of every format. docs/architecture.md describes each."""

    format_version: int
    written_by: str
    vehicle: pydantic.SerializeAsAny[Vehicle]
    action: str
    channels: list[str]
    reduction: str
    features: list[str]
    training: dict[str, Any]
    evaluation: dict[str, dict[str, float | None]]
    check: ReplayCheck

    @abc.abstractmethod
    def loop(self, law: LawName) -> Loop: ...

    def inconsistency(self) -> str:
        """Which names are not those that the loop uses, if any."""
        if self.channels != command_channels(self.vehicle, self.action):
            return "its channels are not those of its vehicle"
        return ""

    def fallback_problem(self) -> str:
        """Return why the geometric controller is unfit to fly a real vehicle, if it is.

        The answer comes from its score in training. A policy that was exported from torch or
        written by a study has no such score, and so nothing against it.
        """
        score = self.evaluation.get("geometric")
        if not score:
            return ""
        median = score.get("position_median_m")  # null if most flights were lost
        problem = shortfall(
            score.get("lost_share") or 0.0,
            math.inf if median is None else median,
            WORST_FALLBACK_ERROR,
            "the limit",
        )
        if not problem:
            return ""
        return (
            "the policy's geometric controller, which flies every take-off and landing, "
            f"{problem} in training: train the policy again"
        )

    def replay(self, network: Network) -> list[float]:
        """Every effort and command that the two laws give for the check's inputs.

        Whole steps are replayed, so damage to a gain or to the vehicle shows, as does damage to a
        weight, and so would a release or a plug-in whose control loop no longer suited the file.
        """

        def learned(seen: Any, context: Any) -> Scalars:
            return network(flatten(seen))

        outputs = []
        for law in get_args(LawName):
            loop = self.loop(law)
            control = learned if law == "network" else loop.geometric
            memory = loop.begin(*self.check.inputs[0])
            for state, reference in self.check.inputs:
                memory, effort, command = step(loop, control, memory, state, reference)
                outputs += [effort, command]
        return flatten(outputs)


class GeometricTuning(Schema):
    """The geometric controller, tuned in the same run."""

    estimator: EstimatorGains
    gains: GeometricGains


class RotorInfo(PolicyInfo):
    """A policy of the multirotor recipe."""

    format_version: Literal[1]
    vehicle: Multirotor
    action: ActionName
    limits: dict[str, float]
    symmetry_order: int
    estimator: EstimatorGains
    geometric: GeometricTuning

    def loop(self, law: LawName) -> Loop:
        estimator = self.estimator if law == "network" else self.geometric.estimator
        return RotorLoop.of(self.vehicle, self.action, estimator, self.geometric.gains)

    def inconsistency(self) -> str:
        if self.features != FEATURE_NAMES or self.reduction != SE2_R.group:
            return "its features are not those of its format"
        return super().inconsistency()


class LiftedInfo(PolicyInfo):
    """A policy on a quotient of the tracking MDP, for any vehicle."""

    format_version: Literal[2]
    group: str
    tuning: lifted.Tuning

    def loop(self, law: LawName) -> Loop:
        reduction = find_reduction(self.vehicle, self.reduction)
        return lifted.LiftedLoop(self.vehicle, reduction, self.tuning)

    def inconsistency(self) -> str:
        reduction = find_reduction(self.vehicle, self.reduction)
        if self.features != lifted.feature_names(self.vehicle, reduction):
            return "its features are not those of its reduction"
        if self.action != self.vehicle.action:
            return "its action is not that of its vehicle"
        return super().inconsistency()


FORMATS: dict[int, type[PolicyInfo]] = {1: RotorInfo, 2: LiftedInfo}
