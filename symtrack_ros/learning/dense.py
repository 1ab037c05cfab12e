"""A dense network, as the actor or the critic of any MDP's learner."""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.geometry.scalar import tanh

Layers = list[Array]  # each (outputs, inputs + 1): the weights, then the biases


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
