"""Answers odometry with commands, along a reference that arrives in pieces."""

from collections.abc import Sequence

from symtrack_ros.control.stamps import StampFilter
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.planning.schedule import ReferenceBuffer
from symtrack_ros.vehicles.state import is_usable, with_world_velocity

HISTORY = 1.0  # s of past reference that is kept; a clock that goes back further was reset


class Follower:
    """It is silent until it has a reference. In `lockstep` it waits for one that is late."""

    def __init__(self, tracker: Tracker, lockstep: bool) -> None:
        self._tracker, self._lockstep = tracker, lockstep
        self.schedule, self._stamps = ReferenceBuffer(), StampFilter()
        self.holding = False  # the reference has run out
        self.commands = self.rejected = 0
        self.start_afresh()

    def start_afresh(self) -> None:
        """It keeps its reference, and is silent again until that covers the odometry."""
        self.started = False
        self._tracker.reset()

    def accepts(self, stamp: float, columns: Sequence[float]) -> bool:
        """Whether odometry is fit for `command`. Its velocity is in the body frame."""
        before = self._stamps.latest
        if not (is_usable(columns) and (self._lockstep or self._stamps.accept(stamp))):
            self.rejected += 1
            return False
        if stamp < before - HISTORY:
            self.schedule = ReferenceBuffer()
        self.schedule.forget_before(stamp - HISTORY)
        return True

    def command(
        self, stamp: float, columns: Sequence[float], same_frame: bool
    ) -> list[float] | None:
        """The reference counts only if it is in the odometry's frame."""
        reference = self.schedule.at(stamp) if same_frame else None
        if reference is None and (self._lockstep or not self.started):
            return None
        self.started, self.holding = True, reference is None
        self.commands += 1
        return self._tracker.step_flat(stamp, with_world_velocity(columns), reference)
