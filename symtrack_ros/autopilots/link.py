"""What the supervisor needs of any autopilot."""

import abc
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from symtrack_ros.autopilots.wiring import LinkSettings, Topics
from symtrack_ros.control.metadata import PolicyInfo
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.rotors import Model
from symtrack_ros.vehicles.state import ATTITUDE, RATE, VELOCITY, with_world_velocity

Twist = Literal["body", "world", "none"]
GAIN_TOLERANCE = 1.5  # either way, which is how far training varies the rate loop


class Sample(NamedTuple):
    """One measurement in ENU and FLU, not yet checked. What the source lacks is None."""

    stamp: float  # s, on the source's own clock
    position: Vec3
    attitude: Quaternion
    velocity: Vec3 | None = None  # world frame
    rate: Vec3 | None = None
    resets: int = 0  # the source's count of the times that its estimate has stepped

    @staticmethod
    def of(stamp: float, columns: Sequence[float], twist: Twist, rates: bool) -> "Sample":
        """From a pose and a twist, whose linear part is in the frame that `twist` declares."""
        if twist == "body" and any(columns[ATTITUDE]):
            columns = with_world_velocity(columns)
        velocity = None if twist == "none" else Vec3(*columns[VELOCITY])
        rate = Vec3(*columns[RATE]) if rates and twist != "none" else None
        return Sample(stamp, Vec3(*columns[:3]), Quaternion(*columns[ATTITUDE]), velocity, rate)


class Finding(NamedTuple):
    name: str
    passed: bool
    seen: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.seen}" + ("" if self.passed else f". {self.remedy}")


class Link(abc.ABC):
    """Every `send` is also the keep-alive, so that one never outlives fresh commands."""

    name: str
    on_ros = False  # whether its address is a ROS name
    has_pilot = False  # whether anyone else can be flying it
    can_land = False  # whether the autopilot has a mode that lands without us
    supplies_odometry = False  # whether its estimate is flown on, and not a topic's
    last_words = ""  # the autopilot's latest complaint
    connected = False
    armed = False
    listening = False  # in the mode that obeys `send`
    reported_at = math.inf  # s, when the autopilot last told us those
    round_trip: float | None = None  # s
    own: Sample | None = None  # the autopilot's latest estimate, whose position may be NaN
    own_at = -math.inf  # s, when that arrived

    @classmethod
    @abc.abstractmethod
    def open(cls, settings: LinkSettings, vehicle: Vehicle, topics: Topics) -> "Link":
        """Return a link to the vehicle. Nothing is sent until it is polled."""

    @classmethod
    def default_source(cls, settings: LinkSettings) -> str:
        """Return the pose topic that is flown on unless another is given, if there is one."""
        return ""

    @classmethod
    def settings_problem(cls, settings: LinkSettings) -> str:
        """Return what the operator has left out that this link needs, or ""."""
        return ""

    @classmethod
    def require_carried(cls, info: PolicyInfo) -> None:
        """Refuse a policy whose commands this link cannot carry."""
        if not isinstance(info.vehicle, Multirotor):
            raise SymtrackError(
                f"the {cls.name} link is for multirotors, and not a {info.vehicle.kind}"
            )
        if info.action != "rates":
            raise SymtrackError(
                f"the {cls.name} link carries thrust and body rates, and this policy commands each "
                "rotor: train one with --action rates, as the shipped crazyflie-rates was"
            )

    @abc.abstractmethod
    def poll(self, now: float) -> list[Sample]:
        """Do the housekeeping, and return the autopilot's new estimates."""

    @abc.abstractmethod
    def send(self, command: Sequence[float], now: float) -> None:
        """Thrust (N) and FLU body rates (rad/s); or a free flyer's force and torque."""

    @abc.abstractmethod
    def arm(self, now: float, elapsed: float) -> None:
        """Called at each step, `elapsed` seconds after an operator asked, until it has worked."""

    @abc.abstractmethod
    def disarm(self, now: float, elapsed: float) -> None:
        """Likewise, on the ground. It never overrules an autopilot that believes itself aloft."""

    @abc.abstractmethod
    def kill(self, now: float) -> None:
        """Stop the motors, wherever the vehicle is."""

    @abc.abstractmethod
    def findings(self) -> list[Finding]:
        """On the autopilot's settings."""

    def ready(self, now: float) -> bool:
        """Whether `arm` has worked, so that thrust would turn the rotors."""
        return self.armed and self.listening

    def parked(self) -> bool:
        """Whether it is in some other mode that `disarm` asks for."""
        return False

    def estimator_fault(self, now: float) -> str:
        """Return why the autopilot's own position cannot be trusted, or "" if it can."""
        return ""

    def hand_over(self, command: Sequence[float], now: float, elapsed: float) -> None:
        """Leave the attitude to the autopilot. It is called at each step, first with no `elapsed`.

        One that `can_land` is asked to. Until then, or in any other, the `command` holds.
        """
        raise SymtrackError(f"a {self.name} link has no autopilot to hand over to")


def thrust_of(signal: float, curve: float) -> float:
    """A rotor's share of its full thrust. `curve` is the part that goes with the signal squared."""
    return signal * (curve * signal + 1.0 - curve)


def signal_for(thrust: float, curve: float) -> float:
    thrust = min(max(thrust, 0.0), 1.0)
    root = 1.0 - curve + ((1.0 - curve) ** 2 + 4.0 * curve * thrust) ** 0.5
    return float(2.0 * thrust / root) if thrust else 0.0


def mixing(vehicle: Multirotor) -> np.ndarray:
    """(roll, pitch and yaw; rotors): the thrusts (N) that give 1 rad/s²."""
    return (np.linalg.pinv(vehicle.allocation())[:, 1:] * np.diag(vehicle.inertia)).T


def wanted_gains(vehicle: Multirotor, per_unit: Sequence[float]) -> list[float]:
    """The autopilot's three gains that give the policy's rate loop, from 1/s per unit of each."""
    return [gain / unit for gain, unit in zip(Model.of(vehicle).rate_gain, per_unit, strict=True)]


def rate_loop_finding(
    vehicle: Multirotor, gains: dict[str, float], per_unit: Sequence[float]
) -> Finding:
    actual = [gain * unit for gain, unit in zip(gains.values(), per_unit, strict=True)]
    wanted = wanted_gains(vehicle, per_unit)
    ratios = np.divide(list(gains.values()), wanted)
    listed = ", ".join(f"{gain:.3g}" for gain in actual)
    settings = ", ".join(f"{name} to {gain:.3g}" for name, gain in zip(gains, wanted, strict=True))
    return Finding(
        "rate loop",
        bool(((ratios <= GAIN_TOLERANCE) & (ratios >= 1 / GAIN_TOLERANCE)).all()),
        f"about {listed} /s, which is {', '.join(f'{r:.2g}' for r in ratios)} times the policy's",
        f"Put `rate_gain: [{listed}]` in the vehicle file and train again; or set {settings}",
    )
