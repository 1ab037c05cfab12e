"""A nonlinear MPC on CasADi, with symtrack's own model and estimator.

Multiple shooting with one Gauss-Newton iteration per step (the real-time iteration), condensed
into a QP with rotor limits. It predicts across the delay, and sees the true reference 0.72 s ahead,
which no other controller here does. `python -m bench.mpc` repeats the search that gave `WEIGHTS`.
"""

import types
from typing import NamedTuple

import casadi
import numpy as np
from scipy.optimize import minimize

from bench import flights
from bench.common import VEHICLES, in_processes
from symtrack_ros.control import loop
from symtrack_ros.control.estimator import Gain, correct, predict
from symtrack_ros.control.policy import PolicyInfo, load_policy
from symtrack_ros.geometry import IDENTITY, ZERO, Array
from symtrack_ros.geometry.layout import flatten, unflatten
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.rotors import Model
from symtrack_ros.vehicles.state import Reference, State

# With this, CasADi's symbols can be the components of symtrack's geometry.
casadi.SX.__array_namespace__ = lambda _: types.SimpleNamespace(
    sqrt=casadi.sqrt, where=casadi.if_else
)
INTERVALS = np.array([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8])  # control periods
ROTORS = ACTIONS["rotors"]


class Weights(NamedTuple):
    """The position error, in m, that is as bad as one unit of each."""

    velocity: float = 0.02
    yaw: float = 0.1
    rate: float = 0.008
    change: float = 0.08  # of thrust in one period, in hover thrusts
    torque_gain: float = 0.3  # no weight: a factor on the estimator's gains for unknown torque


WEIGHTS = {
    "crazyflie": Weights(0.1833, 0.0391, 0.0231, 0.0828, 0.4108),
    "hummingbird": Weights(0.0107, 0.2838, 0.0064, 0.0413, 0.41),
}


def _symbols(example: object) -> tuple[casadi.SX, object]:
    vector = casadi.SX.sym("x", len(flatten(example)))
    return vector, unflatten(example, casadi.vertsplit(vector))


class _InPlace:
    """Calls a dense CasADi function on NumPy's own memory; converting would cost more than it."""

    def __init__(self, function: casadi.Function) -> None:
        self._buffer, self._evaluate = function.buffer()
        self._outputs = [np.zeros(function.size_out(i)[::-1]) for i in range(function.n_out())]
        for index, output in enumerate(self._outputs):
            self._buffer.set_res(index, memoryview(output))

    def __call__(self, *inputs: Array) -> list[Array]:
        arrays = [np.ascontiguousarray(each, float) for each in inputs]
        for index, array in enumerate(arrays):
            self._buffer.set_arg(index, memoryview(array))
        self._evaluate()
        return self._outputs


