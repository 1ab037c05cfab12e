"""Process start to ONNX file, with a cold and a warm cache; and PPO on the same task."""

import os
import statistics
import subprocess
import tempfile
import time

from bench.common import Rows, in_processes, train_command
from symtrack_ros.control.policy import load_policy

PPO_MULTIPLE = 20


def timed(vehicle: str, cache: str, *options: object) -> dict:
    command, out = train_command(vehicle, "timed", *options)
    started = time.time()
    process = subprocess.Popen(
        command, env=os.environ | {"XDG_CACHE_HOME": cache}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return {
        "s to ONNX": out.stat().st_mtime - started,
        "s to exit": time.time() - started,
        "peak MB": usage.ru_maxrss / 1024,
        "median error mm": 1e3 * load_policy(out).info.evaluation["network"]["position_median_m"],
    }


def _race(budget: float) -> list[tuple]:
    from bench.ppo import race

    return race("crazyflie", budget)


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
    (history,) = in_processes(_race, [(PPO_MULTIPLE * rows[0]["s to ONNX"],)])
    seconds, steps, error, lost = history[-1]
    ppo = {
        "s to exit": seconds,
        "median error mm": 1e3 * error,
        "M steps": steps / 1e6,
        "lost %": 100 * lost,
    }
    ratios = {"times cold": seconds / rows[0]["s to ONNX"], "times warm": seconds / warm}
    return [*rows, {"run": "Stable-Baselines3 PPO, to 5 cm or the time limit"} | ppo | ratios]
