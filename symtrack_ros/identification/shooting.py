"""Multiple shooting: the simulator's misfit in each window, its Jacobian, and the best fit.

Each window's first state is unknown too. Taking it as measured would bias the fit, since the
controller's next commands answer the same noise. So is a steady gust in each window, whose usual
size is learned from the log.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import lsq_linear

from symtrack_ros.geometry import Array, Flags, Floats, Vec3
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.identification.unknowns import Dynamics
from symtrack_ros.identification.windows import BLOCK, MARGIN, STEPS, WARMING, Windows
from symtrack_ros.learning import compiler
from symtrack_ros.learning.batches import stack_rows, unstack_rows
from symtrack_ros.vehicles.plant import TYPICAL_NOISE
from symtrack_ros.vehicles.state import STATE, State

_BATCH = 32  # windows in one call, so that one compilation serves any log
_LEAST_NOISE = 0.5 * np.ravel(TYPICAL_NOISE)  # a smoothed log is no truer than that
_OUTLIER = 4.0  # times the usual mean square, at which a window counts half
_ITERATIONS, _SETTLED = 40, 0.05  # at most; and the fall in chi-squared that ends them
_OWN = 18  # a window's own unknowns: its first state, then its gust
_GUSTS = np.repeat([0.5, 5.0], 3)  # m/s² and rad/s², at first


class Fit(NamedTuple):
    spreads: Floats  # (unknowns,), from the prior
    starts: Floats  # (windows, `_OWN`), from each window's first guess
    gusts: Floats  # (6,), their standard deviation
    deviations: Floats  # (unknowns,), standard, in spreads

    def restarted(self, windows: Windows) -> Fit:
        return self._replace(starts=np.zeros((windows.size, _OWN)))


class Shooting:
    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics, self.unknowns = dynamics, dynamics.unknowns()
        self.bounds = np.array([[u.spreads(u.low), u.spreads(u.high)] for u in self.unknowns]).T
        self._compiled = compiler.jit(self._linearised)
        self._has_run = False  # until then, each thread would trace and compile for itself

    def _misfits(self, variables: Array, windows: Windows) -> Array:
        """(STEPS, 12, lanes), from (unknowns + `_OWN`, lanes)."""
        dynamics, like = self._dynamics, variables[0]
        values = {u.name: u.value(x, jnp) for u, x in zip(self.unknowns, variables, strict=False)}
        # As `delay_shares` does, a delay splits each step between two commands.
        delay = values.get("output_lag", values["delay"])
        late = MARGIN + jnp.arange(WARMING + STEPS)[:, None] - delay / dynamics.period
        commands = _between(windows.commands, late)
        actuators = dynamics.settled(values, list(commands[0]), Vec3(*windows.rates[0]))

        def warm(rows: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
            before = unstack_rows(actuators, rows)
            after = dynamics.warm(values, before, list(given[0]), Vec3(*given[1]))
            return stack_rows(after, like), None

        if flatten(actuators):
            given = commands[:WARMING], windows.rates
            actuators = unstack_rows(
                actuators, jax.lax.scan(warm, stack_rows(actuators, like), given)[0]
            )
        position, turn, velocity, rate, push, twist = map(
            Vec3._make, jnp.split(variables[-_OWN:], 6)
        )
        guess = State.from_columns(list(windows.start))
        start = State(
            position, guess.attitude.turned(turn), guess.velocity + velocity, guess.rate + rate
        )
        first = stack_rows((start, actuators), like)

        def step(rows: Array, command: Array) -> tuple[Array, Array]:
            state, before = unstack_rows((start, actuators), rows)
            rows = stack_rows(
                dynamics.step(values, state, before, list(command), (push, twist)), like
            )
            return rows, rows[STATE]

        path = jnp.concatenate([first[None, :13], jax.lax.scan(step, first, commands[WARMING:])[1]])
        lagged = windows.places - values.get("rate_lag", 0.0) / dynamics.period
        sampled = _between(path[:, :10], windows.places), _between(path[:, 10:], lagged)
        ours = State.from_columns(jnp.unstack(jnp.concatenate(sampled, axis=1), axis=1))
        theirs = State.from_columns(jnp.unstack(windows.samples, axis=1))
        turned = (theirs.attitude.inverse() * ours.attitude).chord()
        parts = ours.position - theirs.position, turned, ours.velocity - theirs.velocity
        return jnp.stack(flatten((parts, ours.rate - theirs.rate)), axis=1) * windows.present

    def _linearised(self, variables: Array, windows: Windows) -> tuple[Array, Array]:
        """Forward mode, with a lane for each window and variable."""
        count = len(variables)
        lanes = jax.tree.map(lambda array: jnp.repeat(array, count, axis=-1), (variables, windows))
        tangents = jnp.tile(jnp.eye(count), _BATCH)
        misfits, slopes = jax.jvp(lambda x: self._misfits(x, lanes[1]), (lanes[0],), (tangents,))
        return misfits[..., ::count], slopes.reshape(STEPS, 12, _BATCH, count)

    def linearised(
        self, spreads: Floats, starts: Floats, windows: Windows
    ) -> tuple[Floats, Floats]:
        """(windows, STEPS, 12), and its slope in each variable. A runaway's are large and flat."""
        variables = np.vstack([np.tile(spreads[:, None], windows.size), starts.T])

        def batch(first: int) -> tuple[Floats, Floats]:
            chosen = (first + np.arange(_BATCH)) % windows.size
            given = variables[:, chosen], windows.take(chosen)
            misfit, slope = self._compiled(*jax.tree.map(lambda x: x.astype(np.float32), given))
            return np.moveaxis(np.asarray(misfit), 2, 0), np.moveaxis(np.asarray(slope), 2, 0)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) if self._has_run else 1) as pool:
            batches = zip(*pool.map(batch, range(0, windows.size, _BATCH)), strict=True)
        misfit, slope = (np.concatenate(each)[: windows.size] for each in batches)
        self._has_run = True
        wild = ~(np.abs(slope).max(axis=(1, 2, 3)) < 1e6)
        misfit[wild], slope[wild] = 1e3, 0.0
        return misfit.astype(float), slope

    def fit(self, windows: Windows, free: Flags, before: Fit | None = None) -> Fit:
        """Levenberg–Marquardt over the `free` unknowns and each window's own.

        The noise is estimated anew at each step, and so are the gusts if any unknown is free.
        """
        unfitted = np.zeros(len(free))
        first = Fit(unfitted, np.zeros((windows.size, _OWN)), _GUSTS, unfitted)
        spreads, starts, gusts, _ = before or first
        misfit, slope = self.linearised(spreads, starts, windows)
        damping, columns = 1.0, np.flatnonzero(np.append(free, [True] * _OWN))

        def equations(misfit: Floats, slope: Floats, spreads: Floats, starts: Floats) -> _Normal:
            weighted = misfit * weights, slope[..., columns] * weights[..., None]
            return _Normal(*weighted, spreads[free], starts, gusts)

        for _ in range(_ITERATIONS):
            weights = _weights(misfit, windows)
            normal = equations(misfit, slope, spreads, starts)
            while damping < 1e7:
                change, moves = normal.step(self.bounds[:, free], damping)
                trial = spreads.copy()
                trial[free] += change
                result = self.linearised(trial, starts + moves, windows)
                # A step is judged as if the windows' own unknowns had caught up with it.
                least = equations(*result, trial, starts + moves).least
                if least < 0.5 * (normal.least + normal.cost) + _SETTLED:
                    break
                damping *= 8.0
            else:
                break
            spreads, starts, (misfit, slope) = trial, starts + moves, result
            gusts, damping = normal.gusts(starts) if free.any() else gusts, damping / 3.0
            if normal.cost - least < _SETTLED:
                break
        deviations = unfitted.copy()
        deviations[free] = normal.deviations()
        return Fit(spreads, starts, gusts, deviations)


