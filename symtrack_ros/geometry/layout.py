"""Nested tuples of components as one flat list, and back."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from symtrack_ros.geometry.scalar import Scalar

Tree = TypeVar("Tree")


def flatten(tree: Any) -> list[Scalar]:
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in flatten(branch)]
    return [tree]


def table(tree: Any, length: int) -> np.ndarray:
    """(leaves, length), from leaves that are numbers or arrays of that length."""
    return np.array([np.broadcast_to(leaf, length) for leaf in flatten(tree)])


def unflatten(example: Tree, leaves: Iterable[Scalar]) -> Tree:
    """A tree shaped like `example`."""
    remaining = iter(leaves)

    def build(node: Any) -> Any:
        if not isinstance(node, tuple | list):
            return next(remaining)
        return getattr(node, "_make", type(node))([build(branch) for branch in node])

    return build(example)


def leaf_names(tree: Any, prefix: str = "") -> list[str]:
    """Dotted field names, in the order of `flatten`."""
    if not isinstance(tree, tuple | list):
        return [prefix[:-1]]
    fields = getattr(tree, "_fields", range(len(tree)))
    pairs = zip(fields, tree, strict=True)
    return [name for field, branch in pairs for name in leaf_names(branch, f"{prefix}{field}.")]
