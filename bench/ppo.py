"""Stable-Baselines3's PPO on symtrack's own simulator and scenarios, spared the far starts.

It runs with three amounts of help, none of which costs it time:
- "paper": the reduced state of equation 59 and the last commands in, rotor thrusts out
- "features": symtrack's features, feedforward and mixing, on the measured state
- "estimator": those, and symtrack's tuned estimator
"""

import time

import gymnasium
import jax.numpy as jnp
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from symtrack_ros.control import loop
from symtrack_ros.control.estimator import EstimatorGains, Gain, correct
from symtrack_ros.control.observation import features
from symtrack_ros.control.policy import PolicyInfo, load_policy
from symtrack_ros.geometry import Array
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.learning import compiler
from symtrack_ros.learning.batches import stack_rows, unstack_rows
from symtrack_ros.learning.episodes import WINDOWS_PER_EPISODE, Episodes
from symtrack_ros.learning.evaluation import SETTLING_WINDOWS
from symtrack_ros.learning.network import INPUT_SIZES
from symtrack_ros.learning.rollout import Structure
from symtrack_ros.symmetry.rigid import reduce
from symtrack_ros.vehicles import plant
from symtrack_ros.vehicles.actions import ACTIONS

VEHICLES, LOST = 256, 1.0  # m
ROTORS = ACTIONS["rotors"]
EFFORT = 0.3  # for an action of one
# The state is the measurement, and no disturbance is estimated.
_POSE, _RATE, _NONE = Gain(1.0, 1.0, 0.0, 0.0), Gain(0.0, 0.0, 1.0, 1.0), Gain(0.0, 0.0, 0.0, 0.0)
NO_ESTIMATOR = EstimatorGains(_POSE, _RATE, _NONE, _NONE, _NONE, _POSE, _RATE, _NONE, (1.0,) * 3)
SETTINGS = {
    "n_steps": 64,
    "batch_size": 2048,
    "n_epochs": 5,
    "learning_rate": 1e-3,
    "gamma": 0.98,
    "policy_kwargs": {"log_std_init": -1.0, "net_arch": [64, 64]},
}


class World:
    """One step of every vehicle in two halves, with PPO's choice between them."""

    def __init__(self, info: PolicyInfo, help: str, episodes: Episodes) -> None:
        self._bare, self._hover = help == "paper", float(info.vehicle.hover_thrusts().mean())
        self._gains = info.estimator if help == "estimator" else NO_ESTIMATOR
        self._constants = loop.Constants.of(info.vehicle, ROTORS)
        remembered = loop.commands_remembered(info.vehicle)
        self._structure = Structure(
            ROTORS, None, remembered, self._constants, None, *episodes.examples
        )
        self.example = self._structure.example_flight(), [0.0] * 4  # the second is the trim

    def sense(self, rows: Array, fixed: Array, now: Array, restart: Array) -> tuple[Array, Array]:
        conditions = unstack_rows(self._structure.conditions, fixed)
        moment = unstack_rows(self._structure.moment, now)
        fresh = self._structure.start(self._constants, conditions, moment), [0.0] * 4
        rows = jnp.where(restart, stack_rows(fresh, restart), rows)
        (state, actuators, memory), _ = unstack_rows(self.example, rows)
        measured = moment.measure(state, conditions)
        memory = memory._replace(estimate=correct(self._gains, memory.estimate, measured))
        memory, seen, trim = loop.observe(self._constants, ROTORS, memory, moment.reference)
        inputs = stack_rows(features(seen), restart).T / INPUT_SIZES[:-1]
        if self._bare:
            position, attitude, *vectors, thrusts = reduce(measured, moment.reference)[0]
            shares = [thrust / self._hover - 1 for thrust in flatten((thrusts, memory.commands))]
            inputs = stack_rows(
                (position * 3.0, attitude.sine_vector(), vectors, shares), restart
            ).T
        return stack_rows(((state, actuators, memory), trim), restart), jnp.clip(inputs, -10, 10)

    def act(self, rows: Array, fixed: Array, now: Array, actions: Array) -> tuple[Array, ...]:
        true = unstack_rows(self._structure.conditions, fixed).plant
        moment = unstack_rows(self._structure.moment, now)
        (state, actuators, memory), trim = unstack_rows(self.example, rows)
        command = loop.lift(self._constants, ROTORS, trim, list(EFFORT * actions.T))
        if self._bare:
            command = list(self._hover * (1 + EFFORT * actions.T))
        goal = moment.reference.state
        error = (state.position - goal.position).norm()
        yaw = abs((goal.attitude.inverse() * state.attitude).z)
        penalty = error + 0.1 * (state.velocity - goal.velocity).norm() + 0.3 * yaw
        reward = 0.05 * (jnp.exp(-2 * penalty) + jnp.exp(-10 * penalty))
        memory = loop.advance(self._constants, ROTORS, self._gains, memory, command)
        after = plant.step(true, ROTORS, state, actuators, command, moment.surroundings())
        return stack_rows((after, memory, trim), error), jnp.nan_to_num(reward), error


