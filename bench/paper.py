"""The tracking paper's study on its three tasks, with five seeds; then on many more flights."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.common import OUT, ROOT, Rows, in_processes

TASKS = "particle", "astrobee", "quadrotor"
MORE_FLIGHTS, DATASET = 1000, 2  # the study flies dataset 0, and its settings were tuned on 1


def more_flights(task: str, out: Path) -> dict:
    """Twenty flights' mean depends on how far away they happen to start."""
    import jax
    import onnx

    from symtrack_ros.learning import compiler, dense
    from symtrack_ros.learning.mdp import flights, paper
    from symtrack_ros.learning.mdp.environment import Environment

    unseen = flights.evaluation_environment(Environment(paper.TASKS[task]))

    def fly(actor: dense.Layers) -> flights.Flights:
        law = lambda batch: dense.forward(actor, unseen.observe(batch))  # noqa: E731
        return flights.fly(unseen, law, MORE_FLIGHTS, DATASET)

    compiled, table = compiler.jit(fly), []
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


def best_for_the_particle() -> dict:
    """Those flights under the best forces, found with the whole curve known: a convex problem."""
    import jax
    import jax.numpy as jnp

    from symtrack_ros.learning.mdp import flights, paper
    from symtrack_ros.learning.mdp.environment import Environment

    task, steps, rounds = paper.PARTICLE, 300, 1500  # every start is over within 15 s
    unseen, period = flights.evaluation_environment(Environment(task)), task.vehicle.period
    start = unseen.episodes(unseen.start(flights.keys(DATASET)[0], MORE_FLIGHTS))
    times = period * jnp.arange(steps)[:, None]
    goal = jnp.stack(start.curve[0].position_at(times)[0], 1)

    def error(force: jax.Array) -> jax.Array:
        before = period * (jnp.cumsum(force, 0) - force) + jnp.stack(start.state.velocity)
        moved = period * (before + 0.5 * period * force)
        gap = jnp.stack(start.state.position) + jnp.cumsum(moved, 0) - moved - goal
        return jnp.sqrt(jnp.sum(gap**2, 1) + 1e-8).sum() / (task.steps * MORE_FLIGHTS)

    def descend(index: int, state: tuple) -> tuple:
        """Projected Adam."""
        force, mean, square = state
        gradient = jax.grad(error)(force)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        step = 0.1 * (1 - index / rounds) ** 2 * mean / (jnp.sqrt(square) + 1e-20)
        return jnp.clip(force - step, -1, 1), mean, square

    force, _, _ = jax.lax.fori_loop(0, rounds, descend, (jnp.zeros_like(goal),) * 3)
    return {"task": "particle, best forces", "position mean cm": 100 * float(error(force))}


def run() -> Rows:
    """Each study prints its own table."""
    environment = os.environ | {"SYMTRACK_PLUGINS": str(ROOT / "bench/plain_twist.py")}
    shutil.rmtree(OUT / "paper", ignore_errors=True)
    for task in TASKS:
        arguments = [*f"study paper --task {task} --seeds 5 --out".split(), OUT / "paper" / task]
        command = [sys.executable, "-m", "symtrack_ros", *arguments]
        subprocess.run(command, check=True, env=environment)
    rows = in_processes(more_flights, [(task, OUT / "paper" / task) for task in TASKS])
    return rows + in_processes(best_for_the_particle, [()])
