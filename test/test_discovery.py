"""Finite groups, their discovery from transitions, and the learners that use them."""

import json

import gymnasium
import jax
import numpy as np
import pytest
from support import changed, save
from test_symmetry import AIRFRAMES

from symtrack_ros.cli.main import main
from symtrack_ros.errors import SymtrackError
from symtrack_ros.identification.vehicle_symmetry import vehicle_samples
from symtrack_ros.interop.gymnasium_samples import gymnasium_samples
from symtrack_ros.learning import network
from symtrack_ros.learning.discovery.agents import Augmented, EquivariantDqn
from symtrack_ros.learning.offpolicy.dqn import Dqn, DqnSettings
from symtrack_ros.learning.offpolicy.loop import Schedule
from symtrack_ros.learning.offpolicy.replay import Transitions
from symtrack_ros.research import thesis
from symtrack_ros.research.cartpole import CartPole
from symtrack_ros.symmetry.airframe import airframe_group
from symtrack_ros.symmetry.discovery.model import Samples, _gauss_newton_step
from symtrack_ros.symmetry.discovery.search import discover
from symtrack_ros.symmetry.finite import FiniteGroup, find, planar
from symtrack_ros.symmetry.group_file import read_group
from symtrack_ros.symmetry.polygon import TransformationMdp
from symtrack_ros.vehicles.description import load_vehicle

SWAP = np.array([[0.0, 1.0], [1.0, 0.0]])
MIRROR = np.array([np.eye(4), -np.eye(4)]), np.array([np.eye(2), SWAP])


def divisors(number):
    return [each for each in range(1, number + 1) if number % each == 0]


@pytest.mark.parametrize("sides", [1, 2, 3, 4, 6, 7, 12])
def test_value_iteration_finds_cyclic_and_dihedral_groups_with_all_their_subgroups(sides):
    cyclic, dihedral = (TransformationMdp.polygon(sides, x).group() for x in (False, True))
    assert (cyclic.order, dihedral.order) == (sides, 2 * sides)
    assert sorted(map(len, cyclic.subgroups())) == divisors(sides)
    assert len(dihedral.subgroups()) == len(divisors(sides)) + sum(divisors(sides))  # Cavior, 1975
    assert (cyclic.structure()["abelian"], dihedral.structure()["abelian"]) == (True, sides < 3)


def test_d4_has_the_thesiss_table_and_values_count_the_moves():
    mdp, turns = TransformationMdp.polygon(4, True), np.pi / 2 * np.arange(4)
    group = mdp.group()
    named = find(group.matrices, np.array([planar(x, sign) for sign in (1, -1) for x in turns]))
    table = np.argsort(named)[group.table[np.ix_(named, named)]]
    assert table[[1, 5]].tolist() == [[1, 2, 3, 0, 5, 6, 7, 4], [5, 4, 7, 6, 1, 0, 3, 2]]
    values = mdp.action_values(named).max(axis=2)[:, 0]
    np.testing.assert_allclose(values[1:], 0.9 ** np.array([0, 1, 0, 0, 1, 2, 1]))
    np.testing.assert_array_equal(mdp.action_values(named[2:3])[0], mdp.action_values(named)[2])


def test_the_axioms_are_checked_and_estimates_become_exact(rng):
    with pytest.raises(SymtrackError, match="not closed"):
        FiniteGroup.of(np.array([np.eye(2), planar(np.pi / 2)]))
    with pytest.raises(SymtrackError, match="identity"):
        FiniteGroup.of(np.array([SWAP, np.eye(2)]))
    with pytest.raises(SymtrackError, match="inverse"):
        FiniteGroup.of(np.array([np.eye(2), np.diag([1.0, 0.0])]))
    assert FiniteGroup.generated(np.array([np.diag([1.0, 2.0])])) is None
    group = FiniteGroup.generated(
        np.array([planar(np.pi / 3), SWAP]) + rng.normal(0, 2e-3, (2, 2, 2))
    )
    assert FiniteGroup.of(group.matrices, 1e-9).order == 12


@pytest.mark.parametrize("seed", range(10))
def test_cartpoles_mirror_in_hidden_coordinates(seed):
    samples, hidden = (
        gymnasium_samples("CartPole-v1", 1000, seed),
        np.random.default_rng(seed).normal(size=(4, 4)),
    )
    for matrix in np.eye(4), hidden:
        found = discover(
            samples._replace(state=samples.state @ matrix, after=samples.after @ matrix)
        )
        np.testing.assert_allclose(found.state_maps, MIRROR[0], atol=1e-6)
        np.testing.assert_allclose(found.action_maps, MIRROR[1], atol=1e-6)


