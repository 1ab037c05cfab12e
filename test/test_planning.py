"""Missions, flatness and limits."""

import re

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
from support import changed, dense, planned, require_within, ring, save

from symtrack_ros.cli.main import main
from symtrack_ros.errors import SymtrackError
from symtrack_ros.planning.flatness import Flat, reference_from_flat
from symtrack_ros.planning.mission import MAX_WAYPOINTS, load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.planning.schedule import ReferenceBuffer
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.rotors import Model, Surroundings, move, wrench_of
from symtrack_ros.vehicles.state import State

CRAZYFLIE = load_vehicle("crazyflie")
DRAGGY = changed("hummingbird", drag=[0.1, 0.3, 0.4])


def replay(plan, start, seconds):
    """The state that the plan's thrusts lead to with no feedback, and the one that was planned."""
    period = 1e-3
    model = Model.of(plan.vehicle, period)
    rows = plan.sample(start + period / 2 * np.arange(2 * round(seconds / period) + 1))
    state = State.from_columns(rows[0, :13].tolist())
    for thrusts in rows[1::2, 13:].tolist():
        state = move(model, state, wrench_of(model, thrusts), Surroundings())
    return state.columns(), rows[-1, :13]


@pytest.mark.parametrize("mission", ["tour", "figure_eight", "circle"])
@pytest.mark.parametrize("vehicle", [DRAGGY, ring(6)], ids=["quad", "hexa"])
def test_reference_actions_reproduce_the_reference_states(mission, vehicle):
    plan = plan_mission(load_mission(mission), vehicle)
    np.testing.assert_allclose(*replay(plan, 2.0, 2.0), atol=1e-4)


def test_reference_actions_also_reproduce_them_in_pybullet():
    vehicle = changed(DRAGGY, motor_time_constant=0, delay=0, control_rate=1000)
    rows = plan_mission(load_mission("tour"), vehicle).sample(5e-4 * np.arange(4001))
    world = BulletVehicle(vehicle, "rotors", State.from_columns(rows[0, :13].tolist()), -9.0)
    for thrusts in rows[1::2, 13:].tolist():
        world.step(thrusts)
    np.testing.assert_allclose(world.state().columns(), rows[-1, :13], atol=0.01)
    world.close()


def through_a_window(tilt):
    """At the middle, the thrust is along the heading and `tilt` from the vertical."""
    thrust = 9.81 * np.array([np.sin(tilt), 0.0, np.cos(tilt)]) - [0, 0, 9.81]
    middle = {"position": [0, 0, 7], "acceleration": thrust.tolist()}
    limits = {"max_tilt": 2.5, "max_rate": 15, "max_angular_acceleration": 150}
    limits |= {"max_speed": 12, "max_acceleration": 30, "feedback_margin": 0.1}
    return {"waypoints": [[3, 0, 3], middle, [3, 0.5, 3]], **limits}


@pytest.mark.parametrize("degrees", [90, 110])
def test_flatness_is_regular_through_a_right_angle_of_pitch(degrees):
    mission = through_a_window(np.radians(degrees))
    plan = planned(changed(DRAGGY, drag=[0.02, 0.03, 0.04], quadratic_drag=[0] * 3), **mission)
    rows = require_within(plan, mission)
    assert Rotation.from_quat(rows[:, 3:7]).apply([0, 0, 1])[:, 2].min() < 0.02
    np.testing.assert_allclose(*replay(plan, plan.curve.knots[1] - 0.5, 1.0), atol=2e-3)


def test_yaw_is_the_turn_after_the_shortest_tilt(rng):
    model, derivatives = Model.of(CRAZYFLIE), rng.normal(0, 8, (5, 4, 200))
    attitude = reference_from_flat(model, Flat.from_derivatives(derivatives)).state.attitude
    half_yaw = derivatives[0, 3] / 2
    across = attitude.z * np.cos(half_yaw) - attitude.w * np.sin(half_yaw)
    np.testing.assert_allclose(across, 0, atol=1e-7)


