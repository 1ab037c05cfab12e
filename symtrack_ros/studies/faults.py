"""Seeded rehearsals with a fault in each, and how they end."""

import functools
import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.autopilots.registry import link_class
from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import make_writable_folder, replacing, replacing_together, write_json
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.planning.mission import Mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.safety.manoeuvres import TOUCHDOWN
from symtrack_ros.safety.phases import Phase
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.simulation.standins.airframe import Airframe, Ground
from symtrack_ros.simulation.standins.mavlink import MavlinkCopter
from symtrack_ros.studies.injections import FAULTS, Fault
from symtrack_ros.studies.jobs import require_unused
from symtrack_ros.studies.rig import Rig, connected
from symtrack_ros.studies.workers import run_in_processes
from symtrack_ros.vehicles import Multirotor
from symtrack_ros.vehicles.state import State

POLICIES = "crazyflie-rates", "hummingbird-rates"
OUTCOMES = {
    "completed": "tab:green",
    "completed by fallback": "tab:olive",
    "landed early": "tab:blue",
    "handed over": "tab:purple",
    "never flew": "tab:gray",
    "dropped": "tab:orange",  # a Crazyflie that nobody could control any more
    "still armed": "tab:brown",
    "cut in the air": "black",
    "crashed": "tab:red",
}
MOST_SLOPE = math.radians(10.0)  # of the pad and of the landing site
LANDING_LEVELS = -0.75, 0.4  # m above the pad
MOST_IMBALANCE = 0.04  # of the arm's length, from the rotors' centre to the centre of mass
_REGAINING = 0.5  # s after a fault has lifted, before which control is not yet possible
_SAFEGUARDS = Safeguards(fence_min=(-3, -3, -1), fence_max=(3, 3, 3), hold_time=1.0)
_policy = functools.cache(load_policy)


def _sideways(rng: np.random.Generator, most: float) -> Vec3:
    angle = rng.uniform(0.0, math.tau)
    return Vec3(math.cos(angle), math.sin(angle), 0.0) * rng.uniform(0.0, most)


def off_centre(vehicle: Multirotor, offset: Vec3) -> Multirotor:
    """Return the vehicle with its centre of mass moved by `offset` (m)."""
    rotors = [
        rotor.model_copy(update={"position": Vec3(*rotor.position) - offset})
        for rotor in vehicle.rotors
    ]
    return vehicle.model_copy(update={"rotors": rotors})


def rig_for(name: str, autopilot: str, rng: np.random.Generator) -> Rig:
    """A vehicle that is not quite its file, on uneven ground and in wind, with a random mission."""
    vehicle = _policy(name).info.vehicle
    assert isinstance(vehicle, Multirotor)
    keys = "mass", "inertia", "motor_time_constant", "delay"
    changes = {
        key: (np.array(getattr(vehicle, key)) * rng.uniform(0.85, 1.15)).tolist() for key in keys
    }
    arm = max(math.hypot(*rotor.position[:2]) for rotor in vehicle.rotors)
    true = off_centre(vehicle.model_copy(update=changes), _sideways(rng, MOST_IMBALANCE * arm))
    heading, pad = rng.uniform(-math.pi, math.pi), Quaternion.exp(_sideways(rng, MOST_SLOPE))
    start = State(ZERO, pad * Quaternion.exp(UP * heading), ZERO, ZERO)
    wind = Vec3(rng.normal(0, 0.7), rng.normal(0, 0.7), 0.0)
    airframe = Airframe(true, start, wind, seed=int(rng.integers(2**31)))
    slope = Quaternion.exp(_sideways(rng, MOST_SLOPE))
    airframe.landing_site = Ground(level := rng.uniform(*LANDING_LEVELS), slope)
    lowest = max(level, 0.0) + 0.6
    gates = rng.uniform([-1.5, -1.5, lowest], [1.5, 1.5, lowest + 1.0], (3, 3)).tolist()
    waypoints = [{"position": [0, 0, 1], "yaw": heading}, *gates[:2]]
    waypoints.append({"position": gates[2], "yaw": heading + rng.normal()})
    room = {"min": [-2.5, -2.5, lowest - 0.3], "max": [2.5, 2.5, 2.5]}  # inside the supervisor's
    limits = {"max_speed": rng.uniform(1.0, 2.5), "geofence": room}
    mission = Mission.model_validate({"waypoints": waypoints, **limits})
    standin, link = connected(autopilot, airframe, vehicle, ("cpp", "cflib")[rng.integers(2)])
    if isinstance(standin, MavlinkCopter):
        standin.estimator.source = ("vision", "gnss")[rng.integers(2)]
        link.supplies_odometry = rng.random() < 0.7
    return Rig(standin, link, _policy(name), plan_mission(mission, vehicle), _SAFEGUARDS)


def flight(policies: Sequence[str], name: str, seed: int) -> dict[str, Any]:
    """Fly one fault. Successive seeds go through its autopilots, and then through the policies."""
    fault, rng = FAULTS[name], np.random.default_rng([seed, zlib.crc32(name.encode())])
    turn, index = divmod(seed, len(fault.autopilots))
    autopilot, policy = fault.autopilots[index], policies[turn % len(policies)]
    rig = rig_for(policy, autopilot, rng)
    if fault.source != "any":
        rig.link.supplies_odometry = fault.source == "autopilot"
    refusal, finished = _operate(rig, fault, rng)
    supervisor, airframe = rig.supervisor, rig.airframe
    outcome = _outcome(rig, finished)
    airframe.close()
    return {
        **{"variant": name, "seed": seed, "policy": policy, "autopilot": autopilot},
        "odometry": "autopilot" if rig.link.supplies_odometry else "pose",
        "outcome": outcome,
        "reason": supervisor.fault or supervisor.arbiter.failure or refusal,
        "invalid_commands": rig.standin.invalid_setpoints,
        "position_max_m": max(rig.errors, default=None),
        "tilt_max_rad": airframe.most_tilt,
        "touchdown_speed_m_s": airframe.touchdown_speed,
    }


