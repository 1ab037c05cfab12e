import itertools

import numpy as np
import pytest
from support import changed, hover_reference, random_state, ring

from symtrack_ros.control import loop
from symtrack_ros.control.geometric import geometric_effort
from symtrack_ros.control.observation import features
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.rotor_loop import RotorLoop
from symtrack_ros.control.step import step as control_step
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.learning import initial, network
from symtrack_ros.symmetry.airframe import airframe_group
from symtrack_ros.symmetry.rigid import SE2_R, reduce
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.rotors import Model, Surroundings, move, wrench_of
from symtrack_ros.vehicles.state import Reference, State

POLICIES = ["crazyflie", "hummingbird", "crazyflie-rates", "hummingbird-rates"]


def with_rotors(*rotors):
    return ring(4, rotors=[{"position": position, "spin": spin} for *position, spin in rotors])


def quad(front, back, right=1.0):
    return with_rotors(
        (0.2, front, 0, "cw"),
        (0.2, -right * front, 0, "ccw"),
        (-0.2, -back, 0, "cw"),
        (-0.2, back, 0, "ccw"),
    )


COAXIAL = ring(
    8,
    rotors=[
        {"position": [x, y, z], "spin": "cw" if x * y * z > 0 else "ccw"}
        for x, y, z in itertools.product([0.2, -0.2], [0.2, -0.2], [0.05, -0.05])
    ],
)
AIRFRAMES = {
    "x": (load_vehicle("crazyflie"), 4),
    "x, unequal inertias": (load_vehicle("hummingbird"), 4),
    "plus": (ring(4, start=0.0), 4),
    "stretched": (quad(0.15, 0.15), 4),
    "dead cat": (quad(0.25, 0.15), 2),
    "lopsided": (quad(0.25, 0.15, right=0.8), 1),
    "tilted inertia": (ring(4, inertia=[[0.02, 0, 0.004], [0, 0.02, 0], [0.004, 0, 0.036]]), 2),
    "hexa": (ring(6), 6),
    "hexa, long body": (ring(6, inertia=[0.02, 0.03, 0.04]), 2),
    "octa": (ring(8), 8),
    "coaxial": (COAXIAL, 8),
}


def wandering(rng, vehicle, steps=12):
    """Measurements near a reference that is anywhere, tilted and moving."""
    goal = random_state(rng, size=0.4)
    for _ in range(steps):
        thrusts = vehicle.hover_thrusts() * rng.uniform(0.97, 1.03, len(vehicle.rotors))
        yield random_state(rng, goal, 0.006), Reference(goal, thrusts.tolist())


def mirrored(element, state):
    """The same matrix on the body and on the world."""
    turn, axial = element.matrix, element.axial_matrix
    position, (*axis, w), velocity, rate = state
    columns = [*turn @ position, *axial @ axis, w, *turn @ velocity, *axial @ rate]
    return State.from_columns([float(value) for value in columns])


def permuted(element, thrusts):
    return np.array(thrusts)[np.argsort(element.rotors)].tolist()


def test_the_dynamics_commute_with_yaw_and_shift(rng):
    model = Model.of(load_vehicle("hummingbird"))
    for _ in range(20):
        state, wrench = random_state(rng), wrench_of(model, rng.uniform(0, 3, 4).tolist())
        element = rng.normal(0, 10, 4)
        np.testing.assert_allclose(
            move(model, SE2_R.act(element, state), wrench, Surroundings()).columns(),
            SE2_R.act(element, move(model, state, wrench, Surroundings())).columns(),
            atol=1e-12,
        )


def test_the_reduction_forgets_the_group_and_nothing_else(rng):
    """The reduced state is invariant, and its rank is 4 less than the 24 of two rigid bodies."""
    vehicle, state, goal = load_vehicle("crazyflie"), random_state(rng), random_state(rng)

    def reduced(state, goal):
        return np.array(flatten(reduce(state, hover_reference(vehicle, goal))[0]))

    moved = (SE2_R.act((3.0, -1.0, 8.0, 2.2), each) for each in (state, goal))
    np.testing.assert_allclose(reduced(*moved), reduced(state, goal), atol=1e-12)
    nudged = [reduced(*(random_state(rng, s, 1e-7) for s in (state, goal))) for _ in range(60)]
    assert np.linalg.matrix_rank(nudged - reduced(state, goal), tol=1e-10) == 20