def random_mission(rng):
    count, size = rng.integers(2, 8), 10 ** rng.uniform(-1, 0.7)
    points = rng.uniform(0, size, (count, 3))
    waypoints = [{"position": point} for point in points.tolist()]
    times = np.cumsum(rng.uniform(0.5, 2, count) * (0.6 + size**0.5))
    timed = rng.choice([0.0, 0.0, 0.5, 1.0])
    for waypoint, time in zip(waypoints, times, strict=True):
        extras = {
            "yaw": rng.uniform(-4, 4),
            "time": time,
            "corridor": size * rng.uniform(0.01, 0.3),
        }
        chances = {"yaw": 0.3, "time": timed, "corridor": 0.2}
        waypoint |= {key: extras[key] for key in extras if rng.random() < chances[key]}
    if count > 2 and rng.random() < 0.4:
        extra = (
            {"hold": 0.2} if rng.random() < 0.5 else {"velocity": rng.normal(0, 0.2, 3).tolist()}
        )
        waypoints[1] |= extra
    mission = {"waypoints": waypoints, "max_speed": rng.uniform(0.5, 6)}
    mission |= {"max_acceleration": rng.uniform(1, 15), "closed": bool(rng.random() < 0.2)}
    if rng.random() < 0.5:
        room = size * rng.choice([0.0, 0.05])
        mission["geofence"] = {"min": list(points.min(0) - room), "max": list(points.max(0) + room)}
    if rng.random() < 0.3:
        mission |= {"max_tilt": rng.uniform(0.1, 1.2), "max_rate": rng.uniform(0.5, 6)}
    return mission


@pytest.mark.parametrize("vehicle", [CRAZYFLIE, DRAGGY, ring(6)], ids=["small", "quad", "hexa"])
def test_every_accepted_random_mission_is_within_every_limit_at_1_khz(rng, vehicle):
    accepted = 0
    for _ in range(25):
        mission = random_mission(rng)
        stated = any("time" in w or "velocity" in w for w in mission["waypoints"])
        try:
            plan = planned(vehicle, **mission)
        except SymtrackError:
            assert stated
            continue
        accepted += 1
        require_within(plan, mission)
    assert accepted >= 15


def test_untimed_missions_are_nearly_as_fast_as_a_general_optimiser_can_make_them(rng):
    points = rng.uniform(1, 3, (5, 3)).tolist()
    plan = planned(waypoints=points, max_speed=3.0, max_acceleration=4.0)
    lenient = {"max_speed": 99, "max_rate": 999, "max_angular_acceleration": 1e4, "max_tilt": 2.6}
    roomy = changed(CRAZYFLIE, max_thrust=1.0)

    def room(durations):
        waypoints = timed_waypoints(np.cumsum([0, *durations]), points)
        curve = planned(roomy, waypoints=waypoints, feedback_margin=0, **lenient).curve
        return 1 - plan.rules.envelope().survey(curve).ravel()

    durations = plan.curve.durations
    best = minimize(
        sum,
        durations,
        method="SLSQP",
        bounds=np.outer(durations, [0.85, 1.3]),
        constraints={"type": "ineq", "fun": room},
        options={"maxiter": 6, "eps": 1e-4},
    )
    assert 0.96 * plan.duration < best.fun <= plan.duration


def test_a_long_leg_is_flown_at_the_speed_limit():
    plan = planned(waypoints=[[0, 0, 1], [100, 0, 1], [100, 50, 1]], max_speed=2.0)
    assert 75 < plan.duration < 79


def test_close_points_on_a_smooth_curve_are_flown_at_the_speed_limit():
    angles = np.linspace(0, 12, 300)
    helix = np.column_stack([np.cos(angles), np.sin(angles), 1 + 0.1 * angles])
    assert 12 < planned(waypoints=helix.tolist()).duration < 13.5


