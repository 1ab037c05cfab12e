"""A batch: one float32 array of (rows, vehicles), which holds a tree of components.

In an MDP's batch, the first row is 0 while an episode is under way, and then says how it ended.
"""

import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.geometry.layout import Tree, flatten, unflatten

TRUNCATED, LOST = 1.0, 2.0


def stack_rows(tree: object, like: Array) -> Array:
    """Compiled loops run several times faster on one array of rows than on a hundred arrays."""
    return jnp.stack([jnp.broadcast_to(leaf, like.shape) for leaf in flatten(tree)])


def unstack_rows(example: Tree, rows: Array) -> Tree:
    return unflatten(example, jnp.unstack(rows))


def is_over(batch: Array) -> Array:
    return batch[0] >= TRUNCATED


def is_lost(batch: Array) -> Array:
    return batch[0] >= LOST