def _between(table: Array, places: Array) -> Array:
    """(places, columns, lanes), from (rows, columns, lanes) by straight lines."""
    rows = jnp.floor(places)[:, None].astype(int).clip(0, len(table) - 2)
    before, after = (jnp.take_along_axis(table, each, 0, mode="clip") for each in (rows, rows + 1))
    return before + (after - before) * (places[:, None] - rows)


def _weights(misfit: Floats, windows: Windows) -> Floats:
    """One over each component's usual misfit, and less for a window with a knock or a glitch."""
    counts = windows.present.sum(axis=0).T
    squares = np.square(misfit).sum(axis=1) / counts.clip(1)
    noise = np.maximum(np.median(squares, axis=0), _LEAST_NOISE**2)
    levels = (squares / noise).sum(axis=1) / (counts > 0).sum(axis=1)
    # A misfit that drifts, as the model's own errors do, is worth fewer samples than noise is.
    products = (misfit[:, 1:] * misfit[:, :-1]).sum(axis=1) / counts.clip(1)
    likeness = (np.median(products, axis=0) / noise).clip(0.0, 0.96)
    worth = (1 - likeness) / (1 + likeness)
    return np.sqrt(worth / noise / (1.0 + np.square(levels / _OUTLIER))[:, None])[:, None]