@pytest.mark.parametrize(
    "points",
    [
        [[0, 0, 1]],
        [[0, 0, 1], [0, 0, 1]],
        [[0, 0, 1], [0, 0, 1], [1, 0, 1], [1, 0, 1]],
        [[0, 0, 0], [0, 0, 2]],
        [[0, 0, 1], [0, 0, 1.001]],
        [[0, 0, 1], [100, 0, 1], [100, 0.001, 1], [100, 0.001, 1.001], [0, 1, 1]],
        [[5e6, 5e6, 1], [5e6 + 1, 5e6, 2]],
        [[5e6, -5e6, 1], [5e6 + 100, -5e6, 1], [5e6 + 100, 0.001 - 5e6, 1], [5e6, -5e6, 1]],
    ],
    ids=["single", "same", "repeats", "vertical", "millimetre", "mixed", "far", "all"],
)
def test_awkward_waypoints_give_a_finite_path_that_stays_near(points):
    plan = planned(waypoints=points)
    rows, reach = plan.outline(), 0.25 * np.ptp(points, axis=0).max() + 1e-6
    assert np.isfinite(rows).all()
    np.testing.assert_allclose(rows[[0, -1], :3], np.array(points)[[0, -1]], atol=1e-6, rtol=0)
    assert (rows[:, :3] >= np.min(points, axis=0) - reach).all()
    assert (rows[:, :3] <= np.max(points, axis=0) + reach).all()


def timed_waypoints(times, points):
    return [{"position": point, "time": time} for time, point in zip(times, points, strict=True)]


def test_a_timed_wait_holds_still():
    heights = [[0, 0, z] for z in (0, 1, 1, 0)]
    plan = planned(waypoints=timed_waypoints([0, 2, 30, 32], heights))
    np.testing.assert_allclose(plan.sample(np.linspace(2, 30, 99))[:, 2], 1, atol=1e-9)
    assert np.ptp(dense(plan)[:, 2]) == pytest.approx(1)


def test_uneven_times_never_swing_far_or_go_underground(rng):
    for _ in range(20):
        points = rng.uniform(0, 1, (8, 3))
        times = 4 * np.cumsum([0, *np.exp(rng.uniform(0, 5, 7))])
        curve = planned(waypoints=timed_waypoints(times, points.tolist())).curve
        low, high = curve.extent()
        assert -0.5 < low.min() < high.max() < 1.5
        assert low[2] > -1e-7
        np.testing.assert_allclose(curve.polynomial(times)[:, :3], points, atol=1e-7)
        ends = curve.ends()
        np.testing.assert_allclose(ends[1:, 0], ends[:-1, 1], atol=1e-7)


def test_times_that_are_left_out_are_chosen_between_those_that_are_given():
    waypoints = [{"position": [x, x % 2, 1]} for x in range(6)]
    waypoints[1]["hold"], waypoints[3]["time"] = 1.0, 9.0
    curve = planned(waypoints=waypoints).curve
    np.testing.assert_allclose(curve.polynomial(9.0)[:3], [3, 1, 1], atol=1e-9)
    assert curve.durations[1] == pytest.approx(1.0)
    assert np.abs(curve.pieces[1, 1:]).max() < 1e-9
    assert 11 < curve.duration < 14


def test_stated_derivatives_hold_and_an_axis_may_be_free():
    middle = {"position": [1, 1, 1], "velocity": [0.5, None, -0.2], "acceleration": [0, 0, 1]}
    curve = planned(waypoints=[[0, 0, 1], middle | {"yaw_rate": 0.3}, [2, 3, 1]], max_speed=3).curve
    knot = curve.knots[np.abs(curve.pieces[:, 0, :3] - 1).sum(axis=1).argmin()]
    _, velocity, acceleration, *_ = curve.motion_at(knot)
    np.testing.assert_allclose(
        [*velocity[[0, 2, 3]], *acceleration[:3]], [0.5, -0.2, 0.3, 0, 0, 1], atol=1e-9
    )
    assert velocity[1] > 0.5


