"""A tanh network with a linear skip, exactly equivariant to the airframe's symmetry group.

The hidden units are copies of the group's regular representation, which an element permutes.
Averaging any weights over the group makes them commute with it, so the exported network is an
ordinary dense one and the symmetry costs nothing in flight.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from symtrack_ros.control.observation import FEATURES, WIDTHS
from symtrack_ros.geometry import Array, Scalars
from symtrack_ros.symmetry.airframe import Symmetry


class Weights(NamedTuple):
    """Each matrix is (outputs, inputs). The features end with a constant 1, which gives biases."""

    first: Array  # (hidden, features)
    second: Array  # (hidden, hidden)
    last: Array  # (4, hidden + features)


class Representations(NamedTuple):
    """One matrix per group element: how it acts on each side of a layer."""

    features: Array
    hidden: Array
    effort: Array


def _on_fields(element: Symmetry) -> dict[str, Array]:
    return {
        "scalar": np.eye(1),
        "vector": element.matrix,
        "axial": element.axial_matrix,
        "effort": block_diag(1.0, element.axial_matrix),
    }


# The usual size of each of the network's inputs, the final 1 included.
INPUT_SIZES = np.array(
    [*(size for kind, size in FEATURES.values() for _ in range(WIDTHS[kind])), 1]
)


def representations(group: list[Symmetry], hidden: int) -> Representations:
    """`hidden` is rounded up to a multiple of the group's order."""
    matrices = np.array([element.matrix for element in group])
    features, permutations, efforts = [], [], []
    for element in group:
        acts = _on_fields(element)
        features.append(block_diag(*(acts[kind] for kind, _ in FEATURES.values()), 1.0))
        efforts.append(acts["effort"])
        regular = np.abs(matrices[:, None] - element.matrix @ matrices).max(axis=(2, 3)) < 1e-6
        permutations.append(np.kron(np.eye(-(-hidden // len(group))), regular))
    return Representations(*map(np.array, (features, permutations, efforts)))


def random_weights(rng: Generator, reps: Representations) -> Weights:
    """The last layer is zero, so the untrained network changes nothing."""
    order, hidden, features = len(reps.hidden), reps.hidden.shape[1], reps.features.shape[1]
    first, second = (rng.normal(0, np.sqrt(order / n), (hidden, n)) for n in (features, hidden))
    return Weights(first, second, np.zeros((4, hidden + features)))


def symmetrized(weights: Weights, reps: Representations) -> Weights:
    def average(matrix: Array, outputs: Array, inputs: Array) -> Array:
        return (outputs.swapaxes(1, 2) @ matrix @ inputs).mean(axis=0)

    hidden = len(weights.second)
    from_hidden = average(weights.last[:, :hidden], reps.effort, reps.hidden)
    skip = average(weights.last[:, hidden:], reps.effort, reps.features)
    return Weights(
        average(weights.first, reps.hidden, reps.features),
        average(weights.second, reps.hidden, reps.hidden),
        np.concatenate([from_hidden, skip], axis=1),
    )


def in_units(weights: Weights) -> Weights:
    """From weights on inputs of size one to weights on features; or a gradient the other way."""
    on_last = np.concatenate([np.ones(len(weights.second)), INPUT_SIZES])
    return Weights(weights.first / INPUT_SIZES, weights.second, weights.last / on_last)


def forward(weights: Weights, features: Scalars) -> Array:
    """Efforts (4, *batch), in the array library of the weights."""
    xp = np if isinstance(weights.first, np.ndarray) else jnp
    inputs = xp.stack(xp.broadcast_arrays(*features, 1.0))
    hidden = xp.tanh(weights.second @ xp.tanh(weights.first @ inputs))
    return weights.last @ xp.concatenate([hidden, inputs])
