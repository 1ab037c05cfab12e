"""A nonlinear MPC on CasADi, with symtrack's own model and estimator.

One Gauss-Newton iteration per step (the real-time iteration), condensed into a QP with rotor
limits. It predicts across the delay, and sees the true reference 0.72 s ahead, which no other
controller here does. `python -m bench.mpc` repeats the search that gave `WEIGHTS`.
"""

import types
from typing import NamedTuple

import casadi
import numpy as np
from scipy.optimize import minimize

from bench import flights
from bench.common import VEHICLES, in_processes
from symtrack_ros.control import loop
from symtrack_ros.control.estimator import correct, predict
from symtrack_ros.control.policy import PolicyInfo, load_policy
from symtrack_ros.geometry import IDENTITY, ZERO, Array
from symtrack_ros.geometry.layout import flatten, unflatten
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.multirotor import Model
from symtrack_ros.vehicles.state import Reference, State

# With this, CasADi's symbols can be the components of symtrack's geometry.
casadi.SX.__array_namespace__ = lambda _: types.SimpleNamespace(
    sqrt=casadi.sqrt, where=casadi.if_else
)
INTERVALS = np.array([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8])  # control periods
ROTORS = ACTIONS["rotors"]


class Weights(NamedTuple):
    """The position error, in m, that is as bad as one unit of each."""

    velocity: float = 0.03
    yaw: float = 0.1
    rate: float = 0.002
    change: float = 0.03  # of thrust in one period, in hover thrusts


WEIGHTS = {"crazyflie": Weights(), "hummingbird": Weights()}


def _symbols(example: object) -> tuple[casadi.SX, object]:
    vector = casadi.SX.sym("x", len(flatten(example)))
    return vector, unflatten(example, casadi.vertsplit(vector))


class Mpc:
    def __init__(self, info: PolicyInfo) -> None:
        vehicle, self._gains = info.vehicle, info.geometric.estimator
        self._vehicle, self._constants = vehicle, loop.Constants.of(vehicle, ROTORS)
        self._hover, self._count = vehicle.weight / len(vehicle.rotors), len(vehicle.rotors)
        self._remembered = loop.commands_remembered(vehicle)
        rest = Reference(State(ZERO, IDENTITY, ZERO, ZERO), vehicle.hover_thrusts().tolist())
        self._ahead = np.concatenate([[0], np.cumsum(INTERVALS)]) + self._remembered - 1
        self._example = self._begin(rest.state, rest)
        self._linearise = self._residuals(rest)
        size = self._count * len(INTERVALS)
        shapes = {"h": casadi.Sparsity.dense(size, size), "a": casadi.Sparsity(0, size)}
        self._solve = casadi.conic("qp", "daqp", shapes, {"error_on_fail": False})

    def _begin(self, state: State, reference: Reference) -> loop.Memory:
        return loop.begin(self._constants.model, ROTORS, state, reference, self._remembered)

    def _residuals(self, rest: Reference) -> casadi.Function:
        """Decisions are the thrusts' offsets from the reference's, in hover thrusts."""
        start, estimate = _symbols(self._example.estimate)
        last, previous = _symbols(rest.action)
        goals, references = _symbols([rest] * len(self._ahead))
        decisions, offsets = _symbols([rest.action] * len(INTERVALS))
        tuning, weights = _symbols(Weights())
        residuals = []
        for index, (steps, offset) in enumerate(zip(INTERVALS.tolist(), offsets, strict=True)):
            before, after = references[index : index + 2]
            thrusts = [
                0.5 * (a + b) + self._hover * x
                for a, b, x in zip(before.action, after.action, offset, strict=True)
            ]
            model = Model.of(self._vehicle, steps * self._vehicle.period)
            estimate = predict(model, self._gains, estimate, thrusts)
            state, goal = estimate.state, after.state
            errors = [
                *(state.position - goal.position),
                *((state.velocity - goal.velocity) * weights.velocity),
                *((state.rate - goal.rate) * weights.rate),
                (goal.attitude.inverse() * state.attitude).sine_vector().z * weights.yaw,
                *((a - b) * weights.change / steps for a, b in zip(offset, previous, strict=True)),
            ]
            residuals += [error * steps**0.5 for error in errors]
            previous = offset
        vector = 1e2 * casadi.vertcat(*residuals)
        outputs = [vector, casadi.densify(casadi.jacobian(vector, decisions))]
        return casadi.Function("f", [decisions, start, last, goals, tuning], outputs, {"cse": True})

    def flying(self, rows: Array, weights: Weights) -> flights.Control:
        """A controller for one flight. `rows` is its reference at the control rate, and beyond."""
        model, memory = self._constants.model, None
        offsets = np.zeros((len(INTERVALS), self._count))

        def control(step: int, measured: State) -> list[float]:
            nonlocal memory, offsets
            now = Reference(State.from_columns(rows[step, :13].tolist()), rows[step, 13:].tolist())
            memory = memory or self._begin(measured, now)
            memory = memory._replace(estimate=correct(self._gains, memory.estimate, measured))
            estimate = memory.estimate
            for command in reversed(memory.commands[:-1]):
                estimate = predict(model, self._gains, estimate, command)
            goals = rows[step + self._ahead]
            planned = 0.5 * (goals[1:, 13:] + goals[:-1, 13:])
            # Strictly inside the limits, where the model's own clipping has a slope.
            low, high = (
                (share * model.max_thrust - planned) / self._hover for share in (0.01, 0.999)
            )
            offsets = np.clip(offsets, low, high)
            arguments = offsets.ravel(), flatten(estimate), offsets[0], goals.ravel(), list(weights)
            residuals, jacobian = (x.full() for x in self._linearise(*arguments))
            bounds = {"lbx": (low - offsets).ravel(), "ubx": (high - offsets).ravel()}
            change = self._solve(h=jacobian.T @ jacobian, g=jacobian.T @ residuals, **bounds)["x"]
            offsets = offsets + np.nan_to_num(change.full()).reshape(offsets.shape)
            command = (planned[0] + self._hover * offsets[0]).tolist()
            memory = loop.advance(self._constants, ROTORS, self._gains, memory, command)
            return command

        return control


def tune(name: str) -> Weights:
    """Minimise the policy's own trade of error against chatter, on flights that are not the exam's."""
    info = load_policy(name).info
    mpc, cases = Mpc(info), flights.cases(info.vehicle, seed=1, count=4, seconds=5.0)

    def cost(logs: Array) -> float:
        weights = Weights(*np.exp(logs))
        scores = [flights.fly(case, mpc.flying(case.rows, weights)) for case in cases]
        total = np.mean(
            [np.hypot(s.position, np.hypot(0.05 * s.chatter, 0.15 * s.yaw)) for s in scores]
        )
        print(
            name, np.round(weights, 4), f"{total:.5f}", np.mean(scores, axis=0).round(4), flush=True
        )
        return min(total, 1.0)

    start = np.log(Weights())
    simplex = [start, *(start - 0.8 * np.eye(len(start)))]
    options = {"initial_simplex": simplex, "maxfev": 40}
    return Weights(
        *np.exp(minimize(cost, start, method="Nelder-Mead", options=options).x).round(4).tolist()
    )


if __name__ == "__main__":
    print(dict(zip(VEHICLES, in_processes(tune, zip(VEHICLES, strict=True)), strict=True)))