def _operate(rig: Rig, fault: Fault, rng: np.random.Generator) -> tuple[str, bool]:
    """Fly until the motors have stopped. Return any refusal, and whether the mission was flown."""
    supervisor, airframe, refusal, finished = rig.supervisor, rig.airframe, "", False

    def inject(when: str, after: float = 0.0, until: Callable[[], bool] = bool) -> None:
        if fault.when == when:
            rig.run(after, until)
            fault.inject(rig, rng)

    def tracking() -> bool:
        return rig.supervisor_alive and supervisor.phase is Phase.TRACKING

    inject("start")
    if not (refusal := rig.begin_takeoff()):
        inject("takeoff", rng.uniform(0.5, 2.0))
        refusal = rig.begin_mission()
    if not refusal:
        inject("mission", rng.uniform(0.1, 0.8) * rig.plan.duration, lambda: not tracking())
        rig.run(60.0, lambda: not tracking() or rig.now > rig.started_at + rig.plan.duration)
        if finished := tracking():
            supervisor.land(rig.now)
            inject("landing", rng.uniform(0.2, 1.4) * airframe.height / TOUCHDOWN + 0.5)
    if supervisor.phase in (Phase.READY, Phase.HOLDING):
        rig.run(3.0)
        supervisor.land(rig.now)
    rig.run(3.0, lambda: not rig.standin.armed)
    rig.run(40.0, lambda: not rig.standin.armed or airframe.crashed or rig.standin.is_piloted)
    rig.run(1.0 if airframe.aloft else 0.1)
    return refusal, finished


def _outcome(rig: Rig, finished: bool) -> str:
    airframe, standin = rig.airframe, rig.standin
    if airframe.crashed or standin.cut_in_the_air:
        # PX4 and ArduPilot can always land by themselves. A Crazyflie cannot.
        blind = min(airframe.crashed_at, rig.now) < rig.blind_until + _REGAINING
        if standin.cut_in_the_air and rig.supervisor_alive:
            return "cut in the air"
        return "dropped" if blind and not rig.link.can_land else "crashed"
    if standin.armed and not standin.is_piloted:
        return "still armed"
    if standin.failsafe or (standin.is_piloted and standin.armed):
        return "handed over"
    if not airframe.flew:
        return "never flew"
    if not finished:
        return "landed early"
    return "completed by fallback" if rig.supervisor.arbiter.failure else "completed"


def study(task: str | None, seeds: range, out: Path, variants: Sequence[str] | None = None) -> str:
    """Write results.json, table.md and outcomes.png, and return the table."""
    policies, faults = [task] if task else POLICIES, list(dict.fromkeys(variants or FAULTS))
    if unknown := [fault for fault in faults if fault not in FAULTS]:
        raise SymtrackError(f"no fault is called '{unknown[0]}': they are {', '.join(FAULTS)}")
    for name in policies:
        link_class("px4").require_carried(_policy(name).info)
    require_unused(out)
    make_writable_folder(out)
    calls = [(policies, fault, seed) for fault in faults for seed in seeds]
    rows = run_in_processes(flight, calls)
    table = _table(rows, faults)
    names = "results.json", "table.md", "outcomes.png"
    with replacing_together(out / name for name in names) as scratch:
        write_json(scratch[out / "results.json"], rows)
        scratch[out / "table.md"].write_text(table + "\n", encoding="utf-8")
        _draw(rows, faults, scratch[out / "outcomes.png"])
    return table


def _table(rows: list[dict[str, Any]], faults: list[str]) -> str:
    lines = [
        ["Fault", *map(str.capitalize, OUTCOMES), "Invalid commands", "Hardest own landing, m/s"]
    ]
    lines.append(["---"] * len(lines[0]))
    for fault in faults:
        own = [row for row in rows if row["variant"] == fault]
        counts = Counter(row["outcome"] for row in own)
        speeds = [
            r["touchdown_speed_m_s"] for r in own if r["outcome"] not in ("handed over", "dropped")
        ]
        invalid = sum(row["invalid_commands"] for row in own)
        hardest = f"{max(speeds):.2f}" if speeds else ""
        lines.append(
            [fault, *(str(counts[each] or "") for each in OUTCOMES), str(invalid), hardest]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _draw(rows: list[dict[str, Any]], faults: list[str], path: Path) -> None:
    from matplotlib.figure import Figure  # which the workers do without

    figure, counts = (
        Figure((9, 7), layout="constrained"),
        Counter((r["variant"], r["outcome"]) for r in rows),
    )
    axes, left = figure.subplots(), np.zeros(len(faults))
    for outcome, colour in OUTCOMES.items():
        widths = [counts[fault, outcome] for fault in faults]
        axes.barh(faults, widths, left=left, color=colour, label=outcome)
        left += widths
    axes.invert_yaxis()
    axes.set_xlabel("flights")
    figure.legend(loc="outside upper center", ncols=4)
    with replacing(path) as scratch:
        figure.savefig(scratch)
