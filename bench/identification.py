"""Identify, retrain and fly in RotorPy, from files that are 30% wrong; and fit real flights."""

import collections
import dataclasses
import importlib
import time
from pathlib import Path

import numpy as np
from rotorpy.vehicles.multirotor import Multirotor
from scipy.spatial.transform import Rotation

from bench.common import OUT, VEHICLES, Rows, exam_path, train
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.identification.fitting import identify
from symtrack_ros.logs.reading import read_log
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.tables import write_table
from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import STATE_COLUMNS

PERIOD, DELAY_STEPS = 0.01, 2
WRONG = "mass", "inertia", "motor_time_constant", "delay", "drag"
SIGNS = (1, -1, 1, -1, 1), (-1, 1, -1, 1, -1), (-1, -1, -1, -1, 1)  # of each one's error
MISSIONS = "figure_eight", "lissajous", "tour"


def fly(name: str, policy_file: Path, mission: str, seed: int) -> tuple[np.ndarray, float]:
    """RotorPy's vehicle, with noisy odometry. Return the log's rows and the true position RMSE."""
    params = importlib.import_module(f"rotorpy.vehicles.{name}_params").quad_params
    policy, rng = load_policy(policy_file), np.random.default_rng(seed)
    # Every policy gets one path, with the feedforward of its own file.
    plan = plan_mission(load_mission(mission), policy.info.vehicle)
    if mission != "excitation":
        curve = plan_mission(load_mission(mission), load_vehicle(name)).curve
        plan = dataclasses.replace(plan, curve=curve)
    times = np.arange(0, plan.duration, PERIOD)
    references, hover = plan.sample(times), np.full(4, params["mass"] * 9.81 / 4)
    state = {"x": references[0, :3], "q": references[0, 3:7], "v": np.zeros(3), "w": np.zeros(3)}
    state |= {"wind": np.zeros(3), "rotor_speeds": np.sqrt(hover / params["k_eta"])}
    plant, tracker = Multirotor(params, state, "cmd_motor_thrusts", aero=True), Tracker(policy)
    in_transit, rows, errors = collections.deque([hover] * DELAY_STEPS), [], []
    for now, reference in zip(times.tolist(), references.tolist(), strict=True):
        x, turn, v, w = rng.normal(0, [[0.001], [0.005], [0.02], [0.03]], (4, 3))
        q = (Rotation.from_quat(state["q"]) * Rotation.from_rotvec(turn)).as_quat()
        seen = np.concatenate([state["x"] + x, q, state["v"] + v, state["w"] + w]).tolist()
        in_transit.append(np.array(tracker.step_flat(now, seen, reference)))
        rows.append([now, *seen, *in_transit[-1]])
        errors.append(np.linalg.norm(state["x"] - reference[:3]))
        state = plant.step(state, {"cmd_motor_thrusts": in_transit.popleft()}, PERIOD)
    return np.array(rows), float(np.sqrt(np.mean(np.square(errors[200:]))))


def error_mm(name: str, policy: Path) -> float:
    return 1e3 * float(np.mean([fly(name, policy, mission, 1)[1] for mission in MISSIONS]))


def closed_loop(name: str) -> Rows:
    true, rows = load_vehicle(name), []
    best = error_mm(name, train(name, f"{name}-true"))
    for case, signs in enumerate(SIGNS):
        keys = true.model_dump()
        for key, sign in zip(WRONG, signs, strict=True):
            keys[key] = (np.array(keys[key]) * (1 + 0.3 * sign)).tolist()
        wrong, log = Vehicle.model_validate(keys), OUT / "identification" / f"{name}-{case}.csv"
        first = train(wrong, f"{name}-wrong-{case}")
        table, _ = fly(name, first, "excitation", case)
        write_table(log, ["t", *STATE_COLUMNS, "u1", "u2", "u3", "u4"], [table])
        started = time.perf_counter()
        fitted = identify(read_log(log, needed="command"), wrong).vehicle
        seconds = time.perf_counter() - started
        moments = np.diag(fitted.inertia) / np.diag(true.inertia) - 1
        rows.append(
            {
                "vehicle": name,
                "wrong by": " ".join("+-"[sign < 0] for sign in signs),
                "mass %": 100 * (fitted.mass / true.mass - 1),
                "worst inertia %": 100 * moments[np.abs(moments).argmax()],
                "lag %": 100 * (fitted.motor_time_constant / true.motor_time_constant - 1),
                "delay ms": 1e3 * (fitted.delay - true.delay),
                "fit s": seconds,
                "wrong file mm": error_mm(name, first),
                "fitted mm": error_mm(name, train(fitted, f"{name}-fitted-{case}")),
                "true file mm": best,
            }
        )
    return rows


def real_flights() -> Rows:
    rows = []
    for path in sorted((exam_path().parents[1] / "data").glob("nanobench_*.csv")):
        result = identify(read_log(path, needed="command"), load_vehicle("crazyflie"))
        rows += [{"log": path.stem, "model": model} | x for model, x in result.held_out.items()]
    return rows


def run() -> Rows:
    return [row for name in VEHICLES for row in closed_loop(name)] + real_flights()
