"""A Crazyflie, through Crazyswarm2's cmd_vel_legacy."""

import math
from collections.abc import Sequence

import numpy as np

from symtrack_ros.autopilots.link import (
    Finding,
    Link,
    Sample,
    mixing,
    rate_loop_finding,
    wanted_gains,
)
from symtrack_ros.autopilots.wiring import Backend, LinkSettings, Server, Topics
from symtrack_ros.vehicles import Multirotor, Vehicle

FULL_THRUSTS = 0.12, 0.18, 0.2  # N per rotor, in the firmware's builds
_FULL, _MOST = 65535, 60000  # of the thrust's range; the most that the firmware takes
_STILL_FLYING = 2.5  # s; silence within 2 s of the last thrust locks it until it is rebooted
_REMINDER = 1.2  # s between commands that let it level itself, from 0.5 s, and never stop, at 2 s
_MODES = {  # the PID controller, and rates on every axis
    "stabilizer.controller": 1,
    **{f"flightmode.stabMode{axis}": 0 for axis in ("Roll", "Pitch", "Yaw")},
}
# A yaw rate moves a heading target, so it is the heading's loop that sets the response.
_GAINS = "pid_rate.roll_kp", "pid_rate.pitch_kp", "pid_attitude.yaw_kp"
_HEADING_LOOP = 0.75  # 1/s per unit of that gain, with the stock derivative term
_OTHER_TERMS = {"ki": 2.0, "kd": 0.01}  # over kp, as in the stock gains
NAMES = (*_MODES, *_GAINS, *(name.replace("kp", t) for name in _GAINS[:2] for t in _OTHER_TERMS))


class Crazyflie(Link):
    name, on_ros = "Crazyflie", True

    def __init__(
        self, server: Server, vehicle: Multirotor, backend: Backend, full_thrust: float
    ) -> None:
        """`full_thrust` is the firmware's THRUST_MAX, in N per rotor."""
        self._server, self._vehicle, self._backend = server, vehicle, backend
        self._per_count, self._confirmed = full_thrust / _FULL, False
        self._reminded_at = -math.inf
        counts = np.abs(mixing(vehicle)[:2]).max(axis=1) / self._per_count  # for 1 rad/s²
        self._per_unit = [*(0.5 * math.degrees(1.0) / counts).tolist(), _HEADING_LOOP]

    @classmethod
    def open(cls, settings: LinkSettings, vehicle: Vehicle, topics: Topics) -> Link:
        assert isinstance(vehicle, Multirotor)
        server = topics.crazyswarm(settings.link)
        return cls(server, vehicle, settings.crazyswarm or "cpp", settings.full_thrust)

    @classmethod
    def default_source(cls, settings: LinkSettings) -> str:
        return f"{settings.link}/pose"

    @classmethod
    def settings_problem(cls, settings: LinkSettings) -> str:
        if settings.crazyswarm:
            return ""
        return "declare crazyswarm as cpp or cflib: their pitch has opposite signs"

    def settings(self) -> dict[str, float]:
        """The firmware's parameters for this vehicle's policies."""
        gains = dict(zip(_GAINS, wanted_gains(self._vehicle, self._per_unit), strict=True))
        for name in _GAINS[:2]:
            gains |= {name.replace("kp", t): k * gains[name] for t, k in _OTHER_TERMS.items()}
        return _MODES | {name: float(f"{gain:.3g}") for name, gain in gains.items()}

    def configure(self) -> bool:
        return self._server.set_parameters(self.settings())

    def poll(self, now: float) -> list[Sample]:
        self.connected = self._server.backend() is not None
        return []

    def send(self, command: Sequence[float], now: float) -> None:
        """Both servers negate the pitch and pass the yaw on. Only cflib negates the pitch again."""
        roll, pitch, yaw = map(math.degrees, command[1:])
        counts = min(max(command[0] / len(self._vehicle.rotors) / self._per_count, 0.0), _MOST)
        self._server.publish(pitch if self._backend == "cpp" else -pitch, roll, float(counts), -yaw)

    def arm(self, now: float, elapsed: float) -> None:
        """The zeros sent meanwhile unlock the thrust.

        The server's values may be older than the firmware's, so those checked are sent again.
        """
        self._confirmed = self._confirmed and elapsed > 0.1
        if elapsed > 0.1 and not self._confirmed:
            self._confirmed = self._server.set_parameters(self._server.parameters())
        self.armed = self.listening = self._confirmed and elapsed > 0.8

    def disarm(self, now: float, elapsed: float) -> None:
        self.armed = self.listening = self.armed and elapsed < _STILL_FLYING

    def kill(self, now: float) -> None:
        self.send([0.0] * 4, now)
        self._server.emergency()
        self.armed = self.listening = False

    def hand_over(self, command: Sequence[float], now: float, elapsed: float) -> None:
        """Its watchdog levels it and keeps the thrust, for as long as commands are rare."""
        if not elapsed or now >= self._reminded_at + _REMINDER:
            self.send(command, now)
            self._reminded_at = now

    def findings(self) -> list[Finding]:
        if not (backend := self._server.backend()):
            remedy = "Start Crazyswarm2, and give the robot's name as the link, such as /cf231"
            return [Finding("link", False, "nothing listens to cmd_vel_legacy", remedy)]
        values, remedy = self._server.parameters(), "Run `symtrack preflight` with --configure"
        findings = [
            Finding(
                "backend",
                backend == self._backend,
                f"declared {self._backend}, and the server looks like {backend}",
                "Their pitch has opposite signs: declare the one that Crazyswarm2 runs",
            )
        ]
        hover = float(self._vehicle.hover_thrusts().max()) / (_MOST * self._per_count)
        heavy = "Check the mass in the vehicle file, and full_thrust"
        findings.append(Finding("thrust", hover < 0.85, f"a hover takes {hover:.0%} of it", heavy))
        if missing := [name for name in NAMES if name not in values]:
            return [*findings, Finding("parameters", False, f"no value for {missing[0]}", remedy)]
        for name, wanted in _MODES.items():
            cause = f"It must be {wanted}, or the commands are not taken for rates. {remedy}"
            findings.append(Finding(name, values[name] == wanted, f"{values[name]:g}", cause))
        loop = rate_loop_finding(self._vehicle, {n: values[n] for n in _GAINS}, self._per_unit)
        winding = any(values[n.replace("kp", "ki")] > 3.0 * values[n] for n in _GAINS[:2])
        integral = Finding(
            "rate integral", not winding, "too strong" if winding else "in proportion", remedy
        )
        return [*findings, loop._replace(remedy=remedy), integral]
