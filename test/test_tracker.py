"""Shipped policies in closed loop, and the guards around them."""

import dataclasses
import importlib
import math

import numpy as np
import pytest
from rotorpy.environments import Environment
from rotorpy.trajectories.lissajous_traj import TwoDLissajous
from rotorpy.utils.postprocessing import unpack_sim_data
from rotorpy.vehicles.multirotor import Multirotor
from support import REST, hover_reference, random_state

from symtrack_ros.control.observation import features
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.stamps import StampFilter
from symtrack_ros.control.step import step as control_step
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.control.twist import TwistFilter
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.interop.rotorpy import PolicyController
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.vehicles import plant
from symtrack_ros.vehicles.actions import ACTIONS, MAX_RATE
from symtrack_ros.vehicles.rotors import Model, Surroundings
from symtrack_ros.vehicles.state import State

POLICIES = ["crazyflie", "hummingbird", "crazyflie-rates", "hummingbird-rates"]
TICK = 0.002  # s


def fly(policy, law="network", start=None, ticks=None, spoil=lambda t, s, r: (s, r), seconds=6.0):
    """Position errors on the tour. The tracker is called on `ticks`, by default at 100 Hz."""
    vehicle, action = policy.info.vehicle, ACTIONS[policy.info.action]
    times = np.arange(0, seconds, TICK)
    rows = plan_mission(load_mission("tour"), vehicle).sample(times).tolist()
    tracker, true = Tracker(policy, law), plant.Plant.nominal(vehicle, TICK)
    state, errors = start or State.from_columns(rows[0][:13]), []
    command = tracker.step_flat(-1.0, rows[0][:13], rows[0])
    actuators = plant.Actuators.steady(true, action, command, state.rate)
    for tick, (time, row) in enumerate(zip(times.tolist(), rows, strict=True)):
        if tick in (ticks or range(0, len(times), 5)):
            command = tracker.step_flat(time, *spoil(time, state.columns(), row))
        errors.append(math.dist(state.position, row[:3]))
        state, actuators = plant.step(true, action, state, actuators, command, Surroundings())
    return np.array(errors)


@pytest.mark.parametrize("law", ["network", "geometric"])
@pytest.mark.parametrize("name", POLICIES)
def test_recovers_from_far_away_and_then_tracks(name, law):
    attitude = Quaternion.exp(UP * 2.5) * Quaternion.exp(Vec3(1.0, 0.0, 0.0))
    start = REST._replace(
        position=Vec3(-1.0, 1.0, 2.0), velocity=Vec3(-1.0, 1.0, -1.0), attitude=attitude
    )
    assert fly(load_policy(name), law, start, seconds=7.0)[-500:].max() < 0.01


@pytest.mark.parametrize(
    "ticks",
    [
        range(3000),
        range(0, 3000, 4),
        range(0, 3000, 10),
        set(np.arange(0, 3000, 5) + np.random.default_rng(0).integers(-1, 2, 600)),
        {tick for tick in range(0, 3000, 5) if tick % 500 > 40},
    ],
    ids=["500 Hz", "125 Hz", "50 Hz", "jitter", "dropouts"],
)
def test_tracks_at_whatever_rate_it_is_called(ticks):
    assert fly(load_policy("crazyflie"), ticks=ticks).max() < 0.008


def test_flies_through_bad_measurements_and_single_outliers():
    def spoil(time, state, reference):
        if 2.0 < time < 2.1:
            return [math.nan] * 13, reference
        return ([state[0] + 30, *state[1:]] if abs(time - 4.0) < 1e-6 else state), reference

    assert fly(load_policy("crazyflie"), spoil=spoil).max() < 0.03


def sensed(rng, change=lambda time, state: state):
    """A `spoil` that adds motion capture's noise, and then changes the state."""

    def spoil(time, state, reference):
        errors = rng.normal(size=(4, 3)) * plant.TYPICAL_NOISE
        noise = plant.Noise._make(map(Vec3._make, errors.tolist()))
        return change(time, plant.measure(State.from_columns(state), noise)).columns(), reference

    return spoil


BAD_TWISTS = {
    "no rates": lambda time, state: state._replace(rate=ZERO),
    "NaN rates": lambda time, state: state._replace(rate=UP * math.nan),
    "no twist": lambda time, state: state._replace(velocity=ZERO, rate=ZERO),
    "fast climb": lambda time, state: state._replace(velocity=state.velocity + UP * 0.05),
    "slow climb": lambda time, state: state._replace(velocity=state.velocity - UP * 0.05),
    "sideways": lambda time, state: state._replace(velocity=state.velocity + Vec3(0.1, 0.0, 0.0)),
}


@pytest.mark.parametrize("twist", BAD_TWISTS)
@pytest.mark.parametrize(
    ("name", "law"), [("crazyflie", "network"), ("hummingbird-rates", "geometric")]
)
def test_a_missing_or_biased_twist_leaves_no_lasting_error(rng, name, law, twist):
    errors = fly(load_policy(name), law, spoil=sensed(rng, BAD_TWISTS[twist]), seconds=5.0)
    assert (errors.max() < 0.04, errors[-1000:].max() < 0.008) == (True, True)


def test_an_outlier_does_not_reach_a_derived_twist(rng):
    def change(time, state):
        outlier = Vec3(30.0 if abs(time - 3.0) < 1e-6 else 0.0, 0.0, 0.0)
        return State(state.position + outlier, state.attitude, ZERO, ZERO)

    assert fly(load_policy("crazyflie"), spoil=sensed(rng, change))[500:].max() < 0.03


