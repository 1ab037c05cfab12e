"""The few functions that operators do not cover, for floats, NumPy and JAX alike."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Scalar: TypeAlias = Any  # a float, or a NumPy or JAX array whose axes are all batch axes
Array: TypeAlias = Any  # a NumPy or JAX array: its own axes first, then any batch axes


def namespace(value: Array) -> ModuleType:
    """`numpy` or `jax.numpy`, whichever `value` belongs to."""
    if isinstance(value, np.ndarray | np.generic | float | int):
        return np
    module: ModuleType = value.__array_namespace__()
    return module


def sqrt(x: Scalar) -> Scalar:
    return math.sqrt(x) if type(x) is float else namespace(x).sqrt(x)


def sin_cos(x: Scalar) -> tuple[Scalar, Scalar]:
    xp = math if type(x) is float else namespace(x)
    return xp.sin(x), xp.cos(x)


def clip(x: Scalar | Array, low: Scalar, high: Scalar) -> Scalar | Array:
    if type(x) is float:
        return low if x < low else high if x > high else x
    xp = namespace(x)
    return xp.minimum(xp.maximum(x, low), high)


def select(condition: Scalar, chosen: Sequence[Scalar], other: Sequence[Scalar]) -> list[Scalar]:
    """`chosen` where `condition` holds and `other` elsewhere, component by component."""
    if type(condition) is bool:
        return list(chosen if condition else other)
    where = namespace(condition).where
    return [where(condition, a, b) for a, b in zip(chosen, other, strict=True)]


def stack(components: Sequence[Scalar]) -> Array:
    """Components of one shape as one array, along a new first axis."""
    first = components[0]
    return np.array(components) if type(first) is float else namespace(first).stack(components)


def unstack(array: Array) -> Sequence[Scalar]:
    """The inverse of `stack`. A NumPy vector gives Python floats, which are the fastest."""
    if type(array) is np.ndarray:
        return array.tolist() if array.ndim == 1 else list(array)  # type: ignore[no-any-return]
    return tuple(namespace(array).unstack(array))
