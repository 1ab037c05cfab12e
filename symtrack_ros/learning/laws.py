"""The two control laws as things to be learned: their parameters, and where those start."""

import abc

import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from symtrack_ros.control.geometric import geometric_effort
from symtrack_ros.control.loop import Constants
from symtrack_ros.control.observation import FEATURES, WIDTHS, Effort, Observation, features
from symtrack_ros.geometry import Array, Vec3
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.learning import initial, network
from symtrack_ros.learning.network import Weights
from symtrack_ros.learning.rollout import Gains
from symtrack_ros.symmetry.airframe import Symmetry
from symtrack_ros.vehicles.actions import Action, Rates
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.rotors import Model

Matrices = tuple[Array, ...]
HIDDEN_DECAY = 0.1  # per step
# 1/s. A stiffer rate loop magnifies each step of the weights, so those steps shrink in proportion.
USUAL_RATE_GAIN = 40.0


class Law(abc.ABC):
    """Its parameters are its gains and, unless it has none, matrices of weights."""

    name: str
    gains: Gains  # training tunes a factor on each of these, and a checkpoint holds the factors
    weight_pace = 1.0  # the weights' learning rate, over the usual one

    def initial_factors(self) -> Array:
        """Return the factor on each of `gains` before training."""
        return np.ones(len(flatten(self.gains)))

    def initial_weights(self, rng: Generator) -> Matrices:
        return ()

    def weights(self, parameters: Matrices) -> Matrices:
        """What `effort` takes. The map is linear and self-adjoint, so it serves gradients too."""
        return parameters

    def decayed(self, parameters: Matrices, share: float) -> Matrices:
        """Weight decay, for one step at `share` of the peak learning rate."""
        return parameters

    @abc.abstractmethod
    def effort(
        self, constants: Constants, gains: Gains, weights: Matrices, seen: Observation
    ) -> Effort: ...


class GeometricLaw(Law):
    name = "geometric"

    def __init__(self, vehicle: Multirotor, action: Action) -> None:
        self._action = action
        self.gains = Gains(initial.estimator_gains(vehicle), initial.geometric_gains(vehicle))
        self.start = self.gains
        if isinstance(action, Rates):
            self.start = self.gains._replace(law=initial.behind_rate_loop(vehicle, self.gains.law))

    def initial_factors(self) -> Array:
        for_law = np.divide(flatten(self.start.law), flatten(self.gains.law))
        return np.concatenate([np.ones(len(flatten(self.gains.estimator))), for_law])

    def effort(
        self, constants: Constants, gains: Gains, weights: Matrices, seen: Observation
    ) -> Effort:
        return geometric_effort(constants, self._action, gains.law, seen)


class NetworkLaw(Law):
    name = "network"

    def __init__(
        self, vehicle: Multirotor, action: Action, group: list[Symmetry], hidden: int
    ) -> None:
        self._representations = network.representations(group, hidden)
        geometric = GeometricLaw(vehicle, action)
        self.gains = Gains(geometric.gains.estimator, ())
        if isinstance(action, Rates):
            self.weight_pace = min(1.0, USUAL_RATE_GAIN / max(Model.of(vehicle).rate_gain))
        # The geometric law's slope at hover, from one small nudge per feature.
        ends = np.cumsum([WIDTHS[kind] for kind, _ in FEATURES.values()])
        nudges = np.split(1e-6 * np.diag(network.INPUT_SIZES[:-1]), ends[:-1])
        seen = Observation._make(Vec3(*rows) if len(rows) == 3 else rows for rows in nudges)
        nudged = geometric.effort(Constants.of(vehicle, action), geometric.start, (), seen)
        self._slope = 1e6 * np.array(nudged)

    def initial_weights(self, rng: Generator) -> Matrices:
        weights = network.random_weights(rng, self._representations)
        weights.last[:, len(weights.second) : -1] = self._slope
        return tuple(weights)

    def weights(self, parameters: Matrices) -> Matrices:
        symmetric = network.symmetrized(Weights(*parameters), self._representations)
        return tuple(network.in_units(symmetric))

    def decayed(self, parameters: Matrices, share: float) -> Matrices:
        """Leaves linear feedback to the skip. In tanh units it would fade at large errors."""
        first, second, last = parameters
        through_hidden = np.arange(last.shape[1]) < len(second)
        return first, second, last * (1.0 - HIDDEN_DECAY * share * through_hidden)

    def effort(
        self, constants: Constants, gains: Gains, weights: Matrices, seen: Observation
    ) -> Effort:
        return jnp.unstack(network.forward(Weights(*weights), features(seen)))
