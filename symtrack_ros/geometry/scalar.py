"""The few functions that operators do not cover, for every kind of component."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Scalar: TypeAlias = Any  # a float, or a NumPy or JAX array whose axes are all batch axes
Array: TypeAlias = Any  # a NumPy or JAX array
Scalars: TypeAlias = Sequence[Scalar]  # a vector of any length, such as one entry per rotor
Floats: TypeAlias = NDArray[Any]  # NumPy's stubs lose the type in most reductions
Flags: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]


def library(value: Scalar) -> Any:
    # NumPy's own types have `__array_namespace__` only from version 2.
    plain = isinstance(value, np.ndarray | np.generic | float | int)
    return np if plain else value.__array_namespace__()


def sqrt(x: Scalar) -> Scalar:
    return math.sqrt(x) if type(x) is float else library(x).sqrt(x)


def sin_cos(x: Scalar) -> tuple[Scalar, Scalar]:
    module = math if type(x) is float else library(x)
    return module.sin(x), module.cos(x)


def tanh(x: Scalar) -> Scalar:
    return math.tanh(x) if type(x) is float else library(x).tanh(x)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    return math.atan2(y, x) if type(y) is float else library(y).arctan2(y, x)


def select(condition: Scalar, chosen: Scalar, other: Scalar) -> Scalar:
    if type(condition) is bool:
        return chosen if condition else other
    return library(condition).where(condition, chosen, other)


def clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return select(x < low, low, select(x > high, high, x))


def dot(left: Scalars, right: Scalars) -> Scalar:
    first, *rest = (a * b for a, b in zip(left, right, strict=True))
    return sum(rest, first)


def total(left: Scalars, right: Scalars) -> Scalars:
    return [a + b for a, b in zip(left, right, strict=True)]


def difference(left: Scalars, right: Scalars) -> Scalars:
    return [a - b for a, b in zip(left, right, strict=True)]