@pytest.mark.parametrize("law", ["network", "geometric"])
@pytest.mark.parametrize("name", POLICIES)
def test_commands_ignore_yaw_translation_and_quaternion_sign(rng, name, law):
    policy = load_policy(name)
    here, there = Tracker(policy, law), Tracker(policy, law)

    def elsewhere(state):
        state = SE2_R.act((*shift, yaw), state)
        sign = float(rng.choice([-1, 1]))
        return state._replace(attitude=Quaternion(*(sign * part for part in state.attitude)))

    for distance in 0.0, 10.0, 5e6, 5e6:
        yaw, shift = (
            rng.uniform(-np.pi, np.pi),
            Vec3(*rng.normal(size=3).tolist()).unit() * distance,
        )
        for step, (state, reference) in enumerate(wandering(rng, policy.info.vehicle)):
            moved = elsewhere(state), reference._replace(state=elsewhere(reference.state))
            expected = here.step(step / 100, state, reference)
            here_or_there = there.step(step / 100, *moved)
            np.testing.assert_allclose(here_or_there, expected, atol=1e-5 * max(expected))
        here.reset()
        there.reset()
    assert here.rejected_inputs == there.rejected_inputs == 0


@pytest.mark.parametrize("name", AIRFRAMES)
def test_airframe_groups_are_closed_and_commute_with_the_dynamics(rng, name):
    vehicle, order = AIRFRAMES[name]
    group, model = airframe_group(vehicle), Model.of(vehicle)
    assert len(group) == order
    np.testing.assert_allclose(group[0].matrix, np.eye(3))
    for a, b in itertools.product(group, repeat=2):
        (product,) = [c for c in group if np.allclose(c.matrix, a.matrix @ b.matrix)]
        assert product.rotors == tuple(a.rotors[i] for i in b.rotors)
    state, thrusts = (
        random_state(rng),
        vehicle.hover_thrusts() * rng.uniform(0.5, 1.5, len(vehicle.rotors)),
    )
    after = move(model, state, wrench_of(model, thrusts), Surroundings())
    for element in group:
        wrench = wrench_of(model, permuted(element, thrusts))
        image = move(model, mirrored(element, state), wrench, Surroundings())
        np.testing.assert_allclose(image.columns(), mirrored(element, after).columns(), atol=3e-3)


@pytest.mark.parametrize("name", ["crazyflie", "hummingbird"])
def test_shipped_policies_are_exactly_equivariant(rng, name):
    policy = load_policy(name)
    for element in airframe_group(policy.info.vehicle):
        plain, image = Tracker(policy), Tracker(policy)
        for step, (state, (goal, thrusts)) in enumerate(wandering(rng, policy.info.vehicle)):
            command = plain.step(step / 100, state, Reference(goal, thrusts))
            reference = Reference(mirrored(element, goal), permuted(element, thrusts))
            actual = image.step(step / 100, mirrored(element, state), reference)
            np.testing.assert_allclose(actual, permuted(element, command), atol=1e-5 * max(command))


@pytest.mark.parametrize("count", [6, 8])
def test_any_weights_give_an_equivariant_loop_on_a_ring(rng, count):
    angles = 0.3 + 2 * np.pi * np.arange(count) / count
    spins = ["cw", "ccw"] * count
    exact = [
        {"position": [np.cos(a) / 4, np.sin(a) / 4, 0], "spin": spins[i]}
        for i, a in enumerate(angles)
    ]
    vehicle, action = changed(ring(count), rotors=exact), ACTIONS["rotors"]
    group, constants = airframe_group(vehicle), loop.Constants.of(vehicle, action)
    reps = network.representations(group, 20)
    weights = network.random_weights(rng, reps)
    weights = weights._replace(last=rng.normal(0, 0.1, weights.last.shape))
    weights = network.in_units(network.symmetrized(weights, reps))
    gains, inputs = initial.estimator_gains(vehicle), list(wandering(rng, vehicle))
    laws = [
        lambda seen: network.forward(weights, features(seen)).tolist(),
        lambda seen: geometric_effort(constants, action, initial.geometric_gains(vehicle), seen),
    ]

    def last_command(law, inputs):
        flown = RotorLoop(constants, action, 3, gains, None)
        memory = flown.begin(*inputs[0])
        for state, reference in inputs:
            memory, _, _ = control_step(flown, lambda seen, _: law(seen), memory, state, reference)
        return memory.commands[0]

    assert len(group) == count
    for element, law in itertools.product(group, laws):
        images = [
            (
                mirrored(element, state),
                Reference(mirrored(element, goal), permuted(element, thrusts)),
            )
            for state, (goal, thrusts) in inputs
        ]
        expected = permuted(element, last_command(law, inputs))
        np.testing.assert_allclose(last_command(law, images), expected, atol=1e-9)
