"""Process start to ONNX file, with a cold and a warm cache; and PPO on the same task."""

import os
import statistics
import tempfile
import time

from bench.common import Rows, in_processes, measure, train_command
from symtrack_ros.control.policy import load_policy

PPO_MULTIPLE = 20


def timed(vehicle: str, cache: str, *options: object) -> dict:
    command, out = train_command(vehicle, "timed", *options)
    started = time.time()
    seconds, memory = measure(*command, env=os.environ | {"XDG_CACHE_HOME": cache})
    return {
        "s to ONNX": out.stat().st_mtime - started,
        "s to exit": seconds,
        "peak MB": memory,
        "median error mm": 1e3 * load_policy(out).info.evaluation["network"]["position_median_m"],
    }


def _race(help: str, budget: float) -> dict:
    from bench.ppo import race

    history = race("crazyflie", help, budget)
    there = [seconds for seconds, _, error, lost in history if error <= 0.05 and lost <= 0.05]
    return {
        "run": f"PPO, {help}",
        "s to exit": history[-1][0],
        "M steps": history[-1][1] / 1e6,
        "median error mm": 1e3 * min(error for _, _, error, _ in history),
        "s to 5 cm": there[0] if there else float("inf"),
    }


def run() -> Rows:
    with tempfile.TemporaryDirectory() as cache:
        rows = [{"run": "crazyflie, cold"} | timed("crazyflie", cache)]
        for vehicle, seed in ("crazyflie", 1), ("crazyflie", 2), ("hummingbird", 3):
            rows.append(
                {"run": f"{vehicle}, seed {seed}, warm"} | timed(vehicle, cache, "--seed", seed)
            )
        warm = statistics.median(row["s to ONNX"] for row in rows[1:])
        timed("crazyflie", cache, "--seeds", 5, "--steps", 60)
        rows.append({"run": "crazyflie, 5 seeds, warm"} | timed("crazyflie", cache, "--seeds", 5))
    jobs = [(help, PPO_MULTIPLE * warm) for help in ("paper", "features", "estimator")]
    for row in in_processes(_race, jobs, workers=1):
        rows.append(row | {"times our warm run": row["s to 5 cm"] / warm})
    return rows
