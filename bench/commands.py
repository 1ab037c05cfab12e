"""Every command on a small and a large input, drawn at random, from the process's start."""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np

from bench.common import OUT, SYMTRACK, Rows, in_processes, measure
from symtrack_ros.tables import write_table

SEED = 4117
# In this order, as later ones read what earlier ones wrote.
COMMANDS = {
    "--help": "--help",
    "train, 4 rotors at 100 Hz, cold": "train small.yaml --out small.onnx",
    "train, the same, warm": "train small.yaml --out small.onnx --seed 1 --force",
    "train, 16 rotors at 400 Hz, cold": "train large.yaml --out large.onnx",
    "train, rates, cold": "train small.yaml --action rates --out rates.onnx",
    "plan, 6 waypoints": "plan few.csv --vehicle small.yaml --out few-plan.csv",
    "plan, with a preview": "plan few.csv --vehicle small.yaml --preview few.png",
    "plan, 5,000 waypoints, checked": "plan many.csv --vehicle large.yaml",
    "plan, 5,000 waypoints, written": "plan many.csv --vehicle small.yaml --out many-plan.csv",
    "plan, 5,000 waypoints, polynomials": "plan many.csv --vehicle small.yaml --polynomials p.csv",
    "fly, 6 waypoints": "fly few.csv --policy small.onnx --out short",
    "fly, 6 waypoints at 400 Hz": "fly few.csv --policy large.onnx --out fast",
    "fly, 10 minutes": "fly long.yaml --policy small.onnx --out long",
    "fly, excitation": "fly excitation --policy small.onnx --out shaken",
    "fly, rehearsed": "fly few.csv --policy rates.onnx --autopilot px4 --out rehearsal",
    "evaluate, short": "evaluate short --out report",
    "evaluate, 10 minutes": "evaluate long --out report",
    "evaluate, ten of those": "evaluate" + " long" * 10 + " --out report",
    "evaluate, a table of 200,000 rows": "evaluate log.csv --out report",
    "replay, short": "replay short",
    "replay, 10 minutes": "replay long --out replayed.csv",
    "identify, excitation, cold": "identify shaken --vehicle small.yaml --out fitted.yaml",
    "identify, the same, warm": "identify shaken --vehicle small.yaml --out again.yaml",
    "identify, 10 minutes": "identify long --vehicle small.yaml --out refitted.yaml",
    "discover, 4 rotors": "discover small.yaml --out found-small",
    "discover, 16 rotors": "discover large.yaml --out found-large",
    "discover, a flight": "discover shaken --out found-flight",
    "discover, D3": "discover D3 --out found-d3",
    "discover, D32": "discover D32 --out found-d32",
    "study faults, one flight each": "study faults --task rates.onnx --seeds 1 --out faults",
}


def write_inputs(folder: Path) -> None:
    """In a process of its own, as a child's peak memory is never less than its parent's."""
    from bench.airframes import draw
    from bench.evaluation import write_csv

    rng = np.random.default_rng(SEED)
    large = draw(rng, 9.0, 16).model_dump() | {"control_rate": 400, "delay": 0.015}
    curve = {"amplitude": [2, 1.5, 0.4], "cycles": [3, 4, 5], "period": 30, "laps": 20}
    files = {
        "small": draw(rng, 0.9, 4).model_dump(),
        "large": large,
        "long": {"lissajous": curve | {"yaw_amplitude": 1.0}},
    }
    for name, content in files.items():
        (folder / f"{name}.yaml").write_text(json.dumps(content))
    for name, count in ("few", 6), ("many", 5000):
        points = rng.uniform([-1, -1, 0.8], [1, 1, 2], (count, 3))
        write_table(folder / f"{name}.csv", ["x", "y", "z"], [points])
    write_csv(folder / "log.csv", 200_000)


def run() -> Rows:
    folder, rows = OUT / "commands", []
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    in_processes(write_inputs, [(folder,)])
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    for name, line in COMMANDS.items():
        seconds, memory = measure(*SYMTRACK, *shlex.split(line), cwd=folder, env=environment)
        rows.append({"command": name, "s": seconds, "peak MB": memory})
        if line.startswith("fly"):
            metrics = json.loads((folder / line.split()[-1] / "metrics.json").read_text())
            rows[-1] |= {"s flown": metrics["duration_s"], "mm": 1e3 * metrics["position_rmse_m"]}
    return rows
