"""Flies a policy: the control loop with a clock, and with guards on everything that comes in."""

import math
from collections.abc import Sequence
from typing import Any, cast, get_args

from symtrack_ros.control import step
from symtrack_ros.control.metadata import LawName
from symtrack_ros.control.policy import Policy
from symtrack_ros.control.twist import TwistFilter
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Scalar, Scalars, Vec3
from symtrack_ros.geometry.layout import flatten, leaf_names, unflatten
from symtrack_ros.geometry.scalar import select
from symtrack_ros.geometry.straight_line import straight_line
from symtrack_ros.vehicles.state import LARGEST, REST, STATE, Reference, State, is_usable

LONGEST_GAP = 0.25  # s without a step, after which the estimator starts afresh
# A measurement this far from the prediction is a reset upstream, not a force to be estimated.
JUMP_DISTANCE, JUMP_ANGLE = 0.05, 0.3  # m, rad


class Tracker:
    """Every command that it returns is finite and in range, whatever it is given.

    It steps at the policy's rate. Called more often it repeats its command; called less often
    it predicts across the gap. An unusable measurement is replaced by the prediction, and an
    unusable reference by a hover at the last good one. A velocity or a body rate that is zero, is
    not finite or contradicts the poses is derived from the poses, and a bias in one is removed.
    Turn `repair_twist` off for states that are partly its own predictions, as a supervisor's are:
    it would take their corrections for a bias, and feed that back.

    A `yaw_gain` (1/s) replaces a rate policy's yaw by the gentle law of `step.act`.
    """

    def __init__(
        self, policy: Policy, law: str = "network", yaw_gain: float = 0.0, repair_twist: bool = True
    ) -> None:
        if law not in get_args(LawName):
            raise SymtrackError(f"the law is one of {', '.join(get_args(LawName))}, not '{law}'")
        self._vehicle = vehicle = policy.info.vehicle
        loop = policy.info.loop(cast(LawName, law))
        self.period, self._repairs_twist = vehicle.period, repair_twist
        self.rejected_inputs = 0
        self.fallback_steps = 0  # at which the network's output was unusable
        self._network = policy.network if law == "network" else None

        def begin(state: State, reference: Reference) -> Any:
            return (loop.begin(state.coasted(0.0), reference),)

        def coast(memory: Any, reference: Reference, lead: Scalars) -> Any:
            return step.sense(loop, memory, None, _ahead(reference, lead[0]))

        def sense(memory: Any, state: State, reference: Reference, lead: Scalars) -> Any:
            state, known = vehicle.confine(state.coasted(lead[0])), flatten(memory)
            known[STATE] = _after_jump(step.estimated_state(memory), state).columns()
            return step.sense(loop, unflatten(memory, known), state, _ahead(reference, lead[0]))

        def send(memory: Any, command: Scalars) -> Any:
            return loop.advance(memory, command), command

        def act(memory: Any, context: Any, effort: Scalars, reference: Reference) -> Any:
            gain = yaw_gain if policy.info.action == "rates" else 0.0
            return step.act(loop, memory, context, effort, reference.state, gain)

        self._hover = Reference(REST, vehicle.rest_action())
        (memory,) = begin(REST, self._hover)
        names = enumerate(leaf_names(memory))
        self._spin_indices = [index for index, name in names if ".angular_acceleration." in name]
        _, seen, context = sense(memory, REST, self._hover, [0.0])
        effort = loop.geometric(seen, context)
        self._hover_command = loop.lift(context, effort)
        self._begin = straight_line(begin, REST, self._hover)
        self._coast = straight_line(coast, memory, self._hover, [0.0])
        self._sense = straight_line(sense, memory, REST, self._hover, [0.0])
        self._geometric = straight_line(lambda *given: (loop.geometric(*given),), seen, context)
        self._send = straight_line(send, memory, self._hover_command)
        self._act = straight_line(act, memory, context, effort, self._hover)
        self.reset()

    def reset(self) -> None:
        """Forget the flight so far."""
        self._memory: list[float] = []  # flattened; it begins with the predicted state
        self._before = self._memory  # as it was before the latest command
        self._command = self._hover_command
        self._reference: Sequence[float] = ()
        self._stepped_at = self._called_at = -math.inf
        self._twist = TwistFilter()

    def step(self, time: float, state: State, reference: Reference) -> list[float]:
        """The command for a state and a reference that both hold at `time` (s)."""
        if len(reference.action) != len(self._hover.action):
            raise SymtrackError(
                f"the reference needs an action of {len(self._hover.action)} entries"
            )
        return self.step_flat(
            time, state.columns(), (*reference.state.columns(), *reference.action)
        )

    def step_flat(
        self, time: float, state: Sequence[float], reference: Sequence[float] | None
    ) -> list[float]:
        """`step` on plain floats: `STATE_COLUMNS`, followed in `reference` by its action.

        With no reference, it hovers at the last one.
        """
        elapsed = time - self._stepped_at
        if -self.period < elapsed < LONGEST_GAP:
            # Step on the sample that is nearest to each tick.
            reach = 0.5 * min(max(time - self._called_at, 0.0), self.period)
            steps = int((elapsed + reach) / self.period + 1e-6)
            lead = steps * self.period - elapsed
        else:
            self.reset()
            steps, lead = 1, 0.0
        self._called_at = time
        if steps > 0:
            self._stepped_at = time + 0.9 * lead  # the ticks drift towards the samples' phase
            try:
                state = self._twist.repaired(time, state) if self._repairs_twist else state
                self._advance(steps, lead, state, reference)
                usable = math.isfinite(sum(self._command) + sum(self._memory))
            except (ArithmeticError, ValueError):
                usable = False
            if not usable:
                self.rejected_inputs += 1
                self.reset()
        return list(self._command)

    def sent_instead(self, command: Sequence[float]) -> None:
        """The vehicle was sent this in place of the latest step's command."""
        if self._before:
            self._memory, self._command = self._send(self._before, command)

    def prediction(self, time: float) -> State | None:
        """The state that it expects at about the next step's time, once it has begun."""
        if not self._memory:
            return None
        return State.from_columns(self._memory[STATE]).coasted(
            time - self._stepped_at - self.period
        )

    def expected_changes(self) -> tuple[Vec3, Vec3]:
        """Of the velocity and the rate, from the latest step to the next, once it has begun."""
        before, after = (State.from_columns(each[STATE]) for each in (self._before, self._memory))
        return after.velocity - before.velocity, after.rate - before.rate

    def unexplained_spin(self) -> Vec3:
        """A multirotor's angular acceleration (rad/s²) beyond its model's, once it has begun."""
        return Vec3(*(self._memory[index] for index in self._spin_indices))

    def _advance(
        self, steps: int, lead: float, state: Sequence[float], reference: Sequence[float] | None
    ) -> None:
        memory = self._memory
        for _ in range(steps - 1):
            memory, _ = self._send(memory, self._command)
        measured = is_usable(state)
        if not measured:
            if not memory:
                raise ValueError("no state to start from")
            self.rejected_inputs += 1
            state = memory[: len(state)]
        if reference is None or not is_usable(reference):
            self.rejected_inputs += reference is not None
            reference = self._hover_at(self._reference or state)
        self._reference = reference
        if not memory:
            (memory,) = self._begin(state, reference)
        if measured:
            memory, seen, context = self._sense(memory, state, reference, (lead,))
        else:
            memory, seen, context = self._coast(memory, reference, (lead,))
        effort = self._network(seen) if self._network and math.hypot(*seen) < LARGEST else None
        if effort is None or not math.isfinite(sum(effort)):
            self.fallback_steps += self._network is not None
            (effort,) = self._geometric(seen, context)
        self._before = memory
        self._memory, self._command = self._act(memory, context, effort, reference)

    def _hover_at(self, columns: Sequence[float]) -> list[float]:
        position, attitude, _, _ = unflatten(REST, columns)
        if self._vehicle.gravity:
            attitude = attitude._replace(x=0.0, y=0.0)
        held = REST._replace(position=position, attitude=attitude.normalized())
        return flatten((held, self._hover.action))


def _ahead(reference: Reference, seconds: Scalar) -> Reference:
    return reference._replace(state=reference.state.coasted(seconds))


def _after_jump(predicted: State, measured: State) -> State:
    gap, cosine = (
        measured.position - predicted.position,
        (predicted.attitude.inverse() * measured.attitude).w,
    )
    surprise = gap.dot(gap) / JUMP_DISTANCE**2 + (1.0 - cosine * cosine) * (2 / JUMP_ANGLE) ** 2
    pairs = zip(measured.columns(), predicted.columns(), strict=True)
    return State.from_columns([select(surprise > 1.0, new, old) for new, old in pairs])
