"""A dense network, as actor and as critic, and its optimiser."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.geometry.scalar import tanh
from symtrack_ros.learning import soap

Layers = list[Array]  # each (outputs, inputs + 1): the weights, then the biases
_SOAP = soap.Options(mean=0.9, variance=0.99, covariance=0.99, floor=1e-6)
_LONGEST = 0.5  # gradient norm
_WARM_UP = 20  # steps


def random_layers(key: Array, sizes: Sequence[int], output_gain: float) -> Layers:
    shapes = list(itertools.pairwise(sizes))
    gains = [1.0] * (len(shapes) - 1) + [output_gain]
    return [
        (gain / inputs**0.5 * jax.random.normal(key, (outputs, inputs + 1))).at[:, -1].set(0.0)
        for key, (inputs, outputs), gain in zip(
            jax.random.split(key, len(shapes)), shapes, gains, strict=True
        )
    ]


@jax.custom_jvp
def relu(x: Array) -> Array:
    return jnp.maximum(x, 0.0)


# Its slope is read from its output, so that its input need not be stored.
relu.defjvps(lambda tangent, output, x: jnp.where(output > 0.0, tangent, 0.0))


def forward(layers: Layers, inputs: Array, unit: Callable[[Array], Array] = tanh) -> Array:
    """(inputs, samples) to (outputs, samples): the order in which XLA's products are fastest."""
    *hidden, last = layers
    for layer in hidden:
        inputs = unit(layer[:, :-1] @ inputs + layer[:, -1:])
    return last[:, :-1] @ inputs + last[:, -1:]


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