class Mpc:
    def __init__(self, info: PolicyInfo) -> None:
        vehicle, self._gains = info.vehicle, info.geometric.estimator
        self._vehicle, self._constants = vehicle, loop.Constants.of(vehicle, ROTORS)
        self._hover, self._count = vehicle.weight / len(vehicle.rotors), len(vehicle.rotors)
        self._remembered = loop.commands_remembered(vehicle)
        self._ahead = np.concatenate([[0], np.cumsum(INTERVALS)]) + self._remembered - 1
        self._linearise = _InPlace(self._intervals())
        size = self._count * len(INTERVALS)
        shapes = {"h": casadi.Sparsity.dense(size, size), "a": casadi.Sparsity(0, size)}
        hessian, (slope, low, high) = casadi.MX.sym("h", size, size), casadi.MX.sym("v", size, 1, 3)
        solver = casadi.conic("qp", "daqp", shapes, {"error_on_fail": False})
        solution = solver(h=hessian, g=slope, lbx=low, ubx=high)["x"]
        self._solve = _InPlace(casadi.Function("solve", [hessian, slope, low, high], [solution]))

    def _begin(self, state: State, reference: Reference) -> loop.Memory:
        return loop.begin(self._constants.model, ROTORS, state, reference, self._remembered)

    def _intervals(self) -> casadi.Function:
        """Each interval's end state and errors, with their slopes in its start state and input.

        An input is the thrusts' offset from the reference's, in hover thrusts.
        """
        rest = Reference(State(ZERO, IDENTITY, ZERO, ZERO), self._vehicle.hover_thrusts().tolist())
        node = self._begin(rest.state, rest).estimate, rest.action
        guess, nodes = _symbols([node] * len(INTERVALS))
        goals, references = _symbols([rest] * len(self._ahead))
        tuning, weights = _symbols(Weights())
        values, slopes = [], []
        for index, (steps, (estimate, offset)) in enumerate(
            zip(INTERVALS.tolist(), nodes, strict=True)
        ):
            before, after = references[index : index + 2]
            thrusts = [
                0.5 * (a + b) + self._hover * x
                for a, b, x in zip(before.action, after.action, offset, strict=True)
            ]
            model = Model.of(self._vehicle, steps * self._vehicle.period)
            end, goal = predict(model, self._gains, estimate, thrusts), after.state
            errors = (
                end.state.position - goal.position,
                (end.state.velocity - goal.velocity) * weights.velocity,
                (end.state.rate - goal.rate) * weights.rate,
                (goal.attitude.inverse() * end.state.attitude).sine_vector().z * weights.yaw,
            )
            values.append(
                casadi.vertcat(*flatten(end), casadi.vertcat(*flatten(errors)) * steps**0.5)
            )
            slopes.append(casadi.jacobian(values[-1], casadi.vertcat(*flatten(nodes[index]))).T)
        outputs = [casadi.densify(casadi.horzcat(*parts)) for parts in (values, slopes)]
        return casadi.Function("intervals", [guess, goals, tuning], outputs, {"cse": True})

    def _improve(self, guess: Array, start: Array, goals: Array, weights: Weights) -> Array:
        """One iteration on `guess`, which has a row of state and input per interval."""
        count, size = self._count, len(start)
        values, slopes = self._linearise(guess, goals, weights)
        slopes, inputs = slopes.reshape(*values.shape, -1), guess[:, size:].ravel()
        # Each node's change, as an affine map of all the inputs' changes.
        maps = np.zeros((len(guess), guess.shape[1], len(inputs) + 1))
        maps[:, size:, :-1] = np.eye(len(inputs)).reshape(len(guess), count, -1)
        following, residuals = np.outer(start, np.eye(len(inputs) + 1)[-1]), []
        for index, node in enumerate(maps):
            node[:size] = following
            node[:size, -1] -= guess[index, :size]
            outputs = slopes[index] @ node
            outputs[:, -1] += values[index]
            following = outputs[:size]
            residuals.append(outputs[size:])
        changes = np.eye(len(inputs), len(inputs) + 1) - np.eye(
            len(inputs), len(inputs) + 1, -count
        )
        changes[count:, -1] = inputs[count:] - inputs[:-count]
        changes *= weights.change / np.sqrt(INTERVALS).repeat(count)[:, None]
        system = 1e2 * np.vstack([*residuals, changes])
        normal = system.T @ system
        # Strictly inside the limits, where the model's own clipping has a slope.
        planned = 0.5 * (goals[1:, 13:] + goals[:-1, 13:]).ravel() + self._hover * inputs
        bounds = (
            (share * self._vehicle.max_thrust - planned) / self._hover for share in (0.05, 0.999)
        )
        (step,) = self._solve(normal[:-1, :-1], normal[-1, :-1], *bounds)
        return np.nan_to_num(guess + maps @ np.append(step, 1.0), nan=1e4)

    def flying(self, rows: Array, weights: Weights) -> flights.Control:
        """A controller for one flight. `rows` is its reference at the control rate, and beyond."""
        model, memory, guess = self._constants.model, None, None
        torque = Gain(*(weights.torque_gain * gain for gain in self._gains.angular_acceleration))
        gains = self._gains._replace(angular_acceleration=torque)

        def control(step: int, measured: State) -> list[float]:
            nonlocal memory, guess
            goals = rows[step + self._ahead]
            if guess is None or np.abs(guess).max() > 1e3:  # at the start, or after diverging
                planned = [Reference(State.from_columns(r[:13]), r[13:]) for r in goals.tolist()]
                memory, idle = memory or self._begin(measured, planned[0]), [0.0] * self._count
                nodes = [(self._begin(each.state, each).estimate, idle) for each in planned[:-1]]
                guess = np.array([flatten(node) for node in nodes])
            memory = memory._replace(estimate=correct(gains, memory.estimate, measured))
            estimate = memory.estimate
            for command in reversed(memory.commands[:-1]):
                estimate = predict(model, self._gains, estimate, command)
            guess = self._improve(guess, np.array(flatten(estimate)), goals, weights)
            command = (
                goals[:2, 13:].mean(axis=0) + self._hover * guess[0, -self._count :]
            ).tolist()
            memory = loop.advance(self._constants, ROTORS, self._gains, memory, command)
            return command

        return control


def tune(name: str) -> Weights:
    """Minimise the policy's own trade of error against chatter, on flights other than the exam."""
    info = load_policy(name).info
    mpc, cases = Mpc(info), flights.cases(info.vehicle, seed=1, count=4, seconds=5.0)
    # The policy trains on vehicles that are slow in every way at once, so two of these are.
    slow = {"mass": 1.2, "inertia": 1.2, "motor_time_constant": 1.3, "delay": 1.6}
    true = flights.scaled(info.vehicle, slow)
    cases[2:] = [case._replace(true=true) for case in cases[2:]]

    def cost(logs: Array) -> float:
        weights = Weights(*np.exp(logs))
        scores = [flights.fly(case, mpc.flying(case.rows, weights)) for case in cases]
        total = np.mean(
            [np.hypot(s.position, np.hypot(0.05 * s.chatter, 0.15 * s.yaw)) for s in scores]
        )
        print(
            name, np.round(weights, 4), f"{total:.5f}", np.mean(scores, axis=0).round(4), flush=True
        )
        return total

    start = np.log(Weights())
    simplex = [start, *(start + 0.8 * np.eye(len(start)))]
    options = {"initial_simplex": simplex, "maxfev": 50}
    return Weights(
        *np.exp(minimize(cost, start, method="Nelder-Mead", options=options).x).round(4).tolist()
    )


if __name__ == "__main__":
    print(dict(zip(VEHICLES, in_processes(tune, zip(VEHICLES, strict=True)), strict=True)))
