"""The faults of the study. Each acts from the moment that it is put into a rig."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from symtrack_ros.autopilots.link import Sample
from symtrack_ros.geometry import UP, Quaternion, Vec3
from symtrack_ros.planning.mission import Waypoint
from symtrack_ros.planning.replanning import replan
from symtrack_ros.simulation.standins.mavlink import MavlinkCopter
from symtrack_ros.studies.rig import Rig

Random = np.random.Generator
Injection = Callable[[Rig, Random], object]
FAULTS: dict[str, Injection] = {"none": lambda rig, rng: None}
FROM_THE_START = {"slow odometry", "wrong twist frame"}
_NAN = Vec3(math.nan, 0.0, 0.0)


def _fault(name: str) -> Callable[[Injection], Injection]:
    return lambda injection: FAULTS.setdefault(name, injection)


def _each(rig: Rig, change: Callable[[Sample], Sample | None], seconds: float = math.inf) -> None:
    """For so long, each sample is changed, or dropped for None."""
    end = rig.now + seconds
    rig.sensing = lambda samples: (
        list(filter(None, map(change, samples))) if rig.now < end else samples
    )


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


@_fault("a long dropout")
def _long_dropout(rig: Rig, rng: Random) -> None:
    _each(rig, lambda sample: None, rng.uniform(0.16, 0.4))


@_fault("lost odometry")
def _lost(rig: Rig, rng: Random) -> None:
    _each(rig, lambda sample: None)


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

    _each(rig, held, seconds)


@_fault("stale odometry")
def _stale(rig: Rig, rng: Random) -> None:
    latency, end = rng.uniform(0.02, 0.6), rig.now + rng.uniform(0.1, 3.0)
    _delayed(rig, lambda: latency * (rig.now < end))


@_fault("jitter and reordering")
def _jitter(rig: Rig, rng: Random) -> None:
    mean = rng.uniform(0.002, 0.012)
    _delayed(rig, lambda: rng.exponential(mean))


@_fault("slow odometry")
def _slow(rig: Rig, rng: Random) -> None:
    count = iter(range(10**9))
    kept = rng.integers(2, 4) if isinstance(rig.standin, MavlinkCopter) else 2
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
    shift = Vec3(*rng.normal(size=3).tolist()).unit() * 10 ** rng.uniform(-1.5, 0.7)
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


@_fault("wrong twist frame")
def _wrong_twist(rig: Rig, rng: Random) -> None:
    def misread(sample: Sample) -> Sample:
        _, attitude, velocity, rate = rig.airframe.measured()
        wrong = (attitude if as_body else attitude.inverse()).matrix() @ velocity
        return sample._replace(velocity=wrong, rate=rate)

    as_body = rng.random() < 0.5
    _each(rig, misread)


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


@_fault("dead planner")
def _dead_planner(rig: Rig, rng: Random) -> None:
    rig.planner_alive = False


@_fault("geofence")
def _geofence(rig: Rig, rng: Random) -> None:
    angle = rng.uniform(0, math.tau)
    goal = Waypoint(position=(9 * math.cos(angle), 9 * math.sin(angle), rng.uniform(0.5, 6)))
    rig.change_plan(lambda plan, time: replan(plan, time, [goal]))


@_fault("dead supervisor")
def _dead_supervisor(rig: Rig, rng: Random) -> None:
    rig.supervisor_alive = False


@_fault("pilot takes over")
def _pilot(rig: Rig, rng: Random) -> None:
    if isinstance(rig.standin, MavlinkCopter):
        rig.standin.pilot_takes_over()
