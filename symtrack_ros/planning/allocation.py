"""Shares time among a spline's pieces by gradient descent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs
from scipy.optimize import fmin_l_bfgs_b
from scipy.special import perm

from symtrack_ros.geometry import Flags, Floats, Indices
from symtrack_ros.planning.pieces import energy
from symtrack_ros.planning.spline import Spline

Cost = Callable[[Floats], tuple[float, Floats]]  # of durations; and its gradient in their logs
_FARTHEST = 8.0  # that one descent moves a log duration, so that no trial step overflows


class Spans(NamedTuple):
    """Groups of pieces whose durations have a stated sum."""

    of_piece: Indices
    totals: Floats  # s; NaN for a group that may take any time

    @staticmethod
    def between(times: Floats) -> "Spans":
        """From each knot's time, or NaN. The first is given, and what follows the last is open."""
        given = ~np.isnan(times)
        return Spans(np.cumsum(given[:-1]) - 1, np.append(np.diff(times[given]), np.nan))

    def open(self) -> Flags:
        return np.isnan(self.totals)[self.of_piece]

    def shared(self) -> Flags:
        """Which pieces divide a stated time among themselves."""
        return ~self.open() & (np.bincount(self.of_piece) > 1)[self.of_piece]

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.of_piece, values, len(self.totals))[self.of_piece]

    def fitted(self, durations: Floats) -> Floats:
        """Scaled to the totals."""
        scaled = durations / self.sums(durations) * self.totals[self.of_piece]
        return np.where(np.isnan(scaled), durations, scaled)


def descend(cost: Cost, durations: Floats, spans: Spans, blur: float, evaluations: int) -> Floats:
    """The best durations that L-BFGS finds in about so many evaluations of the cost.

    Among close waypoints, a change to one duration alone is a jolt, and far stiffer than a change
    of pace. So steps are smoothed over `blur` seconds, which evens out the cost's curvature.
    """
    stated, mean = ~spans.open(), durations.mean()
    mass, any_stated = durations / mean, stated.any()
    links = blur**2 / (0.5 * mean * (durations[1:] + durations[:-1]))
    diagonal = mass + np.append(links, 0.0) + np.append(0.0, links)
    # LAPACK's wrapper wants an off-diagonal even for one piece.
    factors, root = dpttrf(diagonal, -links if len(links) else np.zeros(1))[:2], 0.1 * np.sqrt(mass)
    best = np.inf, durations

    def smoothed(values: Floats) -> Floats:
        return dpttrs(*factors, dpttrs(*factors, values)[0] * mass)[0]

    def evaluate(step: Floats) -> tuple[float, Floats]:
        nonlocal best
        trial = durations * np.exp(smoothed(step * root).clip(-_FARTHEST, _FARTHEST))
        trial = spans.fitted(trial) if any_stated else trial
        value, slopes = cost(trial)
        if value < best[0]:
            best = value, trial
        if any_stated:
            slopes = slopes - stated * trial * spans.sums(slopes) / spans.sums(trial)
        return value, smoothed(slopes) * root

    with np.errstate(all="ignore"):
        fmin_l_bfgs_b(evaluate, np.zeros(len(durations)), maxfun=evaluations, pgtol=1e-9, factr=1e5)
    return best[1]


def smoothest_durations(spline: Spline, durations: Floats, spans: Spans) -> Floats:
    """Mellinger and Kumar's allocation: the least snap for the stated totals, from a first guess.

    An optimal piece's cost falls with its duration at the rate of its Hamiltonian, which is
    constant along it, so the gradient needs no further solve.
    """
    order = spline.order
    k = np.arange(1, order + 1)
    signs = np.where(k == order, 1.0, 2.0) * (-1.0) ** (order - k + 1)
    factors = signs * perm(k, k) * perm(2 * order - k, 2 * order - k)
    still = np.where(spans.open(), durations, np.nan)  # these stay as they are
    groups = np.where(spans.open(), len(spans.totals) + np.arange(len(still)), spans.of_piece)
    spans = Spans(groups, np.append(spans.totals, still))

    def log_cost(durations: Floats) -> tuple[float, Floats]:
        pieces, weights = spline.solve(durations)[0], durations ** (1 - 2 * order)
        total = np.einsum("npc,npc->n", pieces, energy(order) @ pieces) @ weights + 1e-300
        slopes = np.einsum("nkc,nkc,k->n", pieces[:, k], pieces[:, 2 * order - k], factors)
        return np.log(total), slopes * weights / total

    return descend(log_cost, spans.fitted(durations), spans, 0.0, 200)
