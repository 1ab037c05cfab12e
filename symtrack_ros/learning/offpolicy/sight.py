"""How an agent sees: a state as it is, or stacked frames through SAC+AE's autoencoder.

SAC+AE is from Yarats et al., "Improving Sample Efficiency in Model-Free Reinforcement Learning
from Images" (2021). Its convolutions are the *trunk*. The actor and the critic each have a *head*.
"""

import functools
import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning.dense import forward, random_layers, relu

Weights = list[Array]
_KERNEL = 3  # pixels


class Sight:
    """Of states, which need no weights."""

    def __init__(self, features: int) -> None:
        self.features = features

    def new_trunk(self, key: Array) -> Weights:
        return []

    new_head = new_decoder = new_trunk

    def trunk(self, weights: Weights, observation: Array) -> Array:
        return observation

    def head(self, weights: Weights, hidden: Array) -> Array:
        """(features, samples)"""
        return hidden

    def misfit(self, trunk: Weights, head: Weights, decoder: Weights, observation: Array) -> Array:
        """The autoencoder's loss."""
        return jnp.zeros(())


class PixelSettings(NamedTuple):
    frames: int = 3  # in a stack
    filters: int = 32
    strides: tuple[int, ...] = (2, 1, 1, 1)  # one for each convolution
    features: int = 50
    latent_penalty: float = 1e-6
    decoder_decay: float = 1e-7


def _patches(images: Array, stride: int) -> Array:
    """Of (channels, height, width, samples): each patch as a column, to convolve by a product.

    Inside a loop, XLA's own convolutions have a gradient that is many times slower on a CPU.
    """
    height, width = (side - _KERNEL + 1 for side in images.shape[1:3])
    shifted = [
        jax.lax.slice(
            images,
            (0, down, across, 0),
            (len(images), down + height, across + width, images.shape[3]),
            (1, stride, stride, 1),
        )
        for down, across in itertools.product(range(_KERNEL), repeat=2)
    ]
    return jnp.concatenate(shifted).reshape(_KERNEL**2 * len(images), -1)


def _channels(stacks: Array) -> Array:
    """Bytes (samples, frames, height, width, colours) as images of many channels, from 0 to 1."""
    images = stacks.transpose(1, 4, 2, 3, 0)
    images = jax.lax.optimization_barrier(images.reshape(-1, *images.shape[2:]))  # transpose once
    return images / 255.0


class Autoencoder(Sight):
    def __init__(self, image: tuple[int, ...], settings: PixelSettings) -> None:
        """`image` is a frame's height, width and colours."""
        super().__init__(settings.features)
        self._settings = settings
        self._shapes = [(image[2] * settings.frames, *image[:2])]  # before each layer, and after
        for stride in settings.strides:
            sides = ((side - _KERNEL) // stride + 1 for side in self._shapes[-1][1:])
            self._shapes.append((settings.filters, *sides))
        if min(self._shapes[-1]) < 1:
            raise SymtrackError(f"images of {image[0]} × {image[1]} are too small for the encoder")
        self._hidden = math.prod(self._shapes[-1])
        self._kernels = [(_KERNEL**2 * shape[0], settings.filters) for shape in self._shapes[:-1]]

    def new_trunk(self, key: Array) -> Weights:
        pairs = zip(jax.random.split(key, len(self._kernels)), self._kernels, strict=True)
        return [random_layers(key, sizes, math.sqrt(2.0))[0] for key, sizes in pairs]

    def new_head(self, key: Array) -> Weights:
        """A dense layer, and the gain and offset of its normalisation."""
        column = self.features, 1
        layer = random_layers(key, (self._hidden, self.features), 1.0)
        return [*layer, jnp.ones(column), jnp.zeros(column)]

    def new_decoder(self, key: Array) -> Weights:
        """A transposed convolution for each of the trunk's, and then the layer before them."""
        sizes = *(sizes[::-1] for sizes in self._kernels), (self.features, self._hidden)
        pairs = zip(jax.random.split(key, len(sizes)), sizes, strict=True)
        return [random_layers(key, size, 0.5)[0] for key, size in pairs]

    def trunk(self, weights: Weights, observation: Array) -> Array:
        images, count = _channels(observation), len(observation)
        layers = zip(weights, self._settings.strides, self._shapes[1:], strict=True)
        for layer, stride, shape in layers:
            images = relu(forward([layer], _patches(images, stride))).reshape(*shape, count)
            images = jax.lax.optimization_barrier(images)
        return images.reshape(-1, count)

    def head(self, weights: Weights, hidden: Array) -> Array:
        layer, gain, offset = weights
        return jnp.tanh(jax.nn.standardize(forward([layer], hidden), axis=0) * gain + offset)

    def decode(self, decoder: Weights, features: Array) -> Array:
        images = forward(decoder[-1:], features)
        layers = zip(decoder[:-1], self._settings.strides, self._shapes[:-1], strict=True)
        for layer, stride, shape in reversed(list(layers)):
            like = jax.ShapeDtypeStruct((*shape, features.shape[1]), images.dtype)
            overlap = jax.linear_transpose(functools.partial(_patches, stride=stride), like)
            (images,) = overlap(forward([layer], relu(images).reshape(self._settings.filters, -1)))
            images = jax.lax.optimization_barrier(images)
        return images

    def misfit(self, trunk: Weights, head: Weights, decoder: Weights, observation: Array) -> Array:
        settings, features = self._settings, self.head(head, self.trunk(trunk, observation))
        return (
            jnp.mean((self.decode(decoder, features) - _channels(observation)) ** 2)
            + 0.5 * settings.latent_penalty * jnp.sum(features**2, axis=0).mean()
            + 0.5 * settings.decoder_decay * sum(jnp.sum(each**2) for each in decoder)
        )
