"""How wrong the vehicle file may be: position RMSE in PyBullet, with one thing wrong at a time."""

from bench import flights
from bench.common import VEHICLES, Rows, in_processes
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import ZERO

FACTORS = {
    "delay": (0, 1.5, 2, 2.5, 3),
    "mass": (0.5, 0.7, 1.3, 1.5),
    "inertia": (0.5, 0.7, 1.5, 2),
    "motor_time_constant": (0.3, 0.5, 1.5, 2),
}


def sweep(name: str) -> list[float | str]:
    policy = load_policy(name)
    tracker, vehicle, results = Tracker(policy), policy.info.vehicle, []
    (case,) = flights.cases(vehicle, seed=5, count=1)
    for key, factors in FACTORS.items():
        for factor in factors:
            wrong = case._replace(true=flights.scaled(vehicle, {key: factor}), wind=ZERO)
            error = flights.fly(
                wrong, flights.tracking(tracker, case.rows), policy.info.action
            ).position
            results.append(round(1e3 * error, 1) if error < 0.5 else "lost")
    return results


def run() -> Rows:
    names = [*VEHICLES, *(f"{vehicle}-rates" for vehicle in VEHICLES)]
    labels = [f"{key} x {factor}" for key, factors in FACTORS.items() for factor in factors]
    table = zip(labels, *in_processes(sweep, zip(names, strict=True)), strict=True)
    return [dict(zip(["true over file; mm", *names], row, strict=True)) for row in table]
