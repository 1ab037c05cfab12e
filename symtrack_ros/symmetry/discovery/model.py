"""A model of an MDP, fitted to some transitions, that judges a symmetry on the others."""

from __future__ import annotations

import itertools
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from symtrack_ros.geometry import Floats
from symtrack_ros.symmetry.discovery.events import Events
from symtrack_ros.symmetry.discovery.polynomial import Polynomial, term_count

Verdict = Literal["holds", "broken", "undetermined"]
TOLERANCE = 0.02  # of the usual size of a change of state, or of the reward's spread
_BLOCKS = 60  # of transitions in a row, as neighbours are alike; every third is held out
_SETTLING = 20  # transitions for each quadratic term
_ROUGH = 0.1  # of the reward's variance: if more is unexplained, neighbours judge it too
_POLISHING = 200  # transitions
_MOST_STRETCH = 2.0  # beyond this, images lie where there are no data to check them


class Samples(NamedTuple):
    """Transitions, in the order in which they came. Arrays are (transitions, entries)."""

    state: Floats
    action: Floats  # one-hot if `discrete`, and otherwise within ±1
    reward: Floats  # (transitions,)
    after: Floats
    terminal: Floats  # (transitions,): 1 if `after` ends the episode
    discrete: bool


class CandidateTest(NamedTuple):
    verdict: Verdict
    asymmetry: float  # the largest in any output, as a share of that output's usual size
    bound: float  # what that is below, at two standard errors


def whitening(vectors: Floats, floor: float) -> Floats:
    """(rank, entries): to coordinates of mean square 1, without directions under `floor`."""
    sizes = np.sqrt(np.square(vectors).mean(axis=0))
    scales = np.where(sizes > 0, 1 / np.maximum(sizes, 1e-300), 0.0)
    variances, axes = np.linalg.eigh((vectors * scales).T @ (vectors * scales) / len(vectors))
    kept = variances > floor**2 * variances.max(initial=0)
    return (axes[:, kept] / np.sqrt(variances[kept])).T * scales


def _gauss_newton_step(misfits: Floats, *terms: tuple[Floats, Floats]) -> Floats:
    """For a matrix, where misfit [n, o] has the slope Σ left[n, o, i] right[n, j] in entry [i, j].

    Summing over the outputs o first spares most of the work of forming those slopes.
    """
    count, size = terms[0][1].shape
    normal: np.ndarray = np.zeros((size * size, size * size))  # at first by (i, k) and (j, l)
    for (left, right), (other_left, other_right) in itertools.product(terms, repeat=2):
        lefts = (left.swapaxes(1, 2) @ other_left).reshape(-1, size * size)
        rights = (right[:, :, None] * other_right[:, None]).reshape(count, -1)
        normal += lefts.T @ (rights if len(lefts) > 1 else rights.sum(axis=0, keepdims=True))
    normal = normal.reshape((size,) * 4).swapaxes(1, 2).reshape(normal.shape)
    normal[np.diag_indices_from(normal)] += 1e-3 * count
    gradient = sum((misfits[:, None] @ left)[:, 0].T @ right for left, right in terms)
    return np.linalg.solve(normal, np.ravel(gradient)).reshape(size, size)


