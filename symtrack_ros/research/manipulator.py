"""The time-reversal paper's manipulator: a planar chain without friction, to be swung upright.

A batch's rows are how the episode has ended, its age, each link's angle from upright (rad), and
those angles' rates (rad/s).
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.learning.batches import LOST, TRUNCATED
from symtrack_ros.learning.offpolicy.compiled import JaxProblem, Reversed
from symtrack_ros.symmetry.reversal import negating
from symtrack_ros.vehicles.base import GRAVITY

RADIUS = 0.045  # m, of each link's capsule, whose centres are 1 m apart
PERIOD, STEPS = 0.01, 1000  # s, and steps in an episode
SUBSTEPS = 2
RUNAWAY = 100.0  # rad/s; a faster link ends the episode, before the integration diverges
RATE_UNIT = 5.0  # rad/s, in observations and in the reward


def _capsule_inertia() -> float:
    """m² per kg, about the middle and across the axis."""
    caps = 4 * RADIUS / (4 * RADIUS + 3)  # their share of the mass
    cylinder = (3 * RADIUS**2 + 1) / 12
    return (1 - caps) * cylinder + caps * (0.4 * RADIUS**2 + 0.25 + 0.375 * RADIUS)


def _joints(links: Array) -> Array:
    """Each link's angle or rate, less that of the link before."""
    return jnp.diff(links, axis=0, prepend=0.0)


@dataclass(frozen=True)
class Manipulator(JaxProblem):
    masses: tuple[float, ...]  # kg, from the base outwards
    torques: tuple[float, ...]  # N m, the most at each joint
    episode_steps = STEPS

    @property
    def sizes(self) -> tuple[int, int]:
        return 3 * len(self.masses), len(self.masses)

    def start(self, key: Array, count: int) -> Array:
        """Hanging, and all but still."""
        bends, rates = jax.random.normal(key, (2, len(self.masses), count))
        bends = (0.1 * bends).at[0].set(np.pi + 0.01 * bends[0])
        links = jnp.cumsum(bends, axis=0), jnp.cumsum(0.01 * rates, axis=0)
        return jnp.concatenate([jnp.zeros((2, count)), *links])

    def observe(self, batch: Array) -> Array:
        angles, rates = jnp.split(batch[2:], 2)
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles), _joints(rates) / RATE_UNIT])

    def _slope(self, motion: Array, action: Array) -> Array:
        """Of the angles and rates, by Lagrange's equations."""
        (angles, rates), masses = jnp.split(motion, 2), np.array(self.masses)
        levers = np.tri(len(masses), k=-1) + 0.5 * np.eye(len(masses))  # m, of link j to centre i
        coupling = (levers.T * masses @ levers + np.diag(masses) * _capsule_inertia())[..., None]
        apart, torques = angles[:, None] - angles, np.c_[list(self.torques)] * action
        forces = (
            -jnp.diff(torques, axis=0, append=0.0)  # each motor pushes back on the link before
            + GRAVITY * np.c_[masses @ levers] * jnp.sin(angles)
            - jnp.sum(coupling * jnp.sin(apart) * rates**2, axis=1)
        )
        # Gauss-Jordan elimination, as a call to LAPACK would cost more than the whole step.
        system = jnp.concatenate([coupling * jnp.cos(apart), forces[:, None]], axis=1)
        for pivot, chosen in enumerate(np.eye(len(masses), dtype=bool)):
            row = system[pivot] / system[pivot, pivot]
            system = jnp.where(chosen[:, None, None], row, system - system[:, pivot, None] * row)
        return jnp.concatenate([rates, system[:, -1]])

    def _moved(self, motion: Array, action: Array) -> Array:
        """By the classical Runge-Kutta rule. Its stages are a loop, which compiles faster."""
        time = PERIOD / SUBSTEPS
        tableau = time * np.array([[0, 1 / 2, 1 / 2, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]], np.float32)

        def substep(_: Array, motion: Array) -> Array:
            def stage(carry: tuple[Array, Array], times: Array) -> tuple[Any, None]:
                slope = self._slope(motion + times[0] * carry[0], action)
                return (slope, carry[1] + times[1] * slope), None

            none = jnp.zeros_like(motion)
            return motion + jax.lax.scan(stage, (none, none), tableau.T)[0][1]

        return jax.lax.fori_loop(0, SUBSTEPS, substep, motion)

    def _reward(self, batch: Array, action: Array) -> Array:
        """On arriving in `batch`: that of dm_control's cart with several poles, less the cart."""
        angles, rates = jnp.split(batch[2:], 2)
        upright = jnp.mean(1.0 + jnp.cos(angles), axis=0) / 2
        gentle = 1.0 - jnp.max(action**2, axis=0) / 5
        slow = (1.0 + 0.1 ** jnp.max((_joints(rates) / RATE_UNIT) ** 2, axis=0)) / 2
        return upright * gentle * slow

    def step(self, batch: Array, action: Array, drawn: Any = ()) -> tuple[Array, Array]:
        age, (angles, rates) = batch[1] + 1, jnp.split(self._moved(batch[2:], action), 2)
        over = jnp.where(jnp.abs(rates).max(axis=0) < RUNAWAY, TRUNCATED * (age >= STEPS), LOST)
        after = jnp.concatenate([over[None], age[None], angles % (2 * np.pi), rates])
        return after, self._reward(after, action)

    def reverse(self, before: Array, action: Array, after: Array) -> Reversed:
        reversal = negating(len(before), range(-len(self.masses), 0))
        start, action, end = reversal.transition(before, action, after)
        return Reversed(start, action, self._reward(end, action), end, jnp.ones_like(end[0], bool))


_TAPERED = 2.5, 2.25, 2.0, 1.75
MANIPULATORS = {
    "manipulator-3-under": Manipulator(_TAPERED[:3], (38.5, 16.5, 4.0)),
    "manipulator-3-intermediate": Manipulator(_TAPERED[:3], (77.0, 33.0, 8.0)),
    "manipulator-3-over": Manipulator((1.0,) * 3, (20.0,) * 3),
    "manipulator-4-under": Manipulator(_TAPERED, (63.0, 34.0, 14.5, 3.5)),
    "manipulator-4-intermediate": Manipulator(_TAPERED, (126.0, 68.0, 29.0, 7.0)),
    "manipulator-4-over": Manipulator((1.0,) * 4, (20.0,) * 4),
}
