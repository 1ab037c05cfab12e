"""A trained policy as a RotorPy controller. RotorPy itself is not imported."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry.straight_line import straight_line
from symtrack_ros.planning.flatness import Flat, reference_from_flat
from symtrack_ros.vehicles import Multirotor
from symtrack_ros.vehicles.rotors import Model
from symtrack_ros.vehicles.state import ATTITUDE

_STATE_KEYS = ("x", "q", "v", "w")
_FLAT_KEYS = ("x", "x_dot", "x_ddot", "x_dddot", "x_ddddot")
# For each action, what RotorPy's matching control abstraction reads from a command.
_OUTPUTS: dict[str, dict[str, int | slice]] = {
    "rotors": {"cmd_motor_thrusts": slice(None)},
    "rates": {"cmd_thrust": 0, "cmd_w": slice(1, None)},
}


class PolicyController:
    """Use a `rotors` policy with `cmd_motor_thrusts`, and a `rates` policy with `cmd_ctbr`.

    `policy` is a shipped name or a path. `law="geometric"` flies the file's geometric controller.
    Given RotorPy's `k_eta`, a `rotors` policy also returns rotor speeds, which RotorPy's default
    abstraction needs, and the other keys that its plots read.
    One instance flies one vehicle, and starts afresh when `t` goes back.
    """

    def __init__(
        self,
        policy: str | Path,
        law: str = "network",
        device: str = "cpu",
        k_eta: float | None = None,
    ) -> None:
        self.policy = load_policy(policy, device)
        vehicle = self.policy.info.vehicle
        if not isinstance(vehicle, Multirotor):
            raise SymtrackError(f"RotorPy flies multirotors, and {policy} is for a {vehicle.kind}")
        self._tracker = Tracker(self.policy, law)
        self._outputs = _OUTPUTS[self.policy.info.action]
        self._k_eta, self._allocation = k_eta, vehicle.allocation()
        model = Model.of(vehicle)
        self._flatness = straight_line(
            lambda flat: (reference_from_flat(model, flat, level_heading=True),),
            Flat.from_derivatives(np.zeros((5, 4))),
        )

    def update(
        self, t: float, state: Mapping[str, Any], flat_output: Mapping[str, Any]
    ) -> dict[str, Any]:
        yaw = flat_output["yaw"], flat_output["yaw_dot"], flat_output.get("yaw_ddot", 0.0)
        flat = np.concatenate([flat_output[key] for key in _FLAT_KEYS], dtype=float).tolist()
        measured = np.concatenate([state[key] for key in _STATE_KEYS], dtype=float).tolist()
        if (len(measured), len(flat)) != (13, 15):
            raise SymtrackError("each vector must have three entries, and the quaternion four")
        try:
            (reference,) = self._flatness([*flat, *map(float, yaw)])
        except (ArithmeticError, ValueError):  # free fall, or an infinite yaw
            reference = None
        command = np.array(self._tracker.step_flat(float(t), measured, reference))
        result = {key: command[part] for key, part in self._outputs.items()}
        if self._k_eta and "cmd_motor_thrusts" in result:
            wrench = self._allocation @ command
            result |= {
                "cmd_motor_speeds": np.sqrt(command / self._k_eta),
                "cmd_thrust": wrench[0],
                "cmd_moment": wrench[1:],
                "cmd_q": np.array((reference or measured)[ATTITUDE]),
            }
        return result
