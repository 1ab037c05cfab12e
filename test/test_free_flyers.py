"""The Astrobee and the Particle: files, dynamics, plans, and the guards around their policies."""

import dataclasses
import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation
from support import REST, changed, random_state, save

from symtrack_ros.control.kalman import Chain
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.interop.rotorpy import PolicyController
from symtrack_ros.planning.mission import Mission, load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import Reference, State

ASTROBEE, PARTICLE = load_vehicle("astrobee"), load_vehicle("particle")
LOPSIDED = changed(
    ASTROBEE, inertia=[[0.2, 0.02, 0], [0.02, 0.1, -0.01], [0, -0.01, 0.15]], delay=0
)
SWAYING = {"amplitude": [1, 0.5, 0.2], "cycles": [1, 2, 1], "period": 80, "ramp": 20, "laps": 0.5}
SWAYING |= {"yaw_amplitude": 1, "roll_amplitude": 0.8, "pitch_amplitude": -0.6}


def angle(first, second):
    return (Rotation.from_quat(first).inv() * Rotation.from_quat(second)).magnitude()


def test_dynamics_agree_with_body_frame_mechanics(rng):
    """Newton and Euler in the body frame, with the −ω × v that the paper's equation 50b lacks."""
    wrench, inertia, start = rng.normal(0, 0.05, 6), np.array(LOPSIDED.inertia), random_state(rng)

    def slope(_, y):
        axes, v, w = y[3:12].reshape(3, 3), y[12:15], y[15:]
        spin = np.linalg.solve(inertia, wrench[3:] - np.cross(w, inertia @ w))
        push = wrench[:3] / LOPSIDED.mass - np.cross(w, v)
        return [*axes @ v, *(axes @ np.cross(w, np.eye(3)).T).ravel(), *push, *spin]

    axes = Rotation.from_quat(start.attitude).as_matrix()
    first = [*start.position, *axes.ravel(), *axes.T @ start.velocity, *start.rate]
    exact, state = solve_ivp(slope, (0, 2), first, rtol=1e-10, atol=1e-12).y[:, -1], start
    for _ in range(125):
        state = LOPSIDED.move(state, wrench.tolist())
    axes = Rotation.from_quat(state.attitude).as_matrix()
    ours = [*state.position, *axes.ravel(), *state.body_velocity(), *state.rate]
    np.testing.assert_allclose(ours, exact, atol=1e-3)


@pytest.mark.parametrize(
    "vehicle", [changed(LOPSIDED, delay=0.024), PARTICLE], ids=["free", "point"]
)
def test_open_loop_agrees_with_pybullet_which_enforces_the_limits(rng, vehicle):
    state = vehicle.confine(random_state(rng, size=0.2))
    bullet = BulletVehicle(vehicle, vehicle.action, state, longest_step=5e-4)
    pending = vehicle.settled(vehicle.rest_action(), vehicle.period)
    for command in rng.uniform(*2 * vehicle.action_range(), (60, len(vehicle.inputs()))).tolist():
        bullet.step(command)
        pending, action = vehicle.actuate(pending, vehicle.in_range(command), vehicle.period)
        state = vehicle.move(state, action)
    np.testing.assert_allclose(bullet.state().columns(), state.columns(), atol=5e-4)
    bullet.close()


def random_mission(rng):
    attitudes = Rotation.random(6, rng=rng).as_quat().tolist()
    positions = rng.normal(0, 10 ** rng.uniform(-2, 0), (6, 3)).tolist()
    points = [{"position": p, "attitude": q} for p, q in zip(positions, attitudes, strict=True)]
    return Mission(waypoints=points)


def test_random_missions_pass_their_poses_within_nasas_limits(rng):
    for _ in range(8):
        mission = random_mission(rng)
        plan = plan_mission(mission, ASTROBEE)
        times = np.linspace(0, plan.duration, 20_000)
        rows = plan.sample(times)
        for columns, most, steepest in (slice(7, 10), 0.2, 0.0175), (slice(10, 13), 0.1745, 0.1745):
            assert np.linalg.norm(rows[:, columns], axis=1).max() <= most
            change = np.gradient(rows[:, columns], times, axis=0)
            assert np.linalg.norm(change, axis=1).max() <= steepest
        assert (np.abs(rows[:, 13:]) <= 0.6 * ASTROBEE.action_range()[1]).all()
        for point in mission.waypoints:
            distance = np.linalg.norm(rows[:, :3] - point.position, axis=1)
            assert (distance + angle(rows[:, 3:7], point.attitude)).min() < 0.003