class Tracking(VecEnv):
    def __init__(self, name: str, help: str, held_out: bool) -> None:
        info = load_policy(name).info
        self._episodes = Episodes(info.vehicle, 0, far=False, held_out=held_out)
        self._staggered = not held_out
        world = World(info, help, self._episodes)
        self._sense = compiler.jit(world.sense)
        self._act = compiler.jit(world.act)
        self._rows = np.zeros((len(flatten(world.example)), VEHICLES), np.float32)
        inputs = gymnasium.spaces.Box(-10, 10, self.reset().shape[1:])
        super().__init__(VEHICLES, inputs, gymnasium.spaces.Box(-3, 3, (4,)))

    def _look(self, lost: Array) -> tuple[Array, Array]:
        window, step = divmod(self._step, self._episodes.steps)
        if step == 0:
            self._window = self._episodes.window(window, VEHICLES, self._staggered)
        restart = lost | (self._window.restart & (step == 0))
        self._world = self._window.conditions, self._window.moments[:, step].T
        self._rows, inputs = self._sense(self._rows, *self._world, restart)
        return np.array(inputs), restart

    def reset(self) -> Array:
        self._step = 0
        self._inputs, _ = self._look(np.ones(VEHICLES, bool))
        return self._inputs

    def step_async(self, actions: Array) -> None:
        self._rows, self._rewards, self.errors = self._act(self._rows, *self._world, actions)

    def step_wait(self) -> tuple:
        self._step += 1
        lost, before = ~(np.asarray(self.errors) < LOST), self._inputs
        self._inputs, done = self._look(lost)
        infos = [{}] * VEHICLES
        for lane in np.flatnonzero(done):
            infos[lane] = {
                "terminal_observation": before[lane],
                "TimeLimit.truncated": not lost[lane],
            }
        return self._inputs, np.array(self._rewards), done, infos

    def score(self, model: PPO) -> tuple[float, float]:
        """The median flight's position RMSE after settling, and the share of flights lost."""
        inputs, errors = self.reset(), []
        for _ in range(self._episodes.steps * WINDOWS_PER_EPISODE):
            inputs, *_ = self.step(model.predict(inputs, deterministic=True)[0])
            errors.append(self.errors)
        kept = (np.array(errors) < LOST).all(axis=0)
        rmse = np.sqrt(
            np.mean(np.square(errors[self._episodes.steps * SETTLING_WINDOWS :]), axis=0)
        )
        return float(np.median(np.where(kept, rmse, np.inf))), float(1 - kept.mean())

    def get_attr(self, name: str, indices: object = None) -> list:
        return [None] * VEHICLES

    close = set_attr = env_method = env_is_wrapped = None  # abstract, and unused by PPO


class _Referee(BaseCallback):
    """Scores the policy every few seconds, with the clock stopped."""

    def __init__(self, unseen: Tracking, started: float, budget: float) -> None:
        super().__init__()
        self._unseen, self._started, self._budget, self.history = unseen, started, budget, []

    def _on_step(self) -> bool:
        spent = time.monotonic() - self._started
        if spent < min(self._budget, 2.0 + (1.05 * self.history[-1][0] if self.history else 0.0)):
            return True
        error, lost = self._unseen.score(self.model)
        self.history.append((spent, self.num_timesteps, error, lost))
        self._started = time.monotonic() - spent
        return spent < self._budget


def race(name: str, help: str, budget: float, threads: int = 2, **settings: object) -> list[tuple]:
    """(seconds, steps, median error, share lost) every few seconds, until the time is up."""
    torch.set_num_threads(threads)
    unseen, started = Tracking(name, help, held_out=True), time.monotonic()
    referee = _Referee(unseen, started, budget)
    model = PPO(
        "MlpPolicy",
        Tracking(name, help, held_out=False),
        seed=0,
        device="cpu",
        **SETTINGS | settings,
    )
    model.learn(10**12, referee)
    return referee.history
