"""Polynomial regression. A linear map takes a polynomial to another of the same degree, so a
fit to symmetric data is as symmetric as the truth, however roughly it fits."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from symtrack_ros.geometry import Floats

MOST_TERMS, SAMPLES_PER_TERM = 1800, 5
_DEGREES = range(2, 6)
_RIDGE = 1e-9  # inputs may be tied, as a one-hot action's or a cosine and a sine are


def term_count(inputs: int, degree: int) -> int:
    return math.comb(inputs + degree, degree)


class Polynomial:
    """Arrays are (samples, entries)."""

    def __init__(self, inputs: Floats, outputs: Floats, degree: int) -> None:
        self.degree, self._width = degree, inputs.shape[1]
        self._powers = [
            term
            for each in range(degree + 1)
            for term in itertools.combinations_with_replacement(range(self._width), each)
        ]
        self._index = {term: place for place, term in enumerate(self._powers)}
        self._factors = np.array([(self._index[t[:-1]], t[-1]) for t in self._powers[1:]]).T
        terms = self._terms(inputs, degree)
        gram = terms @ terms.T
        gram[np.diag_indices_from(gram)] += _RIDGE * (gram.diagonal() + len(inputs))
        self._coefficients = cho_solve(cho_factor(gram), terms @ outputs)
        self._slopes = np.zeros(
            (term_count(self._width, degree - 1), outputs.shape[1], self._width)
        )
        for term, coefficient in zip(self._powers, self._coefficients, strict=True):
            for factor, power in Counter(term).items():
                at = term.index(factor)
                self._slopes[self._index[term[:at] + term[at + 1 :]], :, factor] = (
                    power * coefficient
                )

    @staticmethod
    def best(inputs: Floats, outputs: Floats) -> "Polynomial | None":
        """Of the degree that predicts best; None if there are too few samples for any."""
        (count, width), errors = inputs.shape, {}
        most = min(MOST_TERMS, count // SAMPLES_PER_TERM)
        affordable = [degree for degree in _DEGREES if term_count(width, degree) <= most]
        if term_count(width, max(affordable, default=0)) > 500:  # too dear to try several
            affordable = affordable[-1:]
        for degree in affordable if len(affordable) > 1 else ():
            trial = Polynomial(inputs[count // 4 :], outputs[count // 4 :], degree)
            squares = np.square(trial(inputs[: count // 4]) - outputs[: count // 4]).mean(axis=0)
            errors[degree] = np.log(squares + 1e-5 * np.square(outputs).mean(axis=0) + 1e-30).sum()
        chosen = min(affordable, key=lambda degree: errors.get(degree, 0) + 0.1 * degree, default=0)
        return Polynomial(inputs, outputs, chosen) if chosen else None

    def _terms(self, inputs: Floats, degree: int) -> Floats:
        columns = np.ascontiguousarray(inputs.T)
        terms = np.ones((term_count(self._width, degree), len(inputs)))
        for each in range(1, degree + 1):
            first, end = (term_count(self._width, d) for d in (each - 1, each))
            lower, factors = self._factors[:, first - 1 : end - 1]
            np.multiply(terms[lower], columns[factors], out=terms[first:end])
        return terms

    def __call__(self, inputs: Floats) -> Floats:
        return self._terms(inputs, self.degree).T @ self._coefficients

    def slopes(self, inputs: Floats) -> Floats:
        """(samples, outputs, inputs)"""
        return np.tensordot(self._terms(inputs, self.degree - 1).T, self._slopes, 1)
