"""Optimises one control law for several seeds side by side."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from symtrack_ros.control import loop
from symtrack_ros.geometry import Array
from symtrack_ros.geometry.layout import flatten, unflatten
from symtrack_ros.learning import compiler, rollout, soap
from symtrack_ros.learning.episodes import Episodes, Window
from symtrack_ros.learning.laws import Law, Matrices
from symtrack_ros.learning.rollout import Gains, Structure, WindowErrors
from symtrack_ros.learning.scenario import Cost
from symtrack_ros.learning.settings import Settings
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.multirotor import Multirotor

GAIN_RATE, WEIGHT_RATE = 0.12, 0.02  # peak learning rates; gains are tuned by their logarithms
WARM_UP = 10  # steps
CLIP = 1.5  # times the usual gradient norm
REFRESH_EVERY = 10  # steps between the optimiser's eigendecompositions
UNSTABLE, RETREAT = 0.2, 0.1  # m of median error; the share of the way back, at each such step
SOAP = soap.Options()


class LawProgress(NamedTuple):
    """All that one seed has learned, and all that it needs to go on."""

    parameters: Matrices  # the gains' log factors as one row, then the law's matrices
    moments: tuple[soap.Moments, ...]
    usual_norm: Array
    flights: Array  # (rows, vehicles), as the last window left them
    lost: Array  # (vehicles,)


class LawOptimiser:
    def __init__(
        self, law: Law, vehicle: Multirotor, settings: Settings, episodes: Episodes, cost: Cost
    ) -> None:
        action = ACTIONS[settings.action]
        constants = loop.Constants.of(vehicle, action)
        remembered = loop.commands_remembered(vehicle)
        structure = Structure(
            action, law.effort, remembered, constants, law.gains, *episodes.examples
        )
        self.law, self._steps = law, settings.steps
        self._base_gains = np.array(flatten(law.gains))
        shared = constants, list(cost.model_dump().values())
        self._shared = [np.array(flatten(tree), np.float32) for tree in shared]
        flights = np.zeros(
            (len(flatten(structure.example_flight())), settings.vehicles), np.float32
        )
        self.untrained = self.runs = [self._fresh(seed, flights) for seed in settings.each_seed()]
        windows = [episodes.window(0, settings.vehicles)] * len(self.runs)
        self._gradient = compiler.compiled(
            f"{law.name} {settings.action} {remembered} {len(vehicle.rotors)}",
            jax.vmap(functools.partial(rollout.gradient, structure), (0, 0, 0, 0, None, None)),
            *self._arguments(self.runs, windows),
        )

    def _fresh(self, seed: int, flights: Array) -> LawProgress:
        weights = self.law.initial_weights(np.random.default_rng(seed))
        parameters = np.log(self.law.initial_factors())[None], *weights
        moments = tuple(map(soap.Moments.zeros, parameters))
        return LawProgress(
            parameters, moments, np.zeros(()), flights, np.zeros(flights.shape[1], bool)
        )

    def _gain_values(self, run: LawProgress) -> Array:
        return self._base_gains * np.exp(run.parameters[0][0])

    def gains(self, run: LawProgress) -> Gains:
        return unflatten(self.law.gains, self._gain_values(run).tolist())

    def weights(self, run: LawProgress) -> Matrices:
        return self.law.weights(run.parameters[1:])

    def _arguments(
        self, runs: Sequence[LawProgress], windows: Sequence[Window]
    ) -> tuple[Array, ...]:
        per_seed = [
            (
                self._gain_values(run),
                self.weights(run),
                run.flights,
                (window.conditions, window.moments, window.restart | run.lost),
            )
            for run, window in zip(runs, windows, strict=True)
        ]
        return *jax.tree.map(lambda *arrays: np.array(arrays, np.float32), *per_seed), *self._shared

    def fly(
        self, runs: Sequence[LawProgress], windows: Sequence[Window]
    ) -> list[tuple[LawProgress, Matrices, WindowErrors]]:
        """For each seed: the flights one window on, the gradient in its parameters, the errors."""
        results = jax.device_get(self._gradient(*self._arguments(runs, windows)))
        outcomes = []
        for index, run in enumerate(runs):
            for_gains, for_weights, flights, rows = jax.tree.map(lambda x, i=index: x[i], results)
            errors = WindowErrors(*rows)
            gradients = (for_gains * self._gain_values(run))[None], *self.law.weights(for_weights)
            outcomes.append((run._replace(flights=flights, lost=errors.lost()), gradients, errors))
        return outcomes

    def learn(self, step: int, windows: Sequence[Window]) -> list[float]:
        """Take one optimiser step per seed; return each one's median position error (m)."""
        outcomes = self.fly(self.runs, windows)
        self.runs = [self._descend(run, gradients, step) for run, gradients, _ in outcomes]
        medians = [float(np.median(errors.position) ** 0.5) for *_, errors in outcomes]
        self.runs = [
            self._retreat(run) if median > UNSTABLE else run
            for run, median in zip(self.runs, medians, strict=True)
        ]
        return medians

    def _retreat(self, run: LawProgress) -> LawProgress:
        """Move the gains towards their start, as an unstable loop's gradient shows no way back."""
        factors, *weights = run.parameters
        factors = factors + RETREAT * (self.untrained[0].parameters[0] - factors)
        return run._replace(parameters=(factors, *weights))

    def _descend(self, run: LawProgress, gradients: Matrices, step: int) -> LawProgress:
        norm = np.sqrt(sum(np.square(gradient, dtype=float).sum() for gradient in gradients))
        if not 0 < norm < np.inf:
            return run
        usual = run.usual_norm or norm
        clipped = min(norm, CLIP * usual)
        schedule = min(1.0, (step + 1) / WARM_UP) * (1.0 - step / self._steps)
        rates = GAIN_RATE, *[WEIGHT_RATE * self.law.weight_pace] * (len(gradients) - 1)
        parameters, moments = [], []
        for matrix, state, gradient, rate in zip(
            run.parameters, run.moments, gradients, rates, strict=True
        ):
            direction, state = soap.direction(state, gradient * (clipped / norm), step, SOAP)
            parameters.append(matrix + schedule * rate * direction)
            moments.append(state if step % REFRESH_EVERY else soap.refreshed(state))
        return run._replace(
            parameters=(parameters[0], *self.law.decayed(tuple(parameters[1:]), schedule)),
            moments=tuple(moments),
            usual_norm=0.95 * usual + 0.05 * clipped,
        )
