"""Each function that the manual names, on a small and a large input drawn at random."""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.airframes import draw
from bench.common import Rows
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.learning.simulator import Simulator
from symtrack_ros.planning.minimum_snap import minimum_snap
from symtrack_ros.planning.mission import Mission, Waypoint, load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.planning.replanning import replan, stop
from symtrack_ros.symmetry import rigid
from symtrack_ros.symmetry.check import check_reduction
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import REST, Reference

SEED, PATIENCE = 9203, 1.0  # s spent repeating each
Jobs = Iterator[tuple[str, Callable[[], Any]]]  # each is timed before the next is made


def planning(rng: np.random.Generator, folder: Path) -> Jobs:
    for rotors, count in (4, 7), (16, 3000):
        vehicle, points = draw(rng, 0.5 * rotors, rotors), rng.uniform(0.5, 3.0, (count, 3))
        (folder / "v.yaml").write_text(json.dumps(vehicle.model_dump()))
        rows = "".join(f"  - {point}\n" for point in points.round(3).tolist())
        (folder / "m.yaml").write_text(f"waypoints:\n{rows}")
        mission, goals = Mission(waypoints=points.tolist()), [Waypoint(position=(1, 1, 1))]
        plan = plan_mission(mission, vehicle)
        times, size = np.linspace(0, plan.duration, 100 * count), f"{count} waypoints"
        yield f"load_vehicle, {rotors} rotors", lambda: load_vehicle(folder / "v.yaml")
        yield f"check_reduction, {rotors} rotors", lambda: check_reduction(vehicle, rigid.SE2_R)
        yield f"load_mission, {size}", lambda: load_mission(folder / "m.yaml")
        yield f"minimum_snap, {size}, timed", lambda: minimum_snap(points, np.arange(count))
        yield f"minimum_snap, {size}, untimed", lambda: minimum_snap(points, 2.0 * count)
        yield f"plan_mission, {size}", lambda: plan_mission(mission, vehicle)
        yield f"Plan.sample, {len(times)} rows", lambda: plan.sample(times)
        yield f"replan, from {size}", lambda: replan(plan, 2.0, goals)
        yield f"stop, from {size}", lambda: stop(plan, 2.0)


def control() -> Jobs:
    for name in "particle", "hummingbird-rates", "astrobee":
        policy, clock = load_policy(name), itertools.count()
        tracker, hover = Tracker(policy), Reference(REST, policy.info.vehicle.rest_action())
        yield f"load_policy, {name}", lambda: load_policy(name)
        yield f"Tracker(), {name}", lambda: Tracker(policy)
        yield (
            f"Tracker.step, {name}",
            lambda: tracker.step(next(clock) * tracker.period, REST, hover),
        )


def simulation(rng: np.random.Generator) -> Jobs:
    import gymnasium
    import jax

    import symtrack_ros.interop.gymnasium  # noqa: F401, as it registers the environments

    vehicle = draw(rng, 1.3, 6)
    for count in 2, 5000:
        simulator, state = Simulator(vehicle), np.tile(np.c_[list(REST.columns())], count)
        hover = np.tile(vehicle.hover_thrusts()[:, None], count)
        fleet, commands = simulator.start(state, hover), np.stack([hover] * 200)
        yield (
            f"Simulator.run, 200 steps of {count}",
            lambda: jax.block_until_ready(simulator.run(fleet, commands)),
        )
    one = gymnasium.make("symtrack/Tracking-v0", vehicle=vehicle)
    many = gymnasium.make_vec("symtrack/Tracking-v0", 2000, vehicle=vehicle)
    for label, environment in ("one environment", one), ("2000 environments", many):
        environment.reset(seed=0)
        action = np.zeros(environment.action_space.shape, np.float32)
        yield f"Gymnasium's step, {label}", lambda: environment.step(action)


def interfaces(rng: np.random.Generator, folder: Path) -> Jobs:
    import gymnasium
    import torch

    from symtrack_ros.interop.gymnasium_samples import gymnasium_samples
    from symtrack_ros.interop.rotorpy import PolicyController
    from symtrack_ros.interop.torch import export_policy
    from symtrack_ros.symmetry.discovery.search import discover

    controller, clock, zero = PolicyController("hummingbird"), itertools.count(), np.zeros(3)
    state = {"x": zero, "v": zero, "q": np.array([0.0, 0, 0, 1]), "w": zero}
    flat = dict.fromkeys(["x", "x_dot", "x_ddot", "x_dddot", "x_ddddot"], zero)
    flat |= {"yaw": 0.0, "yaw_dot": 0.0, "yaw_ddot": 0.0}
    yield "PolicyController.update", lambda: controller.update(next(clock) / 100, state, flat)
    for count in 2000, 100_000:
        samples = gymnasium_samples("Acrobot-v1", count)
        yield f"discover, {count} transitions", lambda: discover(samples)
    environment = gymnasium.make("symtrack/Tracking-v0", vehicle=draw(rng, 0.7, 4))
    (inputs,), (outputs,) = environment.observation_space.shape, environment.action_space.shape
    for width in 16, 1024:
        sizes = itertools.pairwise([inputs, width, width, outputs])
        layers = (part for size in sizes for part in (torch.nn.Linear(*size), torch.nn.Tanh()))
        module = torch.nn.Sequential(*layers)
        yield (
            f"export_policy, 2 × {width}",
            lambda: export_policy(module, environment, folder / "p.onnx", force=True),
        )


def run() -> Rows:
    rng, rows = np.random.default_rng(SEED), []
    with tempfile.TemporaryDirectory() as folder:
        here = Path(folder)
        for jobs in planning(rng, here), control(), simulation(rng), interfaces(rng, here):
            for name, job in jobs:
                seconds: list[float] = []
                while len(seconds) < 3 or sum(seconds[1:]) < PATIENCE:
                    started = time.perf_counter()
                    job()
                    seconds.append(time.perf_counter() - started)
                median = statistics.median(seconds[1:])
                rows.append({"function": name, "ms": 1e3 * median, "first ms": 1e3 * seconds[0]})
    return rows
