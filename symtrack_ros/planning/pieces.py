"""Polynomial pieces in their own time, 0 to 1: arrays of (pieces, ascending powers, columns)."""

import functools

import numpy as np
from scipy.special import comb, perm

from symtrack_ros.geometry import Floats


@functools.cache
def sampler(terms: int, orders: int, samples: int) -> Floats:
    """(orders, samples, terms): from coefficients to derivatives at even times, ends included."""
    power, order = np.arange(terms), np.arange(orders)[:, None, None]
    time = np.linspace(0.0, 1.0, samples)[:, None]
    return perm(power, order) * time ** np.maximum(power - order, 0)


@functools.cache
def from_ends(orders: int) -> Floats:
    """From the derivatives at the start and then those at the end, to coefficients."""
    return np.linalg.inv(np.concatenate(sampler(2 * orders, orders, 2).swapaxes(0, 1)))


@functools.cache
def energy(order: int) -> Floats:
    """The quadratic form of the integral of that derivative squared, for degree 2 order − 1."""
    power = np.arange(2 * order)
    factors = perm(power, order)
    return np.outer(factors, factors) / np.maximum(power[:, None] + power - 2 * order + 1, 1)


@functools.cache
def hull(terms: int, parts: int) -> Floats:
    """From coefficients to the Bézier points of equal parts, whose convex hull holds the piece."""
    power = np.arange(terms)
    to_bezier = comb(power[:, None], power) / comb(terms - 1, power)
    starts = sampler(terms, terms, parts + 1).swapaxes(0, 1)[:-1]
    points = to_bezier @ (starts / (perm(power, power) * float(parts) ** power)[:, None])
    return np.concatenate([points[0, :1], *points[:, 1:]])


def powers(durations: Floats, terms: int) -> Floats:
    """(pieces, terms, 1): times a coefficient in seconds, this gives one in the piece's time."""
    return (durations[:, None] ** np.arange(terms, dtype=float))[..., None]


def hermite(durations: Floats, starts: Floats, finishes: Floats) -> Floats:
    """The pieces that have these (pieces, orders, columns) derivatives at their ends."""
    orders = starts.shape[1]
    scale = powers(durations, orders)
    ends = np.concatenate([starts * scale, finishes * scale], axis=1)
    ends[:, [0, orders]] -= starts[:, :1]  # keeps precision far from the origin
    pieces = from_ends(orders) @ ends
    pieces[:, 0] = starts[:, 0]
    return pieces
