"""Theorems 5 and 8 for every reduction, and the check's power to tell a wrong one."""

import dataclasses

import numpy as np
import pytest
from support import REST, random_state

from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.learning.mdp.paper import ASTROBEE, PARTICLE, QUADROTOR, TASKS
from symtrack_ros.symmetry import particle, rigid
from symtrack_ros.symmetry.catalog import reductions_of
from symtrack_ros.symmetry.check import check_reduction
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import Reference

SYSTEMS = {f"paper-{name}": (task.vehicle, task.costs) for name, task in TASKS.items()} | {
    name: (load_vehicle(name), None) for name in ("astrobee", "crazyflie", "hummingbird")
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_every_reduction_is_a_homomorphism(name):
    vehicle, costs = SYSTEMS[name]
    reductions = reductions_of(vehicle)
    assert {"unreduced", "reduced"} <= set(reductions)
    for reduction in reductions.values():
        assert max(check_reduction(vehicle, reduction, costs)) < 1e-8


def without(reduction, key):
    def reduce(*situation):
        return {name: part for name, part in reduction.reduce(*situation).items() if name != key}

    return dataclasses.replace(reduction, reduce=reduce)


def with_world_velocity(state, reference):
    return {**rigid.SE2_R.reduce(state, reference), "velocity": state.velocity}


def instead(reduction, key, feature):
    def reduce(*situation):
        return {**reduction.reduce(*situation), key: feature(rigid.reduce(*situation)[0])}

    return dataclasses.replace(reduction, reduce=reduce)


def stretch(g, state):
    return state._replace(position=state.position * (1.0 + g[0] ** 2))


@pytest.mark.parametrize(
    ("task", "reduction", "fault"),
    [
        (QUADROTOR, rigid.SE3, "does not preserve the transitions"),
        (QUADROTOR, without(rigid.SE2_R, "up"), "leave out something"),
        (ASTROBEE, without(rigid.SE3, "reference_rate"), "leave out something"),
        (
            QUADROTOR,
            dataclasses.replace(rigid.SE2_R, reduce=with_world_velocity),
            r"changes p\(s\)",
        ),
        (PARTICLE, without(particle.POSITION_VELOCITY, "reference_action"), "leave out something"),
        (PARTICLE, dataclasses.replace(particle.FULL, lift=lambda s, r, u: u), "does not undo h"),
        (PARTICLE, dataclasses.replace(particle.POSITION, act=stretch), "changes the reward"),
        (ASTROBEE, particle.POSITION, "leave out something"),
    ],
    ids=[
        "SE(3) under gravity",
        "no gravity",
        "no rate",
        "world velocity",
        "no h",
        "lift",
        "stretch",
        "particle's",
    ],
)
def test_wrong_reductions_are_refused(task, reduction, fault):
    with pytest.raises(SymtrackError, match=fault):
        check_reduction(task.vehicle, reduction, task.costs)


@pytest.mark.parametrize(
    ("key", "feature", "fault"),
    [
        ("position_error", lambda seen: list(np.square(seen.position_error)), "leave out"),
        ("attitude_error", lambda seen: seen.attitude_error.sine_vector(), "leave out"),
        ("attitude_error", lambda seen: seen.attitude_error[:3], "quaternion's sign"),
    ],
    ids=["squared", "sine", "raw quaternion"],
)
def test_features_that_confuse_distant_states_are_refused(key, feature, fault):
    with pytest.raises(SymtrackError, match=fault):
        check_reduction(ASTROBEE.vehicle, instead(rigid.SE3, key, feature), ASTROBEE.costs)


@pytest.mark.parametrize("law", ["network", "geometric"])
def test_astrobee_commands_ignore_any_rigid_motion_and_the_quaternion_sign(rng, law):
    policy = load_policy("astrobee")
    here, there = Tracker(policy, law), Tracker(policy, law)
    g, goal = [*rng.normal(0, 5e6, 3).tolist(), 1.0, -2.0, 0.5], random_state(rng, size=0.1)

    def elsewhere(state):
        state = rigid.SE3.act(g, state)
        return state._replace(attitude=Quaternion(*(-part for part in state.attitude)))

    for step in range(10):
        state, action = random_state(rng, goal, 0.002), rng.normal(0, 0.01, 6).tolist()
        expected = here.step(0.016 * step, state, Reference(goal, action))
        actual = there.step(0.016 * step, elsewhere(state), Reference(elsewhere(goal), action))
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert np.abs(expected).max() > 1e-3


def test_the_particle_lift_adds_the_reference_force():
    """Equation 48."""
    policy, state = load_policy("particle"), REST._replace(position=Vec3(0.002, 0.0, 1.0))
    plain, pushed = (
        Tracker(policy).step(0.0, state, Reference(REST, force))
        for force in ([0.0, 0.0, 0.0], [0.3, -0.2, 0.1])
    )
    assert plain[0] < 0
    np.testing.assert_allclose(np.subtract(pushed, plain), [0.3, -0.2, 0.1], atol=1e-6)