class TransitionModel:
    """It works on whitened states, in which a symmetry of the data is about orthogonal.

    Its outputs are the whitened change of state, and the reward.
    """

    def __init__(self, samples: Samples) -> None:
        self.to_white = whitening(samples.state, 1e-5)
        state = samples.state @ self.to_white.T
        after = samples.after @ self.to_white.T
        self.size, change = len(self.to_white), after - state
        self.weights = whitening(change, 1e-4)
        spread = samples.reward.std()
        reward = (samples.reward - samples.reward.mean()) / (spread if spread > 1e-9 else 1.0)
        self._inputs = np.hstack([state, samples.action])
        self._outputs = np.column_stack([change, reward])
        self._blocks = np.arange(len(state)) * _BLOCKS // len(state)
        self._held = self._blocks % 3 == 1
        fitted = ~self._held
        self._law = Polynomial.best(self._inputs[fitted], self._outputs[fitted])
        self.offset = float(np.linalg.norm(state.mean(axis=0)))  # from the origin; at most 1
        self._endings = Events(after, samples.terminal, samples.terminal)
        self._prizes: Events | None = None
        self.errors = np.ones(len(self.weights) + 1)  # mean squares on held-out transitions
        if self._law:
            self._squares = self._squared(
                self._law(self._inputs[self._held]) - self._outputs[self._held]
            )
            self.errors = self._squares.mean(axis=0)
            self._probes = self._inputs[fitted][:: max(fitted.sum() // _POLISHING, 1)]
            self._expected = self._law(self._probes)
            if self.errors[-1] > _ROUGH:
                surprise = np.abs(self._law(self._inputs)[:, -1] - reward)
                self._prizes = Events(self._inputs, reward, surprise * (surprise > 1))

    @property
    def is_usable(self) -> bool:
        """Whether it explains enough of the motion that a symmetry of it would mean something."""
        return bool(self._law and len(self.weights) and np.median(self.errors[:-1]) < 0.3)

    @property
    def is_settled(self) -> bool:
        """Whether the fit's own error is too small to hide a symmetry, or to look like its lack."""
        assert self._law
        fitted = ~self._held
        own = self._squared(self._law(self._inputs[fitted]) - self._outputs[fitted]).mean(axis=0)
        enough = fitted.sum() >= _SETTLING * term_count(self._inputs.shape[1], 2)
        return bool(enough and (self.errors < TOLERANCE**2 + 1.5 * own).all())

    def linearised(self) -> tuple[Floats, Floats]:
        """The mean slopes of the change of state, in the state and in the action."""
        assert self._law
        slopes = self._law.slopes(self._inputs[:: 1 + len(self._inputs) // 4000]).mean(axis=0)
        return slopes[:-1, : self.size], slopes[:-1, self.size :]

    def _squared(self, misfits: Floats) -> Floats:
        return np.square(np.column_stack([misfits[:, :-1] @ self.weights.T, misfits[:, -1]]))

    def is_checkable(self, state_map: Floats) -> bool:
        if not np.isfinite(state_map).all():
            return False
        stretches = np.linalg.svd(state_map, compute_uv=False)
        return bool(1 / _MOST_STRETCH < stretches[-1] <= stretches[0] < _MOST_STRETCH)

    def polished(self, state_map: Floats, action_map: Floats) -> tuple[Floats, float]:
        """L by Gauss–Newton on f(L s, K a) = L f(s, a) and r(L s, K a) = r(s, a); its misfit."""
        assert self._law
        size, (states, actions) = self.size, np.split(self._probes, [self.size], axis=1)
        weights = np.zeros((len(self.errors), size + 1))
        weights[:-1, :-1], weights[-1, -1] = self.weights, 1.0
        weights /= np.sqrt(self.errors + TOLERANCE**2)[:, None]
        best, least = state_map, np.inf
        for _ in range(15):
            images = np.hstack([states @ state_map.T, actions @ action_map.T])
            wanted = np.column_stack([self._expected[:, :-1] @ state_map.T, self._expected[:, -1]])
            misfits = (self._law(images) - wanted) @ weights.T
            misfit = float(np.sqrt(np.square(misfits).mean()))
            best, improved = (state_map if misfit < least else best), misfit < 0.9 * least
            least = min(misfit, least)
            if not improved:
                break
            in_image = weights @ self._law.slopes(images)[..., :size]
            state_map = state_map - _gauss_newton_step(
                misfits, (in_image, states), (-weights[None, :, :-1], self._expected[:, :-1])
            )
            if not self.is_checkable(state_map):
                break
        return best, least

    def check(self, state_map: Floats, action_map: Floats) -> CandidateTest:
        """How much worse the held-out transitions are predicted by way of their images."""
        assert self._law
        held = self._held
        states, actions = np.split(self._inputs[held], [self.size], axis=1)
        predicted = self._law(np.hstack([states @ state_map.T, actions @ action_map.T]))
        predicted[:, :-1] = predicted[:, :-1] @ np.linalg.inv(state_map).T
        excess, error = self._mean(self._squared(predicted - self._outputs[held]) - self._squares)
        allowed = TOLERANCE**2 + 0.1 * self.errors  # so little is lost in what the model misses
        verdict: Verdict = "holds" if (excess + 2 * error < allowed).all() else "undetermined"
        if self._prizes and self.errors[-1] > 0.5 and not self._prizes.are_predictable:
            verdict = "undetermined"
        if (
            (excess - 3 * error > TOLERANCE**2).any()
            or self._endings.break_under(state_map)
            or (self._prizes and self._prizes.break_under(block_diag(state_map, action_map)))
        ):
            verdict = "broken"
        sizes = (float(np.sqrt(each.max(initial=0))) for each in (excess, excess + 2 * error))
        return CandidateTest(verdict, *sizes)

    def _mean(self, values: Floats) -> tuple[Floats, Floats]:
        """Over the held-out transitions, with its standard error."""
        blocks = self._blocks[self._held]
        means = np.array([values[blocks == each].mean(axis=0) for each in np.unique(blocks)])
        return means.mean(axis=0), means.std(axis=0, ddof=1) / np.sqrt(len(means))
