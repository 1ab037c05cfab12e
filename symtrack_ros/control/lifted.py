"""The control loop for any vehicle and reduction: a policy on the quotient MDP, lifted.

    memory ─ correct ─ observe: p ─▶ a control law ─▶ lift: h⁻¹ ─ advance ─▶ memory

On a vehicle that is exactly its file, the observer passes measurements through and this is
equation 9 of the tracking paper. These functions are part of policy format 2.
"""

from typing import NamedTuple

import numpy as np

from symtrack_ros.control.kalman import Chain
from symtrack_ros.files import Positive, Schema
from symtrack_ros.geometry import ZERO, Mat3, Scalar, Scalars
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.geometry.scalar import clip, difference, dot, select, total
from symtrack_ros.symmetry import rigid
from symtrack_ros.symmetry.reduction import Features, Reduction
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.base import Accelerations, Pending
from symtrack_ros.vehicles.state import REST, Reference, State

LARGEST_INPUT = 10.0  # in units of `input_scale`
OVERSPEED = 1.25  # times the limit, or the reference's own speed if that is more


class Governor(NamedTuple):
    """Keeps a correction from going much faster than a plan may."""

    speed: float  # m/s
    rate: float  # rad/s
    gain: float  # 1/s: the acceleration that is allowed, per unit that is left below the bound


class Tuning(Schema):
    """The loop's numbers. They follow from the vehicle and the task, and are not trained."""

    input_center: list[float]
    input_scale: list[Positive]
    output_center: list[float]  # the reduced action for an effort of zero
    output_matrix: list[list[float]]  # and its change for each unit of effort
    reach: Positive  # m; a farther reference is seen at this distance
    governor: Governor | None
    observer: tuple[Chain, Chain]  # for translation, and for rotation
    trim: list[list[float]]  # (inputs, 6): the action that cancels a disturbance
    regulator: list[list[float]]  # the geometric law's gains on `regulator_errors`
    regulator_bounds: list[Positive]  # on the four vectors of `Reduced.errors`


class LiftedMemory(NamedTuple):
    state: State
    disturbance: Accelerations
    pending: Pending  # as the nominal actuators would have it
    covariances: tuple[Mat3, ...]  # for each chain of the observer; none if it is never corrected


class Context(NamedTuple):
    """The problem as a law sees it: without the disturbance, which `trim` cancels."""

    state: State
    pending: Pending
    reference: Reference
    trim: Scalars


def reduced_state(
    reduction: Reduction, state: State, pending: Pending, reference: Reference
) -> Features:
    """p(s), and h of the actuators' state, which keeps the problem Markov despite delay and lag."""
    return dict(reduction.reduce(state, reference)) | {
        f"pending_{age}": reduction.reduce_action(state, reference, action)
        for age, action in enumerate(pending)
    }


def feature_names(vehicle: Vehicle, reduction: Reduction) -> list[str]:
    action = vehicle.rest_action()
    pending = vehicle.settled(action, vehicle.period)
    features = reduced_state(reduction, REST, pending, Reference(REST, action))
    return [f"{name}[{i}]" for name, parts in features.items() for i in range(len(parts))]


def regulator_errors(
    state: State, pending: Pending, reference: Reference, bounds: Scalars
) -> Scalars:
    """Pose and twist errors on SE(3), then what the actuators lack of the reference action."""
    errors = rigid.reduce(state, reference)[0].errors().values()
    lacking = [difference(reference.action, action) for action in pending]
    return flatten(([e.bounded(bound) for e, bound in zip(errors, bounds, strict=True)], lacking))


