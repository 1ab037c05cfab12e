"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariances.

A controller's inputs are strongly correlated, and Adam alone crawls along the valleys that makes.
The matrices are small, so this runs in NumPy, outside the compiled rollout.
"""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import Array

MOMENTUM, VARIANCE_DECAY, COVARIANCE_DECAY = 0.75, 0.98, 0.98
REFRESH_EVERY = 10  # steps between eigendecompositions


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


def direction(moments: Moments, gradient: Array, step: int) -> tuple[Array, Moments]:
    """The update for a learning rate of one. `step` counts from zero."""
    mean, variance, left, right, left_basis, right_basis = moments
    mean = MOMENTUM * mean + (1 - MOMENTUM) * gradient
    rotated = left_basis.T @ gradient @ right_basis
    variance = VARIANCE_DECAY * variance + (1 - VARIANCE_DECAY) * rotated**2
    debias = np.sqrt(1 - VARIANCE_DECAY ** (step + 1)) / (1 - MOMENTUM ** (step + 1))
    # The floor silences directions that symmetry or a constant input leaves without a gradient.
    deviation = np.sqrt(variance + 1e-9 * variance.mean() + 1e-30)
    update = left_basis @ (left_basis.T @ mean @ right_basis / deviation) @ right_basis.T
    left = COVARIANCE_DECAY * left + gradient @ gradient.T
    right = COVARIANCE_DECAY * right + gradient.T @ gradient
    if step % REFRESH_EVERY == 0:
        new_left, new_right = np.linalg.eigh(left)[1], np.linalg.eigh(right)[1]
        variance = (new_left.T @ left_basis) ** 2 @ variance @ (right_basis.T @ new_right) ** 2
        left_basis, right_basis = new_left, new_right
    return -debias * update, Moments(mean, variance, left, right, left_basis, right_basis)
