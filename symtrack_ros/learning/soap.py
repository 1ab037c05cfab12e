"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariances.

A controller's inputs are strongly correlated, and Adam alone crawls along the valleys that makes.
These functions take NumPy or JAX arrays.
"""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import Array, Scalar
from symtrack_ros.geometry.scalar import library, sqrt


class Options(NamedTuple):
    """The first three are the share of each running mean that is kept at a step."""

    mean: float = 0.75
    variance: float = 0.98
    covariance: float = 0.98
    # Of the mean variance. It silences directions that symmetry or a constant input leaves idle.
    floor: float = 1e-9


class Moments(NamedTuple):
    """The optimiser's state for one matrix."""

    mean: Array
    variance: Array  # in the eigenbasis
    left: Array  # covariance of the gradient's columns
    right: Array
    left_basis: Array
    right_basis: Array

    @staticmethod
    def zeros(matrix: Array) -> "Moments":
        left, right = (np.eye(size) for size in matrix.shape)
        return Moments(0.0 * matrix, 0.0 * matrix, 0.0 * left, 0.0 * right, left, right)


def direction(
    moments: Moments, gradient: Array, step: Scalar, options: Options
) -> tuple[Array, Moments]:
    """The update for a learning rate of one. `step` counts from zero."""
    mean, variance, left, right, left_basis, right_basis = moments
    mean = options.mean * mean + (1 - options.mean) * gradient
    rotated = left_basis.T @ gradient @ right_basis
    variance = options.variance * variance + (1 - options.variance) * rotated**2
    debias = sqrt(1 - options.variance ** (step + 1)) / (1 - options.mean ** (step + 1))
    deviation = sqrt(variance + options.floor * variance.mean() + 1e-30)
    update = left_basis @ (left_basis.T @ mean @ right_basis / deviation) @ right_basis.T
    left = options.covariance * left + gradient @ gradient.T
    right = options.covariance * right + gradient.T @ gradient
    return -debias * update, Moments(mean, variance, left, right, left_basis, right_basis)


def refreshed(moments: Moments) -> Moments:
    """In the covariances' present eigenbases. This is the costly part, so it is done seldom."""
    mean, variance, left, right, old_left, old_right = moments
    new_left, new_right = (library(side).linalg.eigh(side)[1] for side in (left, right))
    variance = (new_left.T @ old_left) ** 2 @ variance @ (old_right.T @ new_right) ** 2
    return Moments(mean, variance, left, right, new_left, new_right)
