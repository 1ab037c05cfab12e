"""Seeded rehearsals with a fault in each, and how they end."""

import functools
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.autopilots.link import require_carried
from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import make_writable_folder, replacing, replacing_together, write_json
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.planning.mission import Mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.safety.phases import FLYING, Phase
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.simulation.standins.airframe import Airframe
from symtrack_ros.studies.injections import FAULTS, FROM_THE_START
from symtrack_ros.studies.jobs import require_unused
from symtrack_ros.studies.rig import MULTIROTOR_AUTOPILOTS, Rig, connected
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
    "crashed": "tab:red",
}
_SAFEGUARDS = Safeguards(fence_min=(-3, -3, -1), fence_max=(3, 3, 3), hold_time=1.0)
_policy = functools.cache(load_policy)


def rig_for(name: str, autopilot: str, rng: np.random.Generator) -> Rig:
    """A vehicle that is not quite the one in its file, in some wind, with a random mission."""
    vehicle = _policy(name).info.vehicle
    assert isinstance(vehicle, Multirotor)
    keys = "mass", "inertia", "motor_time_constant", "delay"
    true = {
        key: (np.array(getattr(vehicle, key)) * rng.uniform(0.85, 1.15)).tolist() for key in keys
    }
    start = State(ZERO, Quaternion.exp(UP * rng.uniform(-math.pi, math.pi)), ZERO, ZERO)
    wind = Vec3(rng.normal(0, 0.7), rng.normal(0, 0.7), 0.0)
    airframe = Airframe(vehicle.model_copy(update=true), start, wind, seed=int(rng.integers(2**31)))
    gates = rng.uniform([-1.5, -1.5, 0.6], [1.5, 1.5, 1.6], (3, 3)).tolist()
    heading = 2.0 * math.atan2(start.attitude.z, start.attitude.w)
    waypoints = [{"position": [0, 0, 1], "yaw": heading}, *gates[:2]]
    waypoints.append({"position": gates[2], "yaw": heading + rng.normal()})
    mission = Mission.model_validate({"waypoints": waypoints, "max_speed": rng.uniform(1.0, 2.5)})
    standin, link = connected(autopilot, airframe, vehicle, ("cpp", "cflib")[rng.integers(2)])
    return Rig(standin, link, _policy(name), plan_mission(mission, vehicle), _SAFEGUARDS)


def flight(policies: Sequence[str], fault: str, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, zlib.crc32(fault.encode())])
    autopilots = MULTIROTOR_AUTOPILOTS[: 2 if fault == "pilot takes over" else 3]
    autopilot, policy = (
        autopilots[seed % len(autopilots)],
        policies[seed // len(autopilots) % len(policies)],
    )
    rig = rig_for(policy, autopilot, rng)
    supervisor, airframe = rig.supervisor, rig.airframe
    if fault in FROM_THE_START:
        FAULTS[fault](rig, rng)
    refusal = rig.launch()
    if not refusal:
        rig.run(
            rng.uniform(0.1, 0.8) * rig.plan.duration,
            lambda: supervisor.phase is not Phase.TRACKING,
        )
    if fault not in FROM_THE_START:
        FAULTS[fault](rig, rng)

    def in_charge() -> bool:
        return rig.supervisor_alive and supervisor.phase in FLYING

    def over() -> bool:
        return rig.now > rig.started_at + rig.plan.duration

    rig.run(60.0, lambda: over() or not (in_charge() and supervisor.phase is Phase.TRACKING))
    if finished := over() and in_charge() and supervisor.phase is Phase.TRACKING:
        supervisor.land(rig.now)
    rig.run(40.0, lambda: not in_charge())
    handed_over = not rig.supervisor_alive or supervisor.phase is Phase.RELEASED
    rig.run(4.0 if handed_over else 0.7)

    if airframe.crashed or in_charge() or not (handed_over or airframe.landed):
        outcome = "dropped" if handed_over and autopilot == "crazyflie" else "crashed"
    elif handed_over or not airframe.flew:
        outcome = "handed over" if handed_over else "never flew"
    elif finished:
        outcome = "completed by fallback" if supervisor.arbiter.failure else "completed"
    else:
        outcome = "landed early"
    airframe.close()
    return {
        **{"variant": fault, "seed": seed, "policy": policy, "autopilot": autopilot},
        "outcome": outcome,
        "reason": supervisor.fault or supervisor.arbiter.failure or refusal,
        "invalid_commands": rig.standin.invalid_setpoints,
        "position_max_m": max(rig.errors, default=None),
        "tilt_max_rad": airframe.most_tilt,
        "touchdown_speed_m_s": airframe.touchdown_speed,
    }


def study(task: str | None, seeds: int, out: Path, variants: Sequence[str] | None = None) -> str:
    """Write results.json, table.md and outcomes.png, and return the table."""
    policies, faults = [task] if task else POLICIES, list(dict.fromkeys(variants or FAULTS))
    if unknown := [fault for fault in faults if fault not in FAULTS]:
        raise SymtrackError(f"no fault is called '{unknown[0]}': they are {', '.join(FAULTS)}")
    for name in policies:
        require_carried("px4", _policy(name).info)
    require_unused(out)
    make_writable_folder(out)
    calls = [(policies, fault, seed) for fault in faults for seed in range(seeds)]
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