@pytest.mark.parametrize(
    "mission", [load_mission("inspection"), Mission(lissajous=SWAYING)], ids=["waypoints", "curve"]
)
def test_the_planned_wrench_flies_the_plan_open_loop(mission):
    vehicle = changed(LOPSIDED, control_rate=25)
    plan = plan_mission(mission, vehicle)
    times = np.arange(0, 30, vehicle.period)
    first, last = plan.sample(np.array([0.0, 30.0]))[:, :13].tolist()
    state = State.from_columns(first)
    for action in plan.sample(times + vehicle.period / 2)[:, 13:].tolist():
        state = vehicle.move(state, action)
    assert math.dist(first[:3], last[:3]) > 0.3
    assert math.dist(state.position, last[:3]) < 1e-3
    assert angle(state.attitude, last[3:7]) < 1e-3


def test_euler_angles_and_either_sign_of_a_quaternion_are_one_mission():
    turn = Rotation.from_euler("ZYX", [2.0, -0.4, 3.0])
    ends = [{"yaw": 2.0, "pitch": -0.4, "roll": 3.0}]
    ends += [{"attitude": (sign * turn.as_quat()).tolist()} for sign in (1, -1)]
    plans = [
        plan_mission(Mission(waypoints=[[0, 0, 0], {"position": [0, 0, 0], **end}]), ASTROBEE)
        for end in ends
    ]
    rows = [plan.sample(np.linspace(0, plan.duration, 2000)) for plan in plans]
    np.testing.assert_allclose(rows[1:], [rows[0]] * 2, atol=1e-9)
    turned = np.linalg.norm(rows[0][:, 10:13], axis=1).mean() * plans[0].duration
    assert turned == pytest.approx(turn.magnitude(), rel=0.01)  # the shortest way


@pytest.mark.parametrize(
    ("mission", "vehicle", "cause"),
    [
        ("inspection", "crazyflie", "give the mission only yaw"),
        ("figure_eight", "astrobee", "too fast for astrobee"),
        ({"waypoints": [{"position": [0, 0, 0], "attitude": [0, 0, 0, 0]}]}, "astrobee", "unit"),
        (
            {"waypoints": [{"position": [0, 0, 0], "attitude": [0, 0, 0, 1], "yaw": 1}]},
            "astrobee",
            "either 'attitude' or",
        ),
        ("hover", {"kind": "blimp"}, "kind must be one of"),
        ("hover", ASTROBEE.model_dump() | {"max_force": [1, 0, 1]}, "max_force[1]"),
        ("hover", ASTROBEE.model_dump() | {"rotors": []}, "unknown key 'rotors'"),
    ],
)
def test_refusals(tmp_path, refused, mission, vehicle, cause):
    mission, vehicle = (
        given if isinstance(given, str) else save(tmp_path / name, given)
        for name, given in (("m.yaml", mission), ("v.yaml", vehicle))
    )
    assert cause in refused("plan", mission, "--vehicle", vehicle, "--out", tmp_path / "p.csv")


def test_options_for_other_vehicles_are_refused(tmp_path, refused):
    train = "train", "astrobee", "--out", tmp_path / "p.onnx"
    assert "does not take 'rates'" in refused(*train, "--action", "rates")
    assert "choose from unreduced, reduced" in refused(*train, "--reduction", "position")
    assert "differs in kind" in refused(
        "fly", "hover", "--policy", "astrobee", "--vehicle", "particle"
    )
    with pytest.raises(SymtrackError, match="RotorPy flies multirotors"):
        PolicyController("astrobee")


