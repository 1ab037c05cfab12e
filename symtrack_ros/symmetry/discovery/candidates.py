"""Pairs (L, K) that the linear part of a model allows.

K must map the set of actions onto itself, so it is a permutation, with signs for a box. Given K,
the equations L D = D L and L B = B K fix L on all that the actions can reach. As K is chosen and
not learned, nothing can collapse to the identity.
"""

from collections.abc import Iterator

import numpy as np

from symtrack_ros.geometry import Floats
from symtrack_ros.symmetry.discovery.model import TransitionModel

MOST_CANDIDATES = 10_000
_LIKENESS = 0.2  # the most that a symmetry of the data may change a normalised inner product
_FEW_ACTIONS = 3  # with no more than this, every K is tried
_PULL = 0.02  # towards a random L, which decides only where the equations do not
_RANDOM_STARTS = 12
_LINEAR_MISFIT = 0.35  # RMS, of an output's usual size


class Incomplete(Exception):
    """There may be more candidates than were given."""


def _grams(drift: Floats, inputs: Floats, weights: Floats) -> Floats:
    """Inner products of the actions' effects: at once, weighted, and one and two steps on."""

    def longest(effects: Floats) -> float:
        return float(np.linalg.norm(effects, axis=0).max()) + 1e-100

    effects = [weights @ inputs, inputs]
    sizes = list(map(longest, effects))
    pace = max(float(np.linalg.norm(drift, 2)), 0.1 * longest(inputs))
    for _ in range(2):
        effects.append(drift @ effects[-1])
        # Where a chain of effects has ended, what is left is noise, and must not be magnified.
        sizes.append(max(longest(effects[-1]), 0.3 * pace * sizes[-1]))
    return np.array(
        [(each / size).T @ (each / size) for each, size in zip(effects, sizes, strict=True)]
    )


def _action_maps(grams: Floats, signs: tuple[int, ...]) -> Iterator[Floats]:
    """Those that keep each of these (count, actions, actions) inner products, by backtracking."""
    count = grams.shape[1]
    tolerance = _LIKENESS if count > _FEW_ACTIONS else np.inf

    def extend(targets: list[int], flips: list[int]) -> Iterator[Floats]:
        if (done := len(targets)) == count:
            yield np.eye(count)[:, targets] * flips
            return
        for target in sorted(set(range(count)) - set(targets)):
            for sign in signs:
                image = grams[:, target, [*targets, target]] * [*flips, sign] * sign
                if np.abs(image - grams[:, done, : done + 1]).max() <= tolerance:
                    yield from extend([*targets, target], [*flips, sign])

    return extend([], [])


def candidates(
    model: TransitionModel, discrete: bool, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    drift, inputs = model.linearised()
    size, eye, weights = model.size, np.eye(model.size), model.weights
    inputs = inputs - discrete * inputs.mean(axis=1, keepdims=True)  # one-hot actions sum to 1
    # Rows are weighted equations, and columns are the entries of L.
    system = np.vstack(
        [np.kron(weights, drift.T) - np.kron(weights @ drift, eye), np.kron(weights, inputs.T)]
    )
    inverse = np.linalg.inv(system.T @ system + _PULL**2 * np.eye(size * size))
    weakest = np.linalg.svd(system, compute_uv=False)[-1] * (len(system) >= size * size)
    is_free = weakest < 1.5 * _PULL
    for index, action_map in enumerate(
        _action_maps(_grams(drift, inputs, weights), (1,) if discrete else (1, -1))
    ):
        if index == MOST_CANDIDATES:
            raise Incomplete(f"over {MOST_CANDIDATES:,} maps of the actions look alike")
        target = np.append(np.zeros(len(weights) * size), weights @ inputs @ action_map)
        plain = inverse @ (system.T @ target)
        if np.square(system @ plain - target).sum() > _LINEAR_MISFIT**2 * len(weights):
            continue
        for _ in range(_RANDOM_STARTS if is_free else 1):
            turn = np.linalg.svd(rng.normal(size=(size, size)))[0] * is_free
            state_map = (plain + _PULL**2 * inverse @ turn.ravel()).reshape(size, size)
            yield state_map, action_map
            if not model.is_checkable(state_map):
                left, _, right = np.linalg.svd(state_map)
                yield left @ right, action_map
    if weakest < 0.1 * _PULL:
        raise Incomplete("no action reaches some of the state, and there the search is only random")
