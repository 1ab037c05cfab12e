"""A free flyer that takes a force and a torque in its body frame."""

from collections.abc import Callable, Sequence

from symtrack_ros.autopilots.link import Finding, Link, Sample


class WrenchLink(Link):
    """The body's axes are those of the odometry, so nothing is converted. It has no arming."""

    name = "wrench"

    def __init__(
        self, publish: Callable[[Sequence[float], float], None], heard: Callable[[], bool]
    ) -> None:
        self._publish, self._heard = publish, heard

    def poll(self, now: float) -> list[Sample]:
        self.connected = self._heard()
        return []

    def send(self, command: Sequence[float], now: float) -> None:
        self._publish(command, now)

    def arm(self, now: float, elapsed: float) -> None:
        self.armed = self.listening = True

    def disarm(self, now: float, elapsed: float) -> None:
        self.armed = self.listening = self.armed and elapsed < 0.2  # so that a zero surely arrives

    def kill(self, now: float) -> None:
        self.send([0.0] * 6, now)
        self.armed = self.listening = False

    def findings(self) -> list[Finding]:
        seen = "a subscriber listens" if self.connected else "nothing listens to the wrench"
        return [Finding("link", self.connected, seen, "Give the robot's wrench topic as the link")]
