"""One whole control step through RotorPy's interface, beside RotorPy's own SE3Control."""

import time

import numpy as np
from rotorpy.controllers.quadrotor_control import SE3Control
from rotorpy.trajectories.lissajous_traj import TwoDLissajous
from rotorpy.vehicles.crazyflie_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor

from bench.common import Rows
from symtrack_ros.interop.rotorpy import PolicyController


def run() -> Rows:
    """In flight the simulator runs between steps and cools the caches; in a replay it does not."""
    controllers = {
        "SE3Control": SE3Control(quad_params),
        "PolicyController": PolicyController("crazyflie"),
        "PolicyController, geometric": PolicyController("crazyflie", "geometric"),
    }
    path, rows = TwoDLissajous(A=1, B=0.5, a=1, b=2), []
    for name, controller in controllers.items():
        state = {
            "x": np.zeros(3),
            "v": np.zeros(3),
            "q": np.array([0, 0, 0, 1.0]),
            "w": np.zeros(3),
        }
        state |= {"wind": np.zeros(3), "rotor_speeds": np.full(4, 1788.5)}
        plant, inputs, flying, replaying = (
            Multirotor(quad_params, state, "cmd_motor_thrusts"),
            [],
            [],
            [],
        )
        for step in range(3000):
            inputs.append((step / 100, state, path.update(step / 100)))
            started = time.perf_counter()
            command = controller.update(*inputs[-1])
            flying.append(time.perf_counter() - started)
            state = plant.step(state, command, 0.01)
        for arguments in inputs:
            started = time.perf_counter()
            controller.update(*arguments)
            replaying.append(time.perf_counter() - started)
        rows.append({"controller": name})
        for label, seconds in ("in flight", flying), ("replayed", replaying):
            rows[-1][f"{label} us"] = 1e6 * float(np.median(seconds))
            rows[-1][f"{label} ratio"] = rows[-1][f"{label} us"] / rows[0][f"{label} us"]
    return rows
