"""A free flyer that takes a force and a torque in its body frame."""

from collections.abc import Sequence

from symtrack_ros.autopilots.link import Finding, Link, Sample
from symtrack_ros.autopilots.wiring import LinkSettings, Topics, WrenchTopic
from symtrack_ros.control.metadata import PolicyInfo
from symtrack_ros.errors import SymtrackError
from symtrack_ros.vehicles import Vehicle


class WrenchLink(Link):
    """The body's axes are those of the odometry, so nothing is converted. It has no arming."""

    name, on_ros = "wrench", True

    def __init__(self, topic: WrenchTopic) -> None:
        self._publish, self._heard = topic

    @classmethod
    def open(cls, settings: LinkSettings, vehicle: Vehicle, topics: Topics) -> Link:
        return cls(topics.wrench(settings.link))

    @classmethod
    def require_carried(cls, info: PolicyInfo) -> None:
        if (kind := info.vehicle.kind) != "free_flyer":
            raise SymtrackError(f"the wrench link is for free flyers, and not a {kind}")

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