def test_a_sound_twist_reaches_the_estimator_as_it_was_measured(rng):
    twist, spoil, changes = TwistFilter(), sensed(rng), []

    def compare(time, state, reference):
        measured, _ = spoil(time, state, reference)
        changes.append(math.dist(twist.repaired(time, measured), measured))
        return measured, reference

    fly(load_policy("crazyflie"), spoil=compare)
    assert (np.median(changes), max(changes) < 0.01) == (0, True)


def test_hovers_at_the_last_reference_when_there_is_no_more():
    seen = []

    def spoil(time, state, reference):
        seen.append((state[:3], reference[:3]))
        return state, reference if time < 2.005 else None

    fly(load_policy("crazyflie"), spoil=spoil)
    assert math.dist(seen[-1][0], seen[200][1]) < 0.005


def test_the_geometric_law_takes_over_from_a_broken_network():
    broken = dataclasses.replace(load_policy("crazyflie"), network=lambda _: [math.nan] * 4)
    assert fly(broken).max() < 0.01


@pytest.mark.parametrize("law", ["network", "geometric"])
@pytest.mark.parametrize("name", POLICIES)
def test_no_input_gives_a_command_out_of_range(rng, name, law):
    policy = load_policy(name)
    tracker, vehicle = Tracker(policy, law), policy.info.vehicle
    nasty = [math.nan, math.inf, -math.inf, 1e308, -1e30, 9e8, 1e4, 0.0, 1e-320]
    for step in range(1500):
        values = [step / 100, *random_state(rng).columns(), *random_state(rng).columns()]
        values += vehicle.hover_thrusts().tolist()
        for index in rng.integers(len(values), size=rng.integers(3)):
            values[index] = nasty[rng.integers(len(nasty))]
        command = tracker.step_flat(values[0], values[1:14], values[14:])
        if policy.info.action == "rotors":
            assert all(0 <= thrust <= vehicle.max_thrust for thrust in command)
        else:
            assert 0 <= command[0] <= 4 * vehicle.max_thrust
            assert math.hypot(*command[1:]) <= MAX_RATE + 1e-9


def test_the_flown_step_is_the_trained_step(rng):
    policy = load_policy("hummingbird")
    tracker, trained = Tracker(policy), policy.info.loop("network")
    reference = hover_reference(policy.info.vehicle)
    states = [random_state(rng, size=0.005) for _ in range(30)]
    memory = trained.begin(states[0], reference)

    def law(seen, context):
        return policy.network(features(seen))

    for index, state in enumerate(states):
        memory, _, command = control_step(trained, law, memory, state, reference)
        np.testing.assert_allclose(tracker.step(index / 100, state, reference), command, atol=1e-5)


@pytest.mark.parametrize("measured_rate", [1.0, 0.0], ids=["with rates", "without"])
@pytest.mark.parametrize(
    ("name", "abstraction"),
    [
        ("crazyflie", "cmd_motor_thrusts"),
        ("hummingbird", "cmd_motor_thrusts"),
        ("hummingbird-rates", "cmd_ctbr"),
    ],
)
def test_policy_controller_flies_rotorpy(name, abstraction, measured_rate):
    controller = PolicyController(name)
    vehicle = controller.policy.info.vehicle
    params = importlib.import_module(f"rotorpy.vehicles.{vehicle.name}_params").quad_params
    params = params | {"k_w": Model.of(vehicle).rate_gain.x}
    path = TwoDLissajous(A=1, B=0.7, a=0.9, b=1.4, height=1)
    state = {
        "x": path.update(0)["x"],
        "v": np.zeros(3),
        "q": np.array([0, 0, 0, 1]),
        "w": np.zeros(3),
    }
    state |= {
        "wind": np.array([1.0, 0, 0]),
        "rotor_speeds": np.sqrt(vehicle.hover_thrusts() / params["k_eta"]),
    }
    simulator, sent, errors = Multirotor(params, state, abstraction), [], []
    for step in range(600):
        flat = path.update(step / 100)
        errors.append(np.linalg.norm(state["x"] - flat["x"]))
        measured = state | {"w": state["w"] * measured_rate}
        sent.append(controller.update(step / 100, measured, flat))
        state = simulator.step(state, sent[max(step - 2, 0)], 0.01)
    assert max(errors[400:]) < 0.005


def test_policy_controller_runs_in_rotorpys_own_environment():
    params = importlib.import_module("rotorpy.vehicles.crazyflie_params").quad_params
    controller = PolicyController("crazyflie", k_eta=params["k_eta"])
    environment = Environment(Multirotor(params), controller, TwoDLissajous(), sim_rate=100)
    result = environment.run(t_final=5, terminate=False, plot=False, verbose=False)
    assert np.abs(result["state"]["x"] - result["flat"]["x"])[-100:].max() < 0.01
    assert len(unpack_sim_data(result)) == len(result["time"])


@pytest.mark.parametrize(
    ("stamps", "refused"),
    [
        ([0, 1, 2, 2, 2, 2, 2], [2, 2, 2, 2]),
        ([0, 1, 4, 2, 3, 5], [2, 3]),
        ([0, 1, 900, 2, 3], [900]),
        ([50, 51, 0, 52, 0, 53, 0, 54], [0, 0, 0]),
        ([80, 81, 1, 2, 3, 4], [1, 2]),
        ([0, 1, 500, 501, 502, 503], [500, 501]),
    ],
    ids=["frozen", "reordered", "one ahead", "zeros", "clock back", "dropout"],
)
def test_stray_stamps_are_refused_and_a_new_clock_is_followed(stamps, refused):
    stamps_seen = StampFilter()
    assert [stamp for stamp in stamps if not stamps_seen.accept(stamp / 100)] == refused