def test_laps_of_a_closed_loop_pass_the_first_waypoint_at_speed():
    square = [[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]
    curve = planned(waypoints=square, closed=True, laps=3, max_speed=3).curve
    position, velocity, *_ = curve.derivatives(curve.knots[::4])
    np.testing.assert_allclose(position[:3].T, [square[0]] * 4, atol=1e-9)
    assert np.linalg.norm(velocity, axis=0).round(1).astype(bool).tolist() == [0, 1, 1, 0]
    timed = timed_waypoints(range(0, 10, 2), [*square, square[0]])
    assert planned(waypoints=timed, laps=3).duration == pytest.approx(24)


def test_figures_follow_their_formulas_and_start_and_end_at_rest():
    path = {"amplitude": [1, 0.5, 0.2], "cycles": [1, 2, 3], "phase": [0.3, 0, 1], "period": 9}
    curve, times = planned(lissajous=path | {"laps": 2}).curve, np.linspace(3, 18, 500)
    angles = np.outer(times - 1.5, path["cycles"]) * 2 * np.pi / 9 + path["phase"]
    expected = np.sin(angles) * path["amplitude"] + [0, 0, 1]
    np.testing.assert_allclose(curve.polynomial(times)[:, :3], expected, atol=1e-7)
    np.testing.assert_allclose(curve.derivatives(curve.knots[[0, -1]])[1:4], 0, atol=1e-7)

    circle = {"center": [1, 2, 3], "radius": 2, "clockwise": True, "facing": "forward"}
    mission = {"circle": circle, "max_speed": 1.5}
    rows = require_within(planned(**mission), mission)
    np.testing.assert_allclose(np.linalg.norm(rows[:, :3] - [1, 2, 3], axis=1), 2, atol=1e-6)
    forward = Rotation.from_quat(rows[:, 3:7]).inv().apply(rows[:, 7:10])
    assert 1.45 < forward[:, 0].max() <= 1.5
    assert np.abs(forward[:, 1]).max() < 0.02
    assert rows[1000, 1] < 2
    extent = planned(figure_eight={"length": 3, "period": 9}).curve.extent()
    np.testing.assert_allclose(extent, [[-1.5, -0.75, 1], [1.5, 0.75, 1]], atol=1e-6)


def test_steps_join_from_take_off_to_landing():
    steps = [{"takeoff": 1.5}, {"hold": 2}, {"circle": {"center": [0, 0, 4]}}, "land"]
    mission = {"start": {"position": [3, 0, 2], "yaw": 1.0}, "steps": steps, "max_speed": 1.2}
    rows = require_within(planned(**mission), mission)
    np.testing.assert_allclose(rows[[0, -1], :3], [[3, 0, 2], [1, 0, 2]], atol=1e-6)
    np.testing.assert_allclose(rows[-1, 3:7], rows[0, 3:7], atol=1e-6)
    low = rows[rows[:, 2] < 3.4]
    assert -0.4 <= low[:, 9].min() < low[:, 9].max() <= 0.5
    assert np.abs(low[:, 7:9]).max() < 1e-9
    assert np.isclose(rows[:, 2], 3.5, atol=1e-9, rtol=0).sum() >= 2000


def test_it_lands_where_it_first_took_off():
    plan = planned(start=[0, 0, 5], steps=["takeoff", {"hold": 1}, {"takeoff": 0.5}, "land"])
    np.testing.assert_allclose(
        [plan.curve.extent()[1, 2], plan.outline()[-1, 2]], [6.5, 5], atol=1e-4
    )


def test_a_particle_with_no_limit_on_speed_keeps_stated_times():
    assert (
        planned("particle", waypoints=timed_waypoints([0, 5], [[0, 0, 1], [1, 0, 1]])).duration == 5
    )


def test_options_reach_steps_and_figures():
    sortie = load_mission("sortie").with_options({"corridor": 0.01, "max_speed": 2.0})
    assert {(step.corridor, step.max_speed) for step in sortie.steps} == {(0.01, 2.0)}
    assert load_mission("circle").with_options({"laps": 5}).circle.laps == 5


@pytest.mark.parametrize("name", ["takeoff", "land", "hold", "lissajous", "sortie"])
def test_shipped_missions_fit(name):
    mission = load_mission(name)
    plan = plan_mission(mission, CRAZYFLIE)
    plan.require_rest()
    require_within(plan, {"geofence": mission.geofence and mission.geofence.model_dump()})


def test_yaw_takes_the_short_way():
    rows = dense(planned(waypoints=[{"position": [0, 0, 1], "yaw": yaw} for yaw in (3.0, -3.0)]))
    assert rows[:, 12].sum() * 1e-3 == pytest.approx(2 * np.pi - 6, abs=1e-3)


def test_stated_times_are_kept_or_refused_with_a_duration_that_works():
    def timed(*durations):
        points = [[3 * index, index % 2, 1] for index in range(len(durations) + 1)]
        return planned(waypoints=timed_waypoints(np.cumsum([0, *durations]), points), max_speed=2)

    with pytest.raises(SymtrackError, match=r"segment 2, from waypoint 2 to 3, .* max_speed") as no:
        timed(5, 1, 5)
    seconds = float(re.search(r"if it took (\S+) s", str(no.value))[1])
    assert timed(5, seconds, 5).duration == pytest.approx(10 + seconds)
    with pytest.raises(SymtrackError, match="too fast"):
        timed(5, 0.97 * seconds, 5)

    with pytest.raises(SymtrackError, match="every time multiplied by") as no:
        timed(*[1] * 8)
    factor = float(str(no.value).split()[-1])
    assert timed(*[factor] * 8).duration == pytest.approx(8 * factor)


def test_a_figure_that_is_too_fast_is_given_a_period_that_works():
    with pytest.raises(SymtrackError, match="period of") as no:
        planned(figure_eight={"period": 1.0})
    assert planned(figure_eight={"period": float(str(no.value).split()[-2])}).duration > 2


def test_a_plan_that_starts_in_motion_is_not_flown(tmp_path, refused):
    waypoints = [{"position": [0, 0, 1], "velocity": [0.5, 0, 0]}, [1, 1, 1]]
    assert planned(waypoints=waypoints).sample(np.zeros(1))[0, 7] == pytest.approx(0.5)
    mission = save(tmp_path / "m.yaml", {"waypoints": waypoints})
    assert "at rest" in refused("fly", mission, "--policy", "crazyflie", "--out", tmp_path)


def test_plan_draws_a_preview_and_takes_limits_as_options(tmp_path, capsys):
    fence, picture = ["--geofence", "-1", "0", "0", "2", "2.2", "3"], tmp_path / "$a^.svg"
    options = ["--vehicle", "crazyflie", "--preview", str(picture), "--max-speed", "0.5", *fence]
    assert main(["plan", "tour", *options]) == 0
    assert "x -1.00 to 2.00, y 0.00 to 2.20" in capsys.readouterr().out
    assert picture.read_text().count("stroke-dasharray") == 12 + 5 + 2


def test_plan_writes_the_documented_columns(tmp_path):
    waypoints = [[0, 0, 1], {"position": [1, 0, 1.5], "yaw": 1.57}]
    mission, out = (
        save(tmp_path / "m.yaml", {"waypoints": waypoints, "max_speed": 2.0}),
        tmp_path / "p.csv",
    )
    assert main(["plan", str(mission), "--vehicle", "crazyflie", "--out", str(out)]) == 0
    assert out.read_text().startswith("t,x,y,z,qx,qy,qz,qw,vx,vy,vz,wx,wy,wz,u1,u2,u3,u4\n")
    table = np.loadtxt(out, delimiter=",", skiprows=1)
    np.testing.assert_allclose(np.diff(table[:, 0]), 0.01)
    end = [1, 0, 1.5, 0, 0, np.sin(0.785), np.cos(0.785), *[0] * 6, *[0.03 * 9.81 / 4] * 4]
    np.testing.assert_allclose(table[-1, 1:], end, atol=1e-9)


@pytest.mark.parametrize(
    ("mission", "cause"),
    [
        ({"waypoints": []}, "at least 1"),
        ({"waypoints": [[0, 0]]}, "waypoints[0].position"),
        ({"waypoints": [[0, 0, 1]], "maxspeed": 1}, "did you mean 'max_speed'"),
        ({"waypoints": [{"position": [x, 0, 1], "time": 1} for x in (0, 1)]}, "must increase"),
        ({"waypoints": [[0, 0, 1], [1e5, 0, 1]]}, "over the limit"),
        ({"lissajous": {"amplitude": [1, 1, 0], "cycles": [1, 2, 0], "period": 1}}, "too fast"),
        ({"waypoints": [{"position": [0, 0, 1], "time": 1e300}]}, "waypoints[0].time"),
        ({"max_speed": 1}, "exactly one of"),
        ({"takeoff": 1, "land": True}, "list several under 'steps'"),
        ({"waypoints": [[0, 0, 1], [0, 0, -1]], "floor": 0}, "waypoint 2 is below the floor"),
        ({"circle": 2, "geofence": {"min": [-1] * 3, "max": [3] * 3}}, "outside the geofence: x"),
        ({"takeoff": 1, "land": None}, "list several under 'steps'"),
        ({"waypoints": [{"position": [0, 0, 1], "velocity": [0.5, 0, 0]}]}, "single waypoint"),
        (
            {"waypoints": timed_waypoints([0, 3], [[0, 0, 1], [3, 0, 1]]), "closed": True},
            "the default max_speed",
        ),
        ({"steps": ["takeoff", {"land": 5}]}, "step 2: it cannot land"),
        ({"waypoints": [[0, 0, 1], [1, 0, 1]], "laps": MAX_WAYPOINTS}, "over the limit"),
        ({"waypoints": [[0, 0, 1], {"position": [1, 0, 1], "velocity": [3, 0, 0]}]}, "max_speed"),
        ({"waypoints": [{"position": [0, 0, 1], "hold": 1, "velocity": [1, 0, 0]}]}, "at rest"),
        (
            {
                "waypoints": [
                    [0, 0, 1],
                    {"position": [1, 0, 0], "velocity": [0, 0, -0.5]},
                    [2, 0, 1],
                ]
            },
            "segment 2 cannot stay within",
        ),
        (
            {"waypoints": [{"position": [0, 0, 1], "hold": 3}, {"position": [1, 0, 1], "time": 2}]},
            "leave no time",
        ),
    ],
)
def test_bad_missions_get_one_message(tmp_path, refused, mission, cause):
    path = save(tmp_path / "m.yaml", mission)
    assert cause in refused("plan", path, "--vehicle", "crazyflie", "--out", tmp_path / "p.csv")


@pytest.mark.parametrize(
    "item", ["  - [0, 0, 1]\n", "- - 0\n  - 0\n  - 1\n", "  {position: [0, 0, 1]},\n"]
)
def test_too_many_waypoints_are_refused_before_they_are_parsed(tmp_path, item):
    path = tmp_path / "m.yaml"
    path.write_text("waypoints:\n" + item * 2 * MAX_WAYPOINTS + "]]] not YAML")
    with pytest.raises(SymtrackError, match="over the limit of 20000 waypoints"):
        load_mission(path)


def test_a_schedule_interpolates_and_is_replaced_from_a_piece_on():
    def row(x, sign=1.0):
        return [x, 0, 0, 0, 0, 0, sign, *[0] * 10]

    schedule = ReferenceBuffer()
    schedule.add([0.0, 0.1, 0.2, 0.3], [row(0), row(1, -1.0), row(2), row(3)])
    assert schedule.at(0.05) == pytest.approx(row(0.5))
    schedule.add([0.2], [row(9)])
    schedule.add([5.0], [row(7)])
    schedule.forget_before(0.15)
    assert [schedule.at(time) for time in (0.05, 0.2, 0.3, 6.0)] == [None, row(9), None, None]
