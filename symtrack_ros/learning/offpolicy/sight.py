"""How an agent sees: a state as it is, or stacked frames through SAC+AE's autoencoder.

SAC+AE is from Yarats et al., "Improving Sample Efficiency in Model-Free Reinforcement Learning
from Images" (2021). Its convolutions are the *trunk*. The actor and the critic each have a *head*.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning.mdp.network import forward, random_layers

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


def _convolve(images: Array, kernel: Array, stride: int) -> Array:
    layouts = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), "VALID", dimension_numbers=layouts
    )


def _channels(stacks: Array) -> Array:
    """Bytes (samples, frames, height, width, colours) as one image of many channels, within ±½."""
    images = jnp.moveaxis(stacks, 1, 3)
    return images.reshape(*images.shape[:3], -1) / 255.0 - 0.5


class Autoencoder(Sight):
    def __init__(self, image: tuple[int, ...], settings: PixelSettings) -> None:
        """`image` is a frame's height, width and colours."""
        super().__init__(settings.features)
        self._settings = settings
        self._shapes = [(*image[:2], image[2] * settings.frames)]  # before each layer, and after
        for stride in settings.strides:
            sides = ((side - _KERNEL) // stride + 1 for side in self._shapes[-1][:2])
            self._shapes.append((*sides, settings.filters))
        if min(self._shapes[-1]) < 1:
            raise SymtrackError(f"images of {image[0]} × {image[1]} are too small for the encoder")
        self._hidden = math.prod(self._shapes[-1])

    def _new_kernels(self, key: Array) -> Weights:
        draw, keys = jax.nn.initializers.he_normal(), jax.random.split(key, len(self._shapes) - 1)
        return [
            draw(key, (_KERNEL, _KERNEL, shape[2], self._settings.filters))
            for key, shape in zip(keys, self._shapes, strict=False)
        ]

    def new_trunk(self, key: Array) -> Weights:
        """Each layer's kernel, then each one's biases."""
        return self._new_kernels(key) + [jnp.zeros(shape[2]) for shape in self._shapes[1:]]

    def new_head(self, key: Array) -> Weights:
        """A dense layer, and the gain and offset of its normalisation."""
        column = self.features, 1
        layer = random_layers(key, (self._hidden, self.features), 1.0)
        return [*layer, jnp.ones(column), jnp.zeros(column)]

    def new_decoder(self, key: Array) -> Weights:
        """A dense layer, then kernels and biases in the order of the layers that they undo."""
        first, second = jax.random.split(key)
        last, *others = self._new_kernels(second)
        biases = [jnp.zeros(shape[2]) for shape in self._shapes[:-1]]
        layer = random_layers(first, (self.features, self._hidden), 1.0)
        return [*layer, 0.1 * last, *others, *biases]

    def trunk(self, weights: Weights, observation: Array) -> Array:
        images, strides = _channels(observation), self._settings.strides
        for kernel, biases, stride in zip(weights, weights[len(strides) :], strides, strict=False):
            images = jax.nn.relu(_convolve(images, kernel, stride) + biases)
        return images.reshape(len(images), -1).T

    def head(self, weights: Weights, hidden: Array) -> Array:
        layer, gain, offset = weights
        return jnp.tanh(jax.nn.standardize(forward([layer], hidden), axis=0) * gain + offset)

    def decode(self, decoder: Weights, features: Array) -> Array:
        (layer, *weights), strides = decoder, self._settings.strides
        images = forward([layer], features).T.reshape(-1, *self._shapes[-1])
        layers = zip(weights, weights[len(strides) :], strides, self._shapes, strict=False)
        for kernel, biases, stride, shape in reversed(list(layers)):
            convolve = functools.partial(_convolve, kernel=kernel, stride=stride)
            like = jax.ShapeDtypeStruct((len(images), *shape), images.dtype)
            images = jax.linear_transpose(convolve, like)(jax.nn.relu(images))[0] + biases
        return images

    def misfit(self, trunk: Weights, head: Weights, decoder: Weights, observation: Array) -> Array:
        settings, features = self._settings, self.head(head, self.trunk(trunk, observation))
        return (
            jnp.mean((self.decode(decoder, features) - _channels(observation)) ** 2)
            + 0.5 * settings.latent_penalty * jnp.sum(features**2, axis=0).mean()
            + 0.5 * settings.decoder_decay * sum(jnp.sum(each**2) for each in decoder)
        )