@pytest.mark.parametrize("law", ["network", "geometric"])
def test_astrobee_returns_from_afar_with_a_payload_in_a_draught(law):
    tracker, true = Tracker(load_policy("astrobee"), law), changed(ASTROBEE, mass=12.5)
    state = REST._replace(position=Vec3(1.5, -1.0, 2.0), attitude=Quaternion.exp(Vec3(0, 3.1, 0)))
    draught, speeds = (Vec3(0.004, 0.0, -0.002), Vec3(0.0, 0.02, 0.0)), []
    for step in range(3000):
        command = tracker.step(step * true.period, state, Reference(REST, [0.0] * 6))
        state = true.move(state, command, draught)
        speeds.append((state.velocity.norm(), state.rate.norm()))
    assert (np.max(speeds, axis=0) < 1.3 * np.array([0.2, 0.1745])).all()
    assert math.dist(state.position, REST.position) < 0.002
    assert angle(state.attitude, REST.attitude) < 0.01


@pytest.mark.parametrize("missing", ["late", "not finite"])
def test_astrobee_holds_still_on_odometry_at_a_tenth_of_its_rate(rng, missing):
    tracker, state, errors = Tracker(load_policy("astrobee")), REST, []
    for step in range(2500):
        measured = REST._replace(position=Vec3(math.nan, 0, 0))
        if step % 10 == 0:
            measured = state._replace(position=state.position + Vec3(*rng.normal(0, 1e-3, 3)))
        if step % 10 == 0 or missing == "not finite":
            command = tracker.step(0.016 * step, measured, Reference(REST, [0.0] * 6))
        state = ASTROBEE.move(state, command)
        errors.append(math.dist(state.position, REST.position))
    assert max(errors) < 0.005


def test_the_observer_is_a_kalman_filter(rng):
    chain, step = Chain(1e-2, 4e-2, 1.0, (1e-4, 1e-3, 1e-2)), np.eye(3) + 0.1 * np.eye(3, k=1)
    ours, theirs = chain.first_covariance(), np.diag([1e-2, 4e-2, 1.0])
    for surprises in rng.normal(size=(5, 2, 3)):
        theirs = step @ theirs @ step.T + np.diag(chain.drift)
        gain = theirs[:, :2] @ np.linalg.inv(theirs[:2, :2] + np.diag(chain[:2]))
        theirs -= gain @ theirs[:2]
        ours, corrections = chain.correct(chain.predict(ours, 0.1), *map(Vec3._make, surprises))
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
        np.testing.assert_allclose(corrections, gain @ surprises, atol=1e-12)


def test_a_level_attitude_is_a_yaw():
    def attitudes(middle):
        points = [{"yaw": 1.5}, middle, {"yaw": 1.5}]
        points = [{"position": [x, 0, 1], **keys} for x, keys in enumerate(points)]
        return plan_mission(Mission(waypoints=points), load_vehicle("crazyflie")).outline()[:, 3:7]

    for middle in {"roll": 0}, {"attitude": [0, 0, 0, -1]}:
        np.testing.assert_allclose(attitudes(middle), attitudes({"yaw": 0}), atol=1e-9)


@pytest.mark.parametrize("name", ["astrobee", "particle"])
def test_commands_stay_in_range_whatever_comes_in(rng, name):
    policy = load_policy(name)
    low, high = policy.info.vehicle.action_range()
    broken = dataclasses.replace(policy, network=lambda seen: [math.nan] * len(low))
    for tracker in Tracker(policy), Tracker(broken):
        for step in range(300):
            state, goal = (np.array(random_state(rng).columns()) for _ in range(2))
            reference = np.append(goal, rng.normal(size=len(low)))
            for row in state, reference:
                row[rng.integers(len(row))] *= rng.choice([1, 1, 1e7, 1e300, np.nan, np.inf])
            command = tracker.step_flat(step * tracker.period, state.tolist(), reference.tolist())
            assert (low <= command).all()
            assert (command <= high).all()
    assert tracker.fallback_steps > 100


def test_a_free_flyer_that_loses_its_reference_keeps_its_attitude():
    tracker = Tracker(load_policy("astrobee"))
    upside_down = REST._replace(attitude=Quaternion(1.0, 0.0, 0.0, 0.0)).columns()
    tracker.step_flat(0.0, upside_down, (*upside_down, *[0.0] * 6))
    assert np.abs(tracker.step_flat(0.016, upside_down, None)).max() < 0.01
    assert tracker.rejected_inputs == 0
