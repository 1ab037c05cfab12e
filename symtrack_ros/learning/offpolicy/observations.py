"""What the replay buffer holds for an observation: its *entry*, a short float32 vector."""

import jax
import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.symmetry.reversal import FRAMES, Reversal


class States:
    """A state is its own entry."""

    depth = 1  # instants in an observation
    contents: Array = np.zeros(0, np.uint8)  # what the entries refer to

    def __init__(self, width: int) -> None:
        self.width = width  # of an entry

    def empty(self) -> "States":
        return self

    def first(self, observation: Array) -> Array:
        """The entry at the start of an episode."""
        return observation

    def following(self, entry: Array, observation: Array) -> Array:
        return observation

    def reversal(self, of_states: Reversal) -> Reversal:
        """For entries."""
        return Reversal(of_states.state)

    def gather(self, entries: Array) -> Array:
        """The observations for (width, samples) entries."""
        return entries

    def look_up(self, entries: Array) -> Array:
        """`gather`, in compiled code."""
        return entries


class Frames(States):
    """Each frame is kept once, as bytes in the host's memory. An entry is a stack's indices."""

    def __init__(self, image: tuple[int, ...], depth: int) -> None:
        super().__init__(depth)
        self.depth, self._image = depth, image
        self._frames: list[Array] = []

    def empty(self) -> "Frames":
        return Frames(self._image, self.depth)

    @property
    def contents(self) -> Array:
        return np.array(self._frames, np.uint8)

    @contents.setter
    def contents(self, contents: Array) -> None:
        self._frames = list(contents)

    def first(self, observation: Array) -> Array:
        return self.following(np.full(self.depth, len(self._frames)), observation)

    def following(self, entry: Array, observation: Array) -> Array:
        self._frames.append(np.array(observation, np.uint8))
        return np.array([*entry[1:], len(self._frames) - 1], np.float32)

    def reversal(self, of_states: Reversal) -> Reversal:
        return FRAMES

    def gather(self, entries: Array) -> Array:
        """(samples, depth, height, width, colours)"""
        indices = np.asarray(entries).T.astype(int)
        frames = np.array([self._frames[index] for index in indices.ravel().tolist()])
        return frames.reshape(*indices.shape, *self._image)

    def look_up(self, entries: Array) -> Array:
        like = jax.ShapeDtypeStruct((*entries.shape[::-1], *self._image), np.uint8)
        return jax.pure_callback(self.gather, like, entries)
