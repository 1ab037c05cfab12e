"""What the supervisor knows at one control step."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from symtrack_ros.geometry import Vec3
from symtrack_ros.safety.phases import Phase
from symtrack_ros.vehicles.state import State

BLIND = 0.15  # s without odometry, after which a prediction is good for no more than levelling


class Situation(NamedTuple):
    time: float  # s, of the step
    phase: Phase
    elapsed: float  # s in that phase
    state: State  # as measured and brought up to date; between samples, a prediction
    age: float  # s since the latest usable sample was measured
    jump: Vec3 | None  # m, by which the odometry has jumped since the last step
    goal: State | None  # the reference, if it is in the air and has one
    command: Sequence[float]  # the latest that was sent
    lift: float  # that command's vertical thrust, as a share of what holds the vehicle up
    climbed: float  # m above where it took off, which says nothing of the ground anywhere else
    low_gains: bool  # it is landing on gains that hold no position
    faulted: bool  # this flight has had a fault already

    @property
    def blind(self) -> bool:
        return self.age > BLIND

    @property
    def error(self) -> float:
        """The distance (m) from the reference, or 0 while it is not trying to stay there."""
        if self.blind or self.low_gains or not self.goal:
            return 0.0
        return math.dist(self.state.position, self.goal.position)
