"""What a link is opened with: the operator's settings, and the ROS topics that a node provides."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from pydantic import Field

from symtrack_ros.files import Schema

Backend = Literal["cpp", "cflib"]


class LinkSettings(Schema):
    link: str = Field(
        "",
        description="udpin:HOST:PORT, udpout:HOST:PORT or /dev/DEVICE,BAUD; "
        "a Crazyflie's name; or a wrench topic",
    )
    system_id: int = Field(1, ge=1, le=254, description="the vehicle's, in MAVLink")
    thrust_curve: float = Field(
        0.0,
        ge=0,
        le=1,
        description="the share of thrust that goes with the signal squared; 0 is the autopilot's",
    )
    crazyswarm: Literal["", Backend] = Field("", description="Crazyswarm2's backend: cpp or cflib")
    full_thrust: float = Field(
        0.12, gt=0, description="N per rotor, the Crazyflie firmware's THRUST_MAX"
    )


class Server(Protocol):
    """One Crazyflie's part of Crazyswarm2's server."""

    def backend(self) -> Backend | None:
        """Which server it looks like; None if there is none."""

    def parameters(self) -> dict[str, float]:
        """The firmware's parameters that the link checks, where it has values for them."""

    def set_parameters(self, values: dict[str, float]) -> bool:
        """Whether this same request has been granted. It is repeated until then."""

    def publish(self, x: float, y: float, z: float, turn: float) -> None:
        """A Twist's linear part, and its angular z."""

    def emergency(self) -> None: ...


class WrenchTopic(NamedTuple):
    publish: Callable[[Sequence[float], float], None]  # a force and a torque, and the time
    is_heard: Callable[[], bool]


class Topics(Protocol):
    """A link knows no ROS, so its node makes these for it."""

    def crazyswarm(self, robot: str) -> Server: ...

    def wrench(self, topic: str) -> WrenchTopic: ...
