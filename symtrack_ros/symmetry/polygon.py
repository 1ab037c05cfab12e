"""Chapter 3 of "Group-Invariant Reinforcement Learning": a group from a finite MDP's values.

A state is where a polygon's labelled corners are, and an action is a matrix that moves them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats, Indices
from symtrack_ros.symmetry.finite import MOST_ELEMENTS, FiniteGroup, Matrices, find, planar

DISCOUNT = 0.9
_EXACT = 1e-6


class TransformationMdp(NamedTuple):
    """Reaching the goal is rewarded with 1, and ends the episode."""

    actions: Matrices
    successors: Indices  # (states, actions); the first state is the start

    @staticmethod
    def of(shape: Floats, actions: Matrices) -> TransformationMdp:
        """All that `actions` can do to `shape`, which is (dimensions, corners)."""
        states, successors = shape[None], list[Indices]()
        while len(successors) < len(states):
            for moved in (images := actions @ states[len(successors)]):
                if find(states, moved[None], _EXACT)[0] < 0:
                    states = np.concatenate([states, moved[None]])
            if len(states) > MOST_ELEMENTS:
                raise SymtrackError(f"the actions reach over the limit of {MOST_ELEMENTS} states")
            successors.append(find(states, images, _EXACT))
        return TransformationMdp(actions, np.array(successors))

    @staticmethod
    def polygon(sides: int, mirrors: bool) -> TransformationMdp:
        """Its actions are only a turn either way and a flip, so most elements take several."""
        angles = 2 * np.pi * np.array([0, 1 / max(sides, 3)])  # two corners fix the rest
        actions = [planar(2 * np.pi / sides), planar(-2 * np.pi / sides), planar(0.0, -1.0)]
        shape = np.array([np.cos(angles), np.sin(angles)])
        return TransformationMdp.of(shape, np.array(actions[: 2 + mirrors]))

    def action_values(self, goals: Indices) -> Floats:
        """(goals, states, actions), by value iteration: Algorithm 1 for one goal, and 2 for all."""
        arrives = self.successors == goals[:, None, None]
        values: np.ndarray = np.zeros(arrives.shape)
        while True:
            updated = np.where(arrives, 1.0, DISCOUNT * values.max(axis=2)[:, self.successors])
            if (updated == values).all():
                return values
            values = updated

    def group(self) -> FiniteGroup:
        """An element is the product of the best actions from the start to one goal."""
        goals = np.arange(len(self.successors))
        elements = []
        for goal, policy in zip(goals, self.action_values(goals).argmax(axis=2), strict=True):
            state, element = 0, np.eye(self.actions.shape[1])
            while state != goal:
                action = policy[state]
                state, element = self.successors[state, action], self.actions[action] @ element
            elements.append(element)
        return FiniteGroup.of(np.array(elements), _EXACT)