def test_a_mirror_that_hidden_coordinates_do_change(rng):
    samples, hidden = gymnasium_samples("Pendulum-v1", 6000), rng.normal(size=(3, 3))
    found = discover(
        samples._replace(state=samples.state @ hidden.T, after=samples.after @ hidden.T)
    )
    plain = np.linalg.inv(hidden) @ found.state_maps[1] @ hidden
    np.testing.assert_allclose(plain, np.diag([1, -1, -1]), atol=0.02)


def test_a_reward_an_ending_or_a_push_breaks_the_mirror():
    samples = gymnasium_samples("CartPole-v1", 4000)
    for lopsided in (
        samples._replace(reward=samples.reward + 0.1 * samples.state[:, 2]),
        samples._replace(terminal=samples.terminal * (samples.after[:, 2] > 0)),
        samples._replace(after=samples.after + np.array([0, 0.01, 0, 0])),
    ):
        assert discover(lopsided).group.order == 1


def test_little_data_or_noise_alone_is_undetermined(rng):
    samples = gymnasium_samples("CartPole-v1", 1000)
    assert discover(Samples(*(each[:100] for each in samples[:5]), True)).verdict == "undetermined"
    for seed in range(10):
        assert discover(gymnasium_samples("CartPole-v1", 200, seed)).verdict != "trivial"
    noise = samples._replace(after=samples.state + rng.normal(size=(1000, 4)))
    assert discover(noise).verdict == "undetermined"


def test_a_grids_goal_or_a_sparse_reward_breaks_its_eight_symmetries(rng):
    state, action = rng.integers(-5, 6, (9000, 2)) * 1.0, np.eye(4)[rng.integers(4, size=9000)]
    after, none = state + action @ [[1, 0], [0, 1], [-1, 0], [0, -1]], np.zeros(9000)
    at_goal = (after == [3, 1]).all(axis=1) * 1.0
    orders = [
        discover(Samples(state, action, reward, after, terminal, True)).group.order
        for reward, terminal in ((none, none), (none, at_goal), (at_goal, none))
    ]
    assert orders == [8, 1, 1]


def test_states_far_from_the_origin_are_undetermined():
    samples, offset = gymnasium_samples("CartPole-v1", 3000), np.array([0, 0, np.pi, 0])
    moved = samples._replace(state=samples.state + offset, after=samples.after + offset)
    assert "far from the origin" in discover(moved).doubt


def test_a_symmetry_that_leaves_the_actions_alone(rng):
    state, action = rng.uniform(-1, 1, (4000, 2)), rng.uniform(-1, 1, (4000, 1))
    change = np.column_stack([action[:, 0] + state[:, 0] ** 2 + state[:, 1] ** 2, -state[:, 1]])
    found = discover(
        Samples(state, action, state[:, 0], state + 0.1 * change, np.zeros(4000), False)
    )
    np.testing.assert_allclose(found.state_maps, [np.eye(2), np.diag([1, -1])], atol=1e-3)


