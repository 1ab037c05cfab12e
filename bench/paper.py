"""The tracking paper's study on its three tasks, with five seeds; then on many more flights."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.common import OUT, ROOT, Rows, in_processes

TASKS, MORE_FLIGHTS = ("particle", "astrobee", "quadrotor"), 1000


def more_flights(task: str, out: Path) -> dict:
    """Twenty flights' mean depends on how far away they happen to start."""
    import jax
    import onnx

    from symtrack_ros.learning import compiler
    from symtrack_ros.learning.mdp import flights, network, paper
    from symtrack_ros.learning.mdp.environment import Environment

    unseen = flights.evaluation_environment(Environment(paper.TASKS[task]))

    def fly(actor: network.Layers) -> flights.Flights:
        law = lambda batch: network.forward(actor, unseen.observe(batch))  # noqa: E731
        return flights.fly(unseen, law, MORE_FLIGHTS, dataset=2)

    compiled, table = jax.jit(fly, compiler_options=compiler.options()), []
    for path in sorted(out.glob("runs/reduced-seed*.onnx")):
        parts = [onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer]
        actor = [
            np.c_[weights, biases] for weights, biases in zip(parts[::2], parts[1::2], strict=True)
        ]
        flown = jax.device_get(compiled(actor))
        settled = flown.rms(settled=True).position.mean()
        table.append([flown.errors.position.mean(), settled, flown.lost.mean()])
    mean, settled, lost = (100 * np.mean(table, axis=0)).tolist()
    return {"task": task, "position mean cm": mean, "settled RMS cm": settled, "lost %": lost}


def run() -> Rows:
    """Each study prints its own table."""
    environment = os.environ | {"SYMTRACK_PLUGINS": str(ROOT / "bench/plain_twist.py")}
    shutil.rmtree(OUT / "paper", ignore_errors=True)
    for task in TASKS:
        arguments = [
            "study",
            "paper",
            "--task",
            task,
            "--seeds",
            "5",
            "--out",
            OUT / "paper" / task,
        ]
        command = [sys.executable, "-m", "symtrack_ros", *arguments]
        subprocess.run(command, check=True, env=environment)
    return in_processes(more_flights, [(task, OUT / "paper" / task) for task in TASKS])
