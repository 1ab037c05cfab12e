"""`symtrack train` on a GPU, from the process's start to the ONNX file. It needs JAX for CUDA."""

import subprocess
import sys
import tempfile

from bench.common import Rows
from bench.training import timed

RUNS = {
    "recipe, empty cache": ("crazyflie",),
    "recipe, warm": ("crazyflie", "--seed", 1),
    "recipe, 4,096 vehicles, empty cache": ("crazyflie", "--vehicles", 4096),
    "recipe, 4,096 vehicles, warm": ("crazyflie", "--vehicles", 4096, "--seed", 1),
    "Astrobee by gradients, empty cache": ("astrobee",),
    "particle by PPO, 4 seeds, empty cache": ("particle", "--learner", "ppo", "--seeds", 4),
}


def run() -> Rows:
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    if subprocess.run(probe, capture_output=True, text=True).stdout.strip() != "gpu":
        return [{"run": "skipped, as JAX finds no GPU"}]
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for name, (vehicle, *options) in RUNS.items():
            rows.append({"run": name} | timed(vehicle, cache, *options))
            print(rows[-1], file=sys.stderr, flush=True)
    return rows
