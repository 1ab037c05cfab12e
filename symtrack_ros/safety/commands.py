"""The one way out to the link: the supervisor's commands, and the policy's once they are judged."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from symtrack_ros.autopilots.link import Link
from symtrack_ros.control.metadata import PolicyInfo
from symtrack_ros.safety.arbiter import Arbiter
from symtrack_ros.safety.fallback import Fallback

_ANSWER_TIME = 0.7  # of a period, that the policy has
_SAME_STAMP = 1e-4  # s


class _Question(NamedTuple):
    stamp: float  # s, of the step
    deadline: float  # s
    geometric: Sequence[float]  # what is sent if the policy does no better


class Commands:
    def __init__(self, link: Link, info: PolicyInfo, fallback: Fallback) -> None:
        self.arbiter = Arbiter(info)
        self.latest: Sequence[float] = [0.0] * len(info.channels)
        self.on_send: Callable[[float, Sequence[float]], object] = lambda stamp, command: None
        self._link, self._fallback, self._period = link, fallback, info.vehicle.period
        self._question: _Question | None = None

    def send(self, command: Sequence[float], stamp: float, now: float) -> None:
        self.latest = command
        self._fallback.sent(command)
        self._link.send(command, now)
        self.on_send(stamp, command)

    def send_thrust(self, thrust: float, stamp: float, now: float) -> None:
        self.send([thrust, *[0.0] * (len(self.latest) - 1)], stamp, now)

    def ask_policy(self, geometric: Sequence[float], stamp: float, now: float) -> None:
        """Wait for the policy's command for this step, unless the policy is out."""
        if self.arbiter.failure:
            self.send(geometric, stamp, now)
        else:
            self._question = _Question(stamp, now + _ANSWER_TIME * self._period, geometric)

    def answer(self, stamp: float, command: Sequence[float], now: float) -> None:
        if self._question and abs(stamp - self._question.stamp) < _SAME_STAMP:
            self._settle(self._question, command, now)

    def expire(self, now: float, next_step: bool) -> None:
        """Go on without the policy if its time is up, or if the next step has come."""
        if self._question and (next_step or now >= self._question.deadline):
            self._settle(self._question, None, now)

    def withdraw_question(self) -> None:
        self._question = None

    def _settle(self, question: _Question, answer: Sequence[float] | None, now: float) -> None:
        self._question = None
        self.send(self.arbiter.choose(question.geometric, answer), question.stamp, now)