class _Normal:
    """The normal equations, with each window's own unknowns eliminated."""

    def __init__(
        self, misfit: Floats, slope: Floats, spreads: Floats, starts: Floats, gusts: Floats
    ) -> None:
        rows = np.concatenate([slope, misfit[..., None]], axis=-1).reshape(
            len(slope), STEPS * 12, -1
        )
        products, self._count = rows.swapaxes(1, 2) @ rows, slope.shape[-1] - _OWN
        own, shared = slice(self._count, -1), [*range(self._count), -1]
        priors, coupling = np.append([1e-2] * 12, gusts**-2), products[:, own][..., shared]
        coupling[..., -1] += priors * starts
        covariances = np.linalg.inv(products[:, own, own] + np.diag(priors))
        self._moves = covariances @ coupling
        shown = 1.0 - np.diagonal(covariances, axis1=1, axis2=2) * priors
        self._shown = shown[:, 12:].sum(axis=0)
        reduced = products[:, shared][..., shared] - coupling.swapaxes(1, 2) @ self._moves
        self._matrices, self._gradients = reduced[:, :-1, :-1], reduced[:, :-1, -1]
        self._spreads, penalty = spreads, spreads @ spreads + (priors * starts**2).sum()
        #: chi-squared; and the least that the windows' own unknowns alone could make it
        self.cost, self.least = (each[:, -1, -1].sum() + penalty for each in (products, reduced))

    def _matrix(self, chosen: Flags | slice = slice(None)) -> Floats:
        return self._matrices[chosen].sum(axis=0) + np.eye(self._count)

    def gusts(self, starts: Floats) -> Floats:
        """MacKay's update: their squares, over how many of them the samples show."""
        variances = np.square(starts[:, 12:]).sum(axis=0) / self._shown.clip(1e-3)
        return np.sqrt(variances).clip(1e-4 * _GUSTS, 10 * _GUSTS)

    def step(self, bounds: Floats, damping: float) -> tuple[Floats, Floats]:
        change, spreads = np.zeros(0), self._spreads
        if self._count:
            matrix, gradient = self._matrix(), self._gradients.sum(axis=0) + spreads
            root = np.linalg.cholesky(matrix + damping * np.eye(self._count))
            target = -np.linalg.solve(root, gradient)
            change = lsq_linear(root.T, target, tuple(bounds - spreads), "bvls").x
        return change, -(self._moves @ np.append(change, 1.0))

    def deviations(self) -> Floats:
        """The larger of what the curvature says, and of a jackknife over blocks of windows."""
        blocks = np.arange(len(self._gradients)) // BLOCK
        centred = self._gradients - self._gradients.mean(axis=0)
        shifts = [
            np.linalg.solve(self._matrix(blocks != block), centred[blocks == block].sum(axis=0))
            for block in range(blocks[-1] + 1)
        ]
        curvature = np.diag(np.linalg.inv(self._matrix()))
        return np.sqrt(np.maximum(curvature, np.square(shifts).sum(axis=0)))
