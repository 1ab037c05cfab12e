"""The optimiser of PPO and of learning by gradients, in compiled code."""

from typing import NamedTuple

import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.learning import soap

_SOAP = soap.Options(mean=0.9, variance=0.99, covariance=0.99, floor=1e-6)
_LONGEST = 0.5  # gradient norm
_WARM_UP = 20  # steps


class Descent(NamedTuple):
    """Matrices that are being optimised by SOAP."""

    matrices: list[Array]
    moments: list[soap.Moments]
    step: Array

    @staticmethod
    def of(matrices: list[Array]) -> "Descent":
        return Descent(matrices, [soap.Moments.zeros(m) for m in matrices], jnp.zeros(()))

    def descend(self, gradients: list[Array], rate: Array, decay: float) -> "Descent":
        """Long gradients are cut, and those that are not finite count as zero.

        Weight decay, which spares lone rows, silences inputs that training happens not to vary.
        """
        norm = jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in gradients))
        rate = rate * jnp.minimum(1.0, (self.step + 1) / _WARM_UP)
        matrices, moments = [], []
        for matrix, state, gradient in zip(self.matrices, self.moments, gradients, strict=True):
            gradient = jnp.where(norm < jnp.inf, gradient / jnp.maximum(norm / _LONGEST, 1.0), 0.0)
            direction, state = soap.direction(state, gradient, self.step, _SOAP)
            matrices.append(matrix + rate * (direction - decay * matrix * (len(matrix) > 1)))
            moments.append(state)
        return Descent(matrices, moments, self.step + 1)

    def refreshed(self) -> "Descent":
        return self._replace(moments=[soap.refreshed(each) for each in self.moments])
