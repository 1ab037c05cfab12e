"""The field exam in RotorPy: five training seeds, the ablation, the baselines and the peers."""

import itertools
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

from bench.common import VEHICLES, Rows, in_processes, load_exam, train
from symtrack_ros.control.policy import load_policy
from symtrack_ros.interop.rotorpy import PolicyController
from symtrack_ros.planning.flatness import Flat, reference_from_flat
from symtrack_ros.vehicles.rotors import Model
from symtrack_ros.vehicles.state import State

SEEDS = 5


def _symtrack(policy: Path, law: str) -> Callable:
    controller = PolicyController(policy, law)
    return lambda *arguments: controller.update(*arguments)["cmd_motor_thrusts"]


def _mpc_maker(exam: ModuleType, vehicle: str, policy: Path) -> Callable:
    from bench.mpc import WEIGHTS, Mpc

    info = load_policy(policy).info
    mpc = Mpc(info)

    def make(path: Callable) -> Callable:
        flats = [
            path(exam.DT * step) for step in range(round((exam.SETTLE + exam.SCORED + 1) / exam.DT))
        ]
        columns = [np.transpose([flat[key] for flat in flats]) for key in flats[0]]
        flat = Flat.from_derivatives(
            [[*x, yaw] for x, yaw in zip(columns[:5], [*columns[5:], 0, 0], strict=True)]
        )
        state, thrusts = reference_from_flat(Model.of(info.vehicle), flat, level_heading=True)
        control = mpc.flying(np.column_stack([*state.columns(), *thrusts]), WEIGHTS[vehicle])
        return lambda t, seen, _: np.array(
            control(
                round(t / exam.DT),
                State.from_columns(np.concatenate([seen[k] for k in "xqvw"]).tolist()),
            )
        )

    return make


def sit(vehicle: str | dict, entrant: str, policy: Path | None = None) -> dict:
    """Every path in every condition. `vehicle` is a RotorPy name, or its parameters."""
    exam = load_exam()
    params = exam.nominal(vehicle) if isinstance(vehicle, str) else vehicle
    mpc = _mpc_maker(exam, vehicle, policy) if entrant == "mpc" else None
    flights = []
    cases = itertools.product(exam.PATHS.values(), exam.CONDITIONS.values())
    for index, (path, condition) in enumerate(cases):
        if entrant in exam.ENTRANTS:
            control = exam.ENTRANTS[entrant](vehicle)
        else:
            control = mpc(path) if mpc else _symtrack(policy, entrant)
        flights.append(exam.fly(control, params, path, condition, index))
    flown = [flight for flight in flights if np.isfinite(flight["rmse"])]
    mean = {key: float(np.mean([f[key] for f in flown or flights])) for key in flights[0]}
    return {
        "rmse mm": 1e3 * mean["rmse"],
        "lost": len(flights) - len(flown),
        "yaw rad": mean["yaw"],
        "chatter": mean["chatter"],
        "step us": mean["us"],
    }


def run() -> Rows:
    jobs = []
    for vehicle in VEHICLES:
        for label, option in (
            ("", "--airframe-symmetry"),
            (", no airframe symmetry", "--no-airframe-symmetry"),
        ):
            best = train(vehicle, f"{vehicle}{option}", "--seeds", SEEDS, option)
            for seed in range(SEEDS):
                policy = best.with_stem(f"{best.stem}-seed{seed}")
                laws = ["network"] if label else ["network", "geometric", *["mpc"] * (seed == 0)]
                jobs += [(law + label, seed, vehicle, law, policy) for law in laws]
        jobs += [(peer, "", vehicle, peer) for peer in ("se3-tuned", "raptor")]
    jobs.sort(key=lambda job: (job[2], job[0]))
    results = in_processes(sit, [job[2:] for job in jobs])
    return [
        {"vehicle": vehicle, "controller": label, "seed": seed} | result
        for (label, seed, vehicle, *_), result in zip(jobs, results, strict=True)
    ]