class LiftedLoop:
    def __init__(self, vehicle: Vehicle, reduction: Reduction, tuning: Tuning) -> None:
        self.vehicle, self.reduction, self.tuning = vehicle, reduction, tuning

    def begin(self, state: State, reference: Reference) -> LiftedMemory:
        """Take over a vehicle whose actuators are assumed to give the reference action."""
        vehicle = self.vehicle
        pending = vehicle.settled(vehicle.in_range(reference.action), vehicle.period)
        covariances = tuple(chain.first_covariance() for chain in self.tuning.observer)
        return LiftedMemory(vehicle.confine(state), (ZERO, ZERO), pending, covariances)

    def correct(self, memory: LiftedMemory, measured: State) -> LiftedMemory:
        (translation, rotation), measured = self.tuning.observer, self.vehicle.confine(measured)
        state, (linear, angular), pending, covariances = memory
        first, (shift, velocity, push) = translation.correct(
            covariances[0], measured.position - state.position, measured.velocity - state.velocity
        )
        second, (turn, rate, twist) = rotation.correct(
            covariances[1],
            (state.attitude.inverse() * measured.attitude).sine_vector(),
            measured.rate - state.rate,
        )
        position, attitude = state.position + shift, state.attitude.turned(turn)
        state = State(position, attitude, state.velocity + velocity, state.rate + rate)
        return LiftedMemory(state, (linear + push, angular + twist), pending, (first, second))

    def observe(
        self, memory: LiftedMemory, reference: Reference
    ) -> tuple[LiftedMemory, Scalars, Context]:
        tuning, (state, (linear, angular), pending, _) = self.tuning, memory
        disturbance = *state.attitude.matrix().project(linear), *angular
        trim = [dot(row, disturbance) for row in tuning.trim]
        pending = tuple(difference(action, trim) for action in pending)
        gap = reference.state.position - state.position
        share = select(gap.norm() > tuning.reach, tuning.reach / gap.norm(), 1.0)
        goal = self.vehicle.confine(reference.state._replace(position=state.position + gap * share))
        reference = reference._replace(state=goal)
        features = reduced_state(self.reduction, state, pending, reference).values()
        scaling = zip(flatten([*features]), tuning.input_center, tuning.input_scale, strict=True)
        seen = [
            clip((value - center) * (1.0 / scale), -LARGEST_INPUT, LARGEST_INPUT)
            for value, center, scale in scaling
        ]
        return memory, seen, Context(state, pending, reference, trim)

    def geometric(self, seen: Scalars, context: Context) -> Scalars:
        """A linear-quadratic regulator on the errors in SE(3), as an effort."""
        tuning, (state, pending, reference, _) = self.tuning, context
        errors = regulator_errors(state, pending, reference, tuning.regulator_bounds)
        rows = zip(reference.action, tuning.regulator, strict=True)
        action = [planned + dot(row, errors) for planned, row in rows]
        reduced = self.reduction.reduce_action(state, reference, action)
        excess = difference(reduced, tuning.output_center)
        return [dot(row, excess) for row in np.linalg.inv(tuning.output_matrix).tolist()]

    def lift(self, context: Context, effort: Scalars) -> Scalars:
        """A law's output as a command that is in range."""
        tuning, (state, _, reference, trim) = self.tuning, context
        rows = zip(tuning.output_center, tuning.output_matrix, strict=True)
        action = self.reduction.lift(state, reference, [c + dot(row, effort) for c, row in rows])
        command = self.vehicle.in_range(total(action, trim))
        return self._governed(tuning.governor, context, command) if tuning.governor else command

    def _governed(self, governor: Governor, context: Context, command: Scalars) -> Scalars:
        """Without whatever part of its push would carry the vehicle past a bound."""
        vehicle, (state, _, (goal, _), trim) = self.vehicle, context
        net = difference(command, total(trim, vehicle.rest_action()))
        push = [dot(row, net) for row in vehicle.response().tolist()]
        excess: list[Scalar] = []
        for motion, wanted, limit, part in (
            (state.body_velocity(), goal.velocity.norm(), governor.speed, push[:3]),
            (state.rate, goal.rate.norm(), governor.rate, push[3:]),
        ):
            room = OVERSPEED * select(wanted > limit, wanted, limit) - motion.norm()
            over = dot(part, motion.unit()) - governor.gain * room
            excess += motion.unit() * select(over > 0.0, over, 0.0)
        return vehicle.in_range(total(command, [dot(row, excess) for row in self.tuning.trim]))

    def advance(self, memory: LiftedMemory, command: Scalars) -> LiftedMemory:
        vehicle, (state, disturbance, pending, covariances) = self.vehicle, memory
        pending, action = vehicle.actuate(pending, command, vehicle.period)
        chains = zip(self.tuning.observer, covariances, strict=False)
        covariances = tuple(chain.predict(each, vehicle.period) for chain, each in chains)
        return LiftedMemory(
            vehicle.move(state, action, disturbance), disturbance, pending, covariances
        )