@pytest.mark.parametrize("name", ["x", "plus", "dead cat", "lopsided", "hexa"])
def test_a_vehicles_data_give_the_group_of_its_geometry(tmp_path, name):
    vehicle, order = AIRFRAMES[name]
    assert main(["discover", str(save(tmp_path / "v.yaml", vehicle)), "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "symmetry.json").read_text())["order"] == order
    derived = {each.rotors: each.matrix for each in airframe_group(vehicle)}
    group = read_group(tmp_path / "symmetry.json", vehicle)
    for element in group:
        np.testing.assert_allclose(element.matrix, derived.pop(element.rotors), atol=0.02)
    assert (network.representations(group, 12).hidden.sum(axis=1) == 1).all()
    with pytest.raises(SymtrackError, match="differs in mass"):
        read_group(tmp_path / "symmetry.json", changed(vehicle, mass=0.99 * vehicle.mass))


def test_a_free_flyer_has_its_three_mirrors():
    assert discover(vehicle_samples(load_vehicle("astrobee"), 20_000)).group.order == 8


def test_the_command_on_other_systems(tmp_path, refused):
    def order(system):
        arguments = ["discover", system, "--out", str(tmp_path), "--samples", "3000", "--force"]
        assert main(arguments) == 0
        return json.loads((tmp_path / "symmetry.json").read_text())["order"]

    assert [order(each) for each in ("D4", "gym:CartPole-v1", "gym:MountainCar-v0")] == [8, 2, 1]
    options = "--out", tmp_path / "p.onnx", "--symmetry", tmp_path / "symmetry.json"
    with pytest.raises(SymtrackError, match="for a vehicle"):
        read_group(options[-1], load_vehicle("crazyflie"))
    assert "multirotor recipe" in refused("train", "astrobee", *options)
    assert "over the limit" in refused("discover", "D500", "--out", tmp_path, "--force")
    assert "cannot make" in refused("discover", "gym:Nothing-v0", "--out", tmp_path, "--force")


def test_our_cartpole_is_gymnasiums(rng):
    env, ours = gymnasium.make("CartPole-v1"), jax.jit(CartPole().step)
    batch, ended = np.append([0, 0], env.reset(seed=1)[0])[:, None], False
    while not ended:
        state, reward, ended, _, _ = env.step(action := int(rng.integers(2)))
        batch, rewards = ours(batch, np.eye(2)[:, action : action + 1])
        np.testing.assert_allclose(batch[2:, 0], state, atol=1e-4)
        assert (rewards[0], batch[0, 0] > 0) == (reward, ended)


def test_agents_with_a_group(rng):
    schedule, key, seen = Schedule(2000, batch=64), jax.random.key(0), rng.normal(size=(4, 64))
    agent = EquivariantDqn(4, 2, schedule, DqnSettings(), MIRROR)
    state = agent.begin(key)
    values = (agent.values(state, state.layers, each) for each in (seen, -seen))
    np.testing.assert_allclose(SWAP @ next(values), next(values), atol=1e-6)

    class Recording(Dqn):
        def update(self, state, batch, drawn, step):
            return batch

    agent = Augmented(Recording(4, 2, schedule, DqnSettings()), MIRROR)
    batch = Transitions(seen, np.tile([[1.0], [0.0]], 64), np.ones(64), 2 * seen, np.ones(64))
    moved, _ = agent.update(agent.begin(key), batch, ((), agent.draw(key)[1][1][0]), 0)
    signs = moved.action[0] - moved.action[1]
    assert 16 < (signs < 0).sum() < 48
    np.testing.assert_allclose([moved.observation, moved.after / 2], [signs * seen] * 2, rtol=1e-6)


def test_the_gate_of_algorithm_5_and_the_appendixs_losses(rng):
    arguments, seen = (4, 2, Schedule(2000), DqnSettings()), rng.normal(size=(4, 8))
    batch = Transitions(seen, np.eye(2)[:, [0, 1] * 4], np.ones(8), seen, np.ones(8))
    gated, plain = thesis.GatedDqn(*arguments), Dqn(*arguments)
    state = gated.begin(jax.random.key(0))
    layers = [1.5 * layer for layer in state.layers]
    assert gated.loss(layers, state, batch) == plain.loss(layers, state, batch)
    stable = state._replace(more=state.more._replace(gap=0.0))
    assert gated.loss(layers, stable, batch) > plain.loss(layers, stable, batch)
    pairs = [(2 * np.eye(4), SWAP), (np.eye(4), SWAP)]
    expected = np.log(16) + np.mean(seen**2)
    assert thesis.AppendixDqn(*arguments).penalty(pairs, seen) == pytest.approx(expected, 1e-5)


@pytest.mark.slow
def test_the_study(tmp_path, refused):
    arguments = ["study", "discovery", "--task", "cartpole", "--out", str(tmp_path), "--seeds", "1"]
    assert main([*arguments, "--variants", "dqn", "algorithm-4", "ours"]) == 0
    plain, symmetric, ours = json.loads((tmp_path / "results.json").read_text())
    assert plain["steps_to_solve"] == symmetric["steps_to_solve"] > 0
    assert ours["order"] == 2
    assert ours["steps_to_solve"] >= ours["discovery_steps"] > 0
    assert ours["from_mirror"] < 1e-3
    assert "inf" not in (tmp_path / "table.md").read_text(encoding="utf-8")
    assert (tmp_path / "learning.png").stat().st_size > 10_000
    assert "one task is cartpole" in refused(*arguments, "--task", "walker")


def test_the_factored_step_is_the_damped_least_squares_one(rng):
    misfits, rights = rng.normal(size=(30, 5)), rng.normal(size=(2, 30, 4))
    lefts = rng.normal(size=(30, 5, 4)), rng.normal(size=(1, 5, 4))
    terms = list(zip(lefts, rights, strict=True))
    slopes = sum(left[..., None] * right[:, None, None] for left, right in terms).reshape(150, 16)
    rows, wanted = np.vstack([slopes, 0.03**0.5 * np.eye(16)]), np.append(misfits, np.zeros(16))
    step = _gauss_newton_step(misfits, *terms)
    assert step.ravel() == pytest.approx(np.linalg.lstsq(rows, wanted, rcond=None)[0])
