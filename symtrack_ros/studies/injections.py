"""The faults of the study. Each acts from the moment that it is put into a rig."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from symtrack_ros.autopilots.link import Sample
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.planning.mission import Waypoint
from symtrack_ros.planning.replanning import replan
from symtrack_ros.planning.rules import Rules
from symtrack_ros.safety.odometry import STALE
from symtrack_ros.simulation.standins.airframe import Ground
from symtrack_ros.simulation.standins.catalog import MAVLINK_STANDINS, MULTIROTOR_AUTOPILOTS
from symtrack_ros.simulation.standins.mavlink import MavlinkCopter
from symtrack_ros.studies.rig import Rig

Random = np.random.Generator
Injection = Callable[[Rig, Random], object]
_NAN = Vec3(math.nan, 0.0, 0.0)
_MAVLINK = tuple(MAVLINK_STANDINS)


class Fault(NamedTuple):
    inject: Injection
    when: Literal["start", "takeoff", "mission", "landing"] = "mission"
    autopilots: Sequence[str] = MULTIROTOR_AUTOPILOTS
    source: Literal["any", "autopilot", "pose"] = "any"  # of the odometry, on PX4 and ArduPilot


FAULTS = {"none": Fault(lambda rig, rng: None)}


def _fault(name: str, **conditions: Any) -> Callable[[Injection], Injection]:
    return lambda injection: FAULTS.setdefault(name, Fault(injection, **conditions)).inject


def _direction(rng: Random) -> Vec3:
    return Vec3(*rng.normal(size=3).tolist()).unit()


def _copter(rig: Rig) -> MavlinkCopter:
    assert isinstance(rig.standin, MavlinkCopter)
    return rig.standin


def _each(rig: Rig, change: Callable[[Sample], Sample | None], seconds: float = math.inf) -> None:
    """For so long, each sample is changed, or dropped for None."""
    end = rig.now + seconds
    rig.sensing = lambda samples: (
        list(filter(None, map(change, samples))) if rig.now < end else samples
    )


def _silence(rig: Rig, seconds: float) -> None:
    rig.blind_until = rig.now + seconds
    _each(rig, lambda sample: None, seconds)


def _delayed(rig: Rig, latency: Callable[[], float]) -> None:
    queue: list[tuple[float, Sample]] = []

    def sensing(samples: list[Sample]) -> list[Sample]:
        queue.extend((rig.now + latency(), sample) for sample in samples)
        due = sorted(each for each in queue if each[0] <= rig.now)
        queue[:] = (each for each in queue if each[0] > rig.now)
        return [sample for _, sample in due]

    rig.sensing = sensing


@_fault("short dropouts")
def _short_dropouts(rig: Rig, rng: Random) -> None:
    gap, every, start = rng.uniform(0.02, 0.12), rng.uniform(0.4, 1.5), rig.now
    _each(rig, lambda sample: sample if (rig.now - start) % every > gap else None)


@_fault("a dropout in the landing", when="landing")
@_fault("a dropout in the take-off", when="takeoff")
@_fault("a long dropout")
def _long_dropout(rig: Rig, rng: Random) -> None:
    _silence(rig, rng.uniform(0.16, 0.4))


@_fault("a dropout at the take-off's height", when="start")
def _dropout_at_the_table(rig: Rig, rng: Random) -> None:
    """It takes off from a table and lands on the floor, and goes blind as it passes the table."""
    airframe, seconds = rig.airframe, rng.uniform(0.16, 0.4)
    airframe.landing_site = Ground(rng.uniform(-0.9, -0.4))

    def sensing(samples: list[Sample]) -> list[Sample]:
        if airframe.aloft and airframe.state.position.z < 0.02:
            _silence(rig, seconds)
        return samples

    rig.sensing = sensing


@_fault("odometry lost in the landing", when="landing")
@_fault("lost odometry")
def _lost(rig: Rig, rng: Random) -> None:
    _silence(rig, math.inf)


@_fault("NaN")
def _not_a_number(rig: Rig, rng: Random) -> None:
    def spoiled(sample: Sample) -> Sample:
        options = [
            sample._replace(position=_NAN),
            sample._replace(attitude=Quaternion(0.0, 0.0, 0.0, 0.0)),
            sample._replace(attitude=Quaternion(math.nan, 0.0, 0.0, 1.0)),
            sample._replace(velocity=_NAN, rate=Vec3(0.0, math.inf, 0.0)),
            sample._replace(stamp=math.nan),
        ]
        return options[rng.integers(5)] if rng.random() < share else sample

    share = rng.uniform(0.05, 0.4)
    _each(rig, spoiled)


@_fault("frozen odometry")
def _frozen(rig: Rig, rng: Random) -> None:
    first: dict[int, Sample] = {}
    seconds = rng.choice([rng.uniform(0.05, 0.4), math.inf], p=[0.7, 0.3])
    whole = rng.random() < 0.5  # or only the position, beside a live attitude

    def held(sample: Sample) -> Sample:
        old = first.setdefault(0, sample)
        return old._replace(stamp=sample.stamp) if whole else sample._replace(position=old.position)

    rig.blind_until = rig.now + seconds
    _each(rig, held, seconds)


@_fault("latched in the landing", when="landing", source="pose")
@_fault("latched onto another body", source="pose")
def _latched(rig: Rig, rng: Random) -> None:
    """Motion capture follows a body that stands somewhere else, with its usual noise."""
    place = Vec3(*rng.uniform([-2, -2, 0], [2, 2, 1.5]).tolist())
    attitude = Quaternion.from_euler(rng.normal(0, 0.03), rng.normal(0, 0.03), rng.uniform(-3, 3))

    def other_body(sample: Sample) -> Sample:
        shift, turn = map(Vec3._make, (rng.normal(size=(2, 3)) * rig.airframe.noise[:2]).tolist())
        return Sample(sample.stamp, place + shift, attitude.turned(turn))

    rig.blind_until = math.inf
    _each(rig, other_body)


@_fault("stale odometry")
def _stale(rig: Rig, rng: Random) -> None:
    latency, end = rng.uniform(0.02, 0.6), rig.now + rng.uniform(0.1, 3.0)
    rig.blind_until = end if latency > STALE else -math.inf
    _delayed(rig, lambda: latency if rig.now < end else 0.0)


@_fault("jitter and reordering")
def _jitter(rig: Rig, rng: Random) -> None:
    mean = rng.uniform(0.002, 0.012)
    _delayed(rig, lambda: rng.exponential(mean))


@_fault("slow odometry", when="start")
def _slow(rig: Rig, rng: Random) -> None:
    count = iter(range(10**9))
    kept = rng.integers(2, 4) if rig.link.supplies_odometry else 2
    _each(rig, lambda sample: None if next(count) % kept else sample)


@_fault("outliers")
def _outliers(rig: Rig, rng: Random) -> None:
    def swapped(sample: Sample) -> Sample:
        moved = sample._replace(position=sample.position + Vec3(*rng.normal(0, 0.5, 3).tolist()))
        flipped = sample._replace(attitude=sample.attitude * Quaternion(0.0, 0.0, 1.0, 0.0))
        return (moved, flipped)[rng.integers(2)] if rng.random() < 0.03 else sample

    _each(rig, swapped)


@_fault("position jump")
def _position_jump(rig: Rig, rng: Random) -> None:
    shift = _direction(rng) * 10 ** rng.uniform(-1.5, 0.7)
    _each(rig, lambda sample: sample._replace(position=sample.position + shift))


@_fault("heading jump")
def _heading_jump(rig: Rig, rng: Random) -> None:
    """Symmetric markers swap places, or an estimator takes up a wrong heading."""
    turn, in_body = Quaternion.exp(UP * rng.choice([-0.5, 0.5, 1.0]) * math.pi), rng.random() < 0.5
    _each(rig, lambda s: s._replace(attitude=s.attitude * turn if in_body else turn * s.attitude))


@_fault("frame reset")
def _frame_reset(rig: Rig, rng: Random) -> None:
    """An estimator starts afresh, with its origin and its heading elsewhere."""
    turn, pivot = Quaternion.exp(UP * rng.uniform(-math.pi, math.pi)), rig.airframe.state.position
    axes = turn.matrix()
    _each(
        rig,
        lambda s: s._replace(
            position=axes @ (s.position - pivot),
            attitude=turn * s.attitude,
            velocity=s.velocity and axes @ s.velocity,
        ),
    )


@_fault("wrong twist frame", when="start")
def _wrong_twist(rig: Rig, rng: Random) -> None:
    def misread(sample: Sample) -> Sample:
        _, attitude, velocity, rate = rig.airframe.measured()
        wrong = (attitude if as_body else attitude.inverse()).matrix() @ velocity
        return sample._replace(velocity=wrong, rate=rate)

    as_body = rng.random() < 0.5
    _each(rig, misread)


@_fault("biased velocity", when="start", autopilots=_MAVLINK, source="autopilot")
def _biased_velocity(rig: Rig, rng: Random) -> None:
    bias = (_direction(rng) + UP * rng.choice([-1.0, 1.0])).unit() * rng.uniform(0.03, 0.1)
    _each(rig, lambda sample: sample._replace(velocity=sample.velocity and sample.velocity + bias))


@_fault("drifting altitude", when="takeoff")
def _drifting_altitude(rig: Rig, rng: Random) -> None:
    """The height wanders by up to 15 cm either way, at up to 8 cm/s, and the velocity does not."""
    frequency, start = rng.choice([-1.0, 1.0]) * rng.uniform(0.3, 0.55), rig.now

    def drifted(sample: Sample) -> Sample:
        drift = 0.15 * math.sin(frequency * (rig.now - start))
        return sample._replace(position=sample.position + UP * drift)

    _each(rig, drifted)


@_fault("zero body rates", when="start", autopilots=_MAVLINK, source="autopilot")
def _zero_rates(rig: Rig, rng: Random) -> None:
    _each(rig, lambda sample: sample._replace(rate=ZERO))


@_fault("three times the noise", when="takeoff")
def _tripled_noise(rig: Rig, rng: Random) -> None:
    rig.airframe.noise *= 3.0


@_fault("noise that grows in flight")
@_fault("noisy odometry", when="start")
def _noisy(rig: Rig, rng: Random) -> None:
    rig.airframe.noise *= rng.uniform(2.0, 12.0)


@_fault("no position source", when="start", autopilots=_MAVLINK, source="autopilot")
def _no_source(rig: Rig, rng: Random) -> None:
    _copter(rig).estimator.lose_aiding(since=-60.0)


@_fault("dead reckoning", autopilots=_MAVLINK, source="autopilot")
def _dead_reckoning(rig: Rig, rng: Random) -> None:
    _copter(rig).estimator.lose_aiding(_direction(rng) * 0.1)


@_fault("estimator reset", autopilots=_MAVLINK, source="autopilot")
def _estimator_reset(rig: Rig, rng: Random) -> None:
    shift, turn = _direction(rng) * 10 ** rng.uniform(-2, 0), UP * rng.normal(0, 0.05)
    _copter(rig).estimator.reset(shift, Quaternion.exp(turn))


@_fault("clock step")
def _clock_step(rig: Rig, rng: Random) -> None:
    step = rng.choice([-1.0, 1.0]) * 10 ** rng.uniform(-2, 4)
    _each(rig, lambda sample: sample._replace(stamp=sample.stamp + step))


@_fault("stalled policy")
def _stalled(rig: Rig, rng: Random) -> None:
    answered = rng.choice([0.0, rng.uniform(0.2, 0.9)])
    rig.answering = lambda command: command if rng.random() < answered else None


@_fault("absurd policy")
def _absurd(rig: Rig, rng: Random) -> None:
    weight, most = rig.supervisor.vehicle.weight, rig.supervisor.vehicle.action_range()[1].sum()
    laws: list[Callable[[list[float]], Sequence[float]]] = [
        lambda command: [math.nan, *command[1:]],
        lambda command: [1e9] * 4,
        lambda command: command[:3],
        lambda command: [0.0] * 4,
        lambda command: [most, 7.9, 0.0, 0.0],
        lambda command: rng.uniform([0, -4, -4, -4], [2 * weight, 4, 4, 4]).tolist(),
    ]
    rig.answering = laws[rng.integers(len(laws))]


@_fault("diverging policy")
def _diverging(rig: Rig, rng: Random) -> None:
    weight, start = rig.supervisor.vehicle.weight, rig.now
    growth = rng.normal(size=4) * [0.3 * weight, 2.0, 2.0, 2.0]
    laws: list[Callable[[list[float]], Sequence[float]]] = [
        lambda command: [command[0], -command[1], *command[2:]],
        lambda command: [weight, 0.0, 0.0, 0.0],
        lambda command: (command + growth * (rig.now - start)).tolist(),
        lambda command: [command[0], *(4.0 * rate for rate in command[1:])],
    ]
    rig.answering = laws[rng.integers(len(laws))]


@_fault("strong wind", when="takeoff")
def _strong_wind(rig: Rig, rng: Random) -> None:
    """The ground is level here, as the vehicle's smooth hull would be blown down a slope."""
    airframe = rig.airframe
    airframe.set_wind(_direction(rng)._replace(z=0.0).unit() * 3.0)
    airframe.landing_site = airframe.landing_site and Ground(airframe.landing_site.level)


@_fault("late commands")
def _late_commands(rig: Rig, rng: Random) -> None:
    vehicle = rig.airframe.vehicle
    rig.airframe.vehicle = vehicle.model_copy(update={"delay": rng.uniform(0.05, 0.1)})


@_fault("dead planner")
def _dead_planner(rig: Rig, rng: Random) -> None:
    rig.planner_alive = False


@_fault("geofence")
def _geofence(rig: Rig, rng: Random) -> None:
    angle = rng.uniform(0, math.tau)
    goal = Waypoint(position=(9 * math.cos(angle), 9 * math.sin(angle), rng.uniform(0.5, 6)))
    rules = Rules(rig.plan.rules.mission.model_copy(update={"geofence": None}), rig.plan.vehicle)
    rig.change_plan(lambda plan, time: replan(replace(plan, rules=rules), time, [goal]))


@_fault("dead supervisor")
def _dead_supervisor(rig: Rig, rng: Random) -> None:
    rig.supervisor_alive, rig.blind_until = False, math.inf


@_fault("pilot takes over", autopilots=_MAVLINK)
def _pilot(rig: Rig, rng: Random) -> None:
    _copter(rig).pilot_takes_over()
