"""The tracking MDP, and the learners on it."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation
from support import random_state

from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.learning import compiler, trainer
from symtrack_ros.learning.batches import is_lost, is_over
from symtrack_ros.learning.dense import forward
from symtrack_ros.learning.mdp import flights
from symtrack_ros.learning.mdp.environment import Environment
from symtrack_ros.learning.mdp.paper import ASTROBEE, PARTICLE, QUADROTOR
from symtrack_ros.learning.mdp.ppo import Ppo, PpoSettings, advantages, shuffles
from symtrack_ros.learning.mdp.run import CompiledLearner, MdpRun
from symtrack_ros.learning.mdp.task import default_task
from symtrack_ros.learning.settings import Settings
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import Reference, State


def roll(environment, steps, count, law):
    """Episodes, as arrays of (steps, vehicles), with their rewards and batches."""

    def run():
        keys = jax.random.split(jax.random.key(0), 3)
        fresh = environment.start(keys[0], count)

        def step(batch, draws):
            after, reward = environment.advance(batch, law(batch), draws, fresh)
            return after, (batch, reward)

        draws = environment.draw(keys[2], steps, count)
        return jax.lax.scan(step, environment.start(keys[1], count), draws)[1]

    batches, rewards = jax.device_get(compiler.jit(run)())
    rows = batches.swapaxes(0, 1)
    return jax.device_get(environment.episodes(rows)), rewards, rows


def test_the_reward_is_equation_51(rng):
    state, goal, (action, wanted) = random_state(rng), random_state(rng), rng.normal(size=(2, 6))
    ours, theirs = Rotation.from_quat(state.attitude), Rotation.from_quat(goal.attitude)
    distance = np.linalg.norm(np.subtract(state.position, goal.position))
    cost = (
        0.01 * distance
        + np.tanh(2 * distance)
        - 1
        + 10 * (ours.inv() * theirs).magnitude()
        + 0.001
        * np.linalg.norm(ours.inv().apply(state.velocity) - theirs.inv().apply(goal.velocity))
        + 0.05 * np.linalg.norm(np.subtract(state.rate, goal.rate))
        + 1e-3 * np.linalg.norm(action - wanted)
    )
    assert ASTROBEE.costs.reward(state, Reference(goal, wanted), action) == pytest.approx(-cost)


def test_the_papers_quadrotor_has_its_stated_authority():
    """Actions from 0 to 1 give 0.25 N each, and 0.8 N m about every axis."""
    wrench = np.abs(QUADROTOR.vehicle.input_matrix()[2:]) * 0.25
    np.testing.assert_allclose(wrench, [[0.25] * 4, [0, 0.8] * 2, [0.8, 0] * 2, [0.8] * 4])


def test_random_references_follow_definition_7_within_range():
    environment = Environment(PARTICLE._replace(duration=30.0))
    episode, rewards, rows = roll(environment, 1500, 32, environment.geometric)
    (goal, force), going = episode.reference, ~is_over(rows)[:-1]
    drawn = force[0][episode.age > 0]
    assert stats.kstest(drawn, stats.truncnorm(-1, 1).cdf).pvalue > 1e-3
    change = np.diff(goal.velocity.x, axis=0) - 0.05 * force[0][:-1]
    assert np.abs(change[going]).max() < 1e-5
    assert np.abs(np.array(goal.position)[:, episode.age > 0]).max() <= PARTICLE.arena
    assert np.abs(goal.velocity).max() < PARTICLE.top_speed + 0.1

    # The last state of an episode is seen, and the step after it only starts another.
    assert episode.age.max() == 600
    assert (episode.age[1:][~going] == 0).all()
    assert (rewards[:-1][~going] == 0).all()
    assert np.median(rewards[episode.age > 300]) > 0.95  # wrapping moved the vehicle too


def test_a_lost_vehicle_is_charged_for_the_time_after():
    environment = Environment(QUADROTOR)
    _, rewards, rows = roll(environment, 60, 8, lambda batch: np.tile([1.0, 0, -1, 0], (8, 1)).T)
    losing = is_lost(rows)[1:]
    assert losing.sum() >= 8
    assert rewards[:-1][losing].max() < -50 < -2 < rewards[:-1][~losing].min()


@pytest.mark.parametrize("task", [ASTROBEE, QUADROTOR], ids=["astrobee", "quadrotor"])
def test_planned_references_are_feasible(task):
    environment = flights.evaluation_environment(Environment(task))
    episode, _, rows = roll(environment, 400, 8, environment.geometric)
    assert not is_over(rows).any()
    goal, action = jax.tree.map(lambda x: x.astype(float), episode.reference)
    between = [(part[1:] + part[:-1]) / 2 for part in action]
    moved = task.vehicle.move(jax.tree.map(lambda x: x[:-1], goal), between)
    np.testing.assert_allclose(moved.columns(), np.array(goal.columns())[:, 1:], atol=1e-3)
    assert np.ptp(goal.position, axis=1).mean() > 1


def test_advantages_bootstrap_truncations_and_not_losses(rng):
    rewards, values = rng.normal(size=(9, 1)), rng.normal(size=(10, 1))
    # Three episodes: truncated after step 2, lost in step 5, and cut by the rollout's end.
    valid, lost = np.ones((9, 1), bool), np.zeros((9, 1), bool)
    valid[[3, 6]], lost[5] = False, True
    result = np.array(advantages(rewards, values, valid, lost, 0.9, 1.0)) + values[:-1]
    for first, last, tail in (0, 2, values[3]), (4, 5, 0.0), (7, 8, values[9]):
        for step in range(first, last + 1):
            ahead = sum(0.9 ** (k - step) * rewards[k] for k in range(step, last + 1))
            np.testing.assert_allclose(result[step], ahead + 0.9 ** (last + 1 - step) * tail, 1e-5)


@pytest.mark.parametrize("size", [16 * 32, 100 * 32, 4096 * 32])
def test_each_epoch_takes_every_sample_once(size):
    orders = np.array(shuffles(jax.random.key(0), size, 3))
    assert (np.sort(orders) == np.arange(size)).all()
    assert len(np.unique(orders, axis=0)) == 3


@pytest.fixture(scope="module")
def program():
    settings = PpoSettings(steps=110, vehicles=128, hidden=(32, 32), actor_rate=3e-3)
    return CompiledLearner(Ppo(Environment(PARTICLE, "position-velocity"), settings))


def finished(program, seeds, checkpoint=None):
    run = MdpRun(program, seeds, ThreadPoolExecutor())
    if checkpoint:
        run.restore(checkpoint)
    while len(run.history) < run.steps:
        run.step()
    return run


@pytest.mark.slow
def test_ppo_learns_resumes_exactly_and_flies_as_it_trained(program, tmp_path):
    together, broken = (
        finished(program, range(2)),
        MdpRun(program, range(1, 2), ThreadPoolExecutor()),
    )
    broken.step()
    broken.save(tmp_path / "c.npz")
    (first, second), (alone,) = (
        together.flights(),
        finished(program, range(1, 2), tmp_path / "c.npz").flights(),
    )
    np.testing.assert_array_equal(alone.errors, second.errors)
    assert first.mean_return() != second.mean_return() > 1500
    assert together.flights(untrained=True)[1].mean_return() < 0

    # The vehicle's own loop, with the exported file, repeats a flight of the MDP.
    together.export(1, {}, tmp_path / "p.onnx")
    tracker, unseen = Tracker(load_policy(tmp_path / "p.onnx")), program.unseen
    actor = together.actors()[1]
    episode, _, _ = roll(unseen, 200, 1, lambda batch: forward(actor, unseen.observe(batch)))
    states, references = (
        np.array(flatten(x))[..., 0].T for x in (episode.state, episode.reference)
    )
    state = State.from_columns(states[0].tolist())
    for step, reference in enumerate(references[:-1].tolist()):
        command = tracker.step_flat(0.05 * step, state.columns(), reference)
        state = PARTICLE.vehicle.move(state, command)
    np.testing.assert_allclose(state.columns(), states[-1], atol=1e-4)


@pytest.mark.slow
def test_a_multirotor_with_lag_and_delay_trains_on_the_mdp(tmp_path):
    vehicle = load_vehicle("hummingbird")
    (result,) = trainer.train(vehicle, tmp_path / "p.onnx", Settings(learner="gradient", steps=400))
    info = load_policy(result.path).info
    assert (info.format_version, info.group, info.action) == (2, "SE(2)xR", "rotors")
    assert sum(name.startswith("pending") for name in info.features) == 3 * 4
    for law in "network", "geometric":
        assert result.scores[law].position_median_m < 0.01


def test_default_tasks_scale_with_the_vehicle():
    slow, quick = (default_task(load_vehicle(name)) for name in ("astrobee", "crazyflie"))
    assert slow.response_time > 5 * quick.response_time
    assert slow.curves.acceleration < 0.406 / 9.58
