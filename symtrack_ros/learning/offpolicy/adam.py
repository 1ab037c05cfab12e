"""Adam (Kingma and Ba, 2015), on any tree of arrays."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array

_VARIANCE_DECAY, _FLOOR = 0.999, 1e-8


class Adam(NamedTuple):
    mean: Any
    variance: Any
    step: Array

    @staticmethod
    def of(parameters: Any) -> "Adam":
        mean, variance = (jax.tree.map(jnp.zeros_like, parameters) for _ in range(2))
        return Adam(mean, variance, jnp.zeros(()))

    def descend(
        self, parameters: Any, gradients: Any, rate: Array, mean_decay: float = 0.9
    ) -> tuple[Any, "Adam"]:
        step = self.step + 1
        mean = blend(self.mean, gradients, 1.0 - mean_decay)
        variance = blend(self.variance, jax.tree.map(jnp.square, gradients), 1.0 - _VARIANCE_DECAY)
        # Without the barrier XLA would raise to these powers once for every weight.
        stride, unbias = jax.lax.optimization_barrier(
            (rate / (1.0 - mean_decay**step), 1.0 / (1.0 - _VARIANCE_DECAY**step))
        )

        def moved(value: Array, mean: Array, variance: Array) -> Array:
            return value - stride * mean / (jnp.sqrt(variance * unbias) + _FLOOR)

        return jax.tree.map(moved, parameters, mean, variance), Adam(mean, variance, step)


def blend(old: Any, new: Any, share: float) -> Any:
    """One step of a moving average."""
    return jax.tree.map(lambda a, b: a + share * (b - a), old, new)
