"""The smoothest spline that meets conditions at its knots, by one banded solve.

The least integral of the r-th derivative squared has pieces of degree 2r − 1. At each knot, for
each order k below r, either derivative k is given or derivative 2r − 1 − k is continuous. Those
equations, on the pieces' own coefficients, stay accurate with a millisecond beside an hour. The
usual normal equations on the knots' derivatives lose the seventh power of that ratio.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgbtrf, dgbtrs
from scipy.special import comb, factorial

from symtrack_ros.geometry import Flags, Floats
from symtrack_ros.planning.pieces import powers

# From a cost's gradient in the pieces to its gradients in the log durations and the conditions.
PullBack = Callable[[Floats], tuple[Floats, Floats]]


class _Tables(NamedTuple):
    """For one order r. Equation j of knot i is row 2 r i + j − r, so both bandwidths are r."""

    shift: Floats  # (j, power): from a piece's coefficients to those about its end
    shift_rate: Floats  # its derivative by the log duration
    left: Floats  # (j, power × LAPACK's diagonals): equation j's entries under the piece before
    exponents: Floats  # of that piece's duration, on each diagonal
    own: Floats  # (4 r, power × diagonals): under the piece after, if continuous and if given
    factorials: Floats


@functools.cache
def _tables(order: int) -> _Tables:
    terms, diagonals = 2 * order, 3 * order + 1
    each = np.arange(terms)
    shift = comb(each, each[:, None])
    left, own = np.zeros((terms, terms, diagonals)), np.zeros((2, terms, terms, diagonals))
    j, power = np.triu_indices(terms)
    left[j, power, 3 * order - power + j] = shift[j, power]
    own[0, each, each, order] = -1.0
    k = each[:order]
    own[1, terms - 1 - k, k, 3 * order - 1 - 2 * k] = 1.0
    return _Tables(
        shift,
        shift * (each - each[:, None]),
        left.reshape(terms, -1),
        3.0 * order - np.arange(diagonals),
        own.reshape(2 * terms, -1),
        factorial(k)[:, None],
    )


class _Columns:
    """Columns that have the same conditions given, and so share a factorisation."""

    def __init__(self, given: Flags) -> None:
        knots, self.order = given.shape
        self.tables, order = _tables(self.order), self.order
        stated = np.concatenate([np.zeros_like(given), given[:, ::-1]], axis=1)
        self.joined = 1.0 - stated
        self.joined[0, :order] = 0.0  # nothing comes before the first knot
        shape = knots, 2 * order, -1
        self._left = (self.joined[1:] @ self.tables.left).reshape(knots - 1, *shape[1:])
        self._own = (np.hstack([self.joined, stated]) @ self.tables.own).reshape(shape)
        self._own[-1, order:, 2 * order] = 1.0  # a piece after the last, with no high powers

    def factor(self, durations: Floats) -> tuple[Floats, Floats]:
        band = self._own.copy()
        band[:-1] += self._left * (durations[:, None] ** self.tables.exponents)[:, None]
        band = band.reshape(-1, band.shape[2]).T
        return dgbtrf(band, self.order, self.order, overwrite_ab=True)[:2]

    def solve(self, factors: tuple[Floats, Floats], sides: Floats) -> Floats:
        """From (knots, equations, columns) to (knots, powers, columns)."""
        rows = np.zeros((sides.shape[2], sides.shape[0] * sides.shape[1])).T
        rows[: -self.order] = sides.reshape(rows.shape)[self.order :]
        solution, _ = dgbtrs(factors[0], self.order, self.order, rows, factors[1], overwrite_b=True)
        return solution.reshape(sides.shape)

    def solve_transposed(self, factors: tuple[Floats, Floats], sides: Floats) -> Floats:
        rows = sides.reshape(-1, sides.shape[2])
        solution, _ = dgbtrs(factors[0], self.order, self.order, rows, factors[1], trans=1)
        rows[: self.order], rows[self.order :] = 0.0, solution[: -self.order]
        return rows.reshape(sides.shape)


class Spline:
    """`conditions` are (knots, r, columns): each derivative below the r-th, or NaN if it is free.

    The first knot's value must be given. A `closed` spline's last knot is its first again.
    """

    def __init__(self, conditions: Floats, closed: bool = False) -> None:
        self.given, self.closed = ~np.isnan(conditions), closed
        knots, self.order, columns = conditions.shape
        # Each piece is solved for relative to the latest given value, to keep precision.
        latest = np.maximum.accumulate(self.given[:, 0] * np.arange(knots)[:, None])
        self._base = conditions[latest, 0, np.arange(columns)]
        self.values = np.where(self.given, conditions, 0.0)  # a derivative's may be changed
        pattern = self.given.copy()
        pattern[[0, -1]] |= closed
        alike = (self.given == self.given[..., :1]).all()
        self._groups = [
            (chosen, _Columns(pattern[..., chosen.start]))
            for chosen in ([slice(0, columns)] if alike else map(slice, *_each(columns)))
        ]

    def solve(self, durations: Floats) -> tuple[Floats, PullBack]:
        """The pieces, and the means to differentiate through them if the spline is not closed."""
        order, tables = self.order, _tables(self.order)
        sides = np.zeros((len(self.values), 2 * order, self.values.shape[2]))
        sides[1:, 0] = self._base[1:] - self._base[:-1]
        sides[:, order:-1] = (self.values / tables.factorials)[:, :0:-1]
        scale, pieces = powers(durations, 2 * order), np.empty_like(sides[1:])
        factors = [system.factor(durations) for _, system in self._groups]
        for (chosen, system), factored in zip(self._groups, factors, strict=True):
            pieces[..., chosen] = system.solve(factored, sides[..., chosen])[:-1] * scale
            if self.closed:
                self._close(pieces[..., chosen], scale, system, factored, chosen.start)
        pieces[:, 0] += self._base[:-1]

        def pull_back(gradient: Floats) -> tuple[Floats, Floats]:
            prices, paid = np.zeros_like(sides), np.empty_like(pieces)
            prices[:-1] = gradient * scale
            for (chosen, system), factored in zip(self._groups, factors, strict=True):
                prices[..., chosen] = system.solve_transposed(factored, prices[..., chosen].copy())
                paid[..., chosen] = prices[1:, :, chosen] * system.joined[1:, :, None]
            direct = gradient * np.arange(2 * order)[:, None]
            total = direct - tables.shift_rate.T @ (paid / scale)
            slopes = np.einsum("npc,npc->n", total, pieces)
            return slopes, prices[:, : order - 1 : -1] / tables.factorials

        return pieces, pull_back

    def _close(
        self,
        pieces: Floats,
        scale: Floats,
        system: _Columns,
        factors: tuple[Floats, Floats],
        column: int,
    ) -> None:
        """Add the response to those free derivatives at the seam that make it smooth."""
        free = np.flatnonzero(~self.given[0, :, column])
        rows = 2 * self.order - 1 - free
        units = np.zeros((len(pieces) + 1, 2 * self.order, len(free)))
        units[0, rows] = units[-1, rows] = np.eye(len(free))

        def jumps(pieces: Floats) -> Floats:
            return (system.tables.shift @ pieces[-1] / scale[-1] - pieces[0] / scale[0])[rows]

        if len(free):
            responses = system.solve(factors, units)[:-1] * scale
            pieces -= responses @ np.linalg.solve(jumps(responses), jumps(pieces))


def _each(columns: int) -> tuple[range, range]:
    return range(columns), range(1, columns + 1)
