import minsnap_trajectories as oracle
import numpy as np
import pytest
from support import changed, ring, save

from symtrack_ros.cli.main import main
from symtrack_ros.errors import SymtrackError
from symtrack_ros.planning.curves import Lissajous, MinimumSnap
from symtrack_ros.planning.mission import Mission, load_mission
from symtrack_ros.planning.plan import plan_mission
from symtrack_ros.planning.schedule import Schedule
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.rotors import Model, Surroundings, move, wrench_of
from symtrack_ros.vehicles.state import State

CRAZYFLIE = load_vehicle("crazyflie")


def planned(vehicle=CRAZYFLIE, **mission):
    return plan_mission(Mission.model_validate(mission), vehicle)


def dense(plan):
    return plan.sample(np.arange(0, plan.duration, 1e-3))


def test_minimum_snap_agrees_with_an_independent_solver(rng):
    times, points = (
        np.cumsum([0, *rng.uniform(1, 2, 5)]),
        rng.normal(size=(6, 3)) + np.outer(range(6), [2, 0, 0]),
    )
    rest = dict.fromkeys(["velocity", "acceleration", "jerk"], np.zeros(3))
    waypoints = [
        oracle.Waypoint(time, point, **(rest if time in times[[0, -1]] else {}))
        for time, point in zip(times, points, strict=True)
    ]
    theirs = oracle.generate_trajectory(
        waypoints, 7, idx_minimized_orders=4, num_continuous_orders=4
    )
    samples = np.linspace(0, times[-1], 100)
    ours = MinimumSnap(times, points, np.zeros(6)).derivatives(samples)[:3, :3]
    expected = oracle.compute_trajectory_derivatives(theirs, samples, 3)
    np.testing.assert_allclose(ours.transpose(0, 2, 1), expected, atol=1e-6)


def test_lissajous_derivatives_are_derivatives_and_its_ends_are_at_rest():
    curve = Lissajous([0, 0, 1, 0], [1, 0.5, 0.2, 1], [1, 2, 3, 1], [0.3, 0, 1, 0], 2 * np.pi, 2.0)
    times = np.linspace(0, curve.duration, 20001)
    values = curve.derivatives(times)
    np.testing.assert_allclose(np.gradient(values[:-1], times, axis=2), values[1:], atol=0.02)
    np.testing.assert_allclose(values[1:, :, [0, -1]], 0, atol=1e-9)
    np.testing.assert_allclose(values[0, :, 0], values[0, :, -1], atol=1e-9)


@pytest.mark.parametrize("mission", ["tour", "figure_eight"])
@pytest.mark.parametrize(
    "vehicle", [changed("hummingbird", drag=[0.1, 0.3, 0.4]), ring(6)], ids=["quad", "hexa"]
)
def test_reference_actions_reproduce_the_reference_states(mission, vehicle):
    plan, period = plan_mission(load_mission(mission), vehicle), 1e-3
    model, rows = Model.of(vehicle, period), plan.sample(2.0 + period / 2 * np.arange(4001))
    state = State.from_columns(rows[0, :13].tolist())
    for thrusts in rows[1::2, 13:].tolist():
        state = move(model, state, wrench_of(model, thrusts), Surroundings())
    np.testing.assert_allclose(state.columns(), rows[-1, :13], atol=5e-5)


def test_random_missions_pass_their_waypoints_within_the_limits(rng):
    for _ in range(15):
        points, speed = (
            rng.normal(0, rng.uniform(0.1, 2), (rng.integers(2, 8), 3)),
            rng.uniform(0.7, 4),
        )
        rows = dense(planned(waypoints=points.tolist(), max_speed=speed))
        assert np.linalg.norm(rows[:, None, :3] - points, axis=2).min(axis=0).max() < 3e-3
        assert np.linalg.norm(rows[:, 7:10], axis=1).max() <= speed
        assert np.linalg.norm(rows[:, 10:13], axis=1).max() <= 4.0
        assert 0 < rows[:, 13:].min() < rows[:, 13:].max() < CRAZYFLIE.max_thrust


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
    ],
    ids=["single", "same", "repeats", "vertical", "millimetre", "mixed", "far"],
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
    for _ in range(30):
        points = rng.uniform(0, 1, (8, 3))
        curve = MinimumSnap(
            np.cumsum([0, *np.exp(rng.uniform(0, 4, 7))]), points, rng.normal(size=8)
        )
        values = curve.derivatives(np.linspace(0, curve.duration, 20000))
        assert -0.51 < values[0, :3].min() < values[0, :3].max() < 1.51
        assert values[0, 2].min() > -2e-3
        jumps = np.abs(np.diff(values[:3], axis=2)).max(axis=2)
        assert (jumps <= 1.1 * np.abs(values[1:4]).max(axis=2) * curve.duration / 20000).all()


def test_yaw_takes_the_short_way():
    rows = dense(planned(waypoints=[{"position": [0, 0, 1], "yaw": yaw} for yaw in (3.0, -3.0)]))
    assert rows[:, 12].sum() * 1e-3 == pytest.approx(2 * np.pi - 6, abs=1e-3)


def test_stated_times_are_kept_or_refused_with_one_that_works():
    def timed(seconds):
        ends = [{"position": [0, 0, 1], "time": 0}, {"position": [3, 0, 1], "time": seconds}]
        return planned(waypoints=ends)

    with pytest.raises(SymtrackError, match="too fast") as refusal:
        timed(1.0)
    factor = float(str(refusal.value).split()[-4])
    assert timed(factor).duration == factor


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
        ({"waypoints": [[0, 0, 1], {"position": [1, 0, 1], "time": 2}]}, "every waypoint"),
        ({"waypoints": [{"position": [x, 0, 1], "time": 1} for x in (0, 1)]}, "must increase"),
        ({"waypoints": [[0, 0, 1], [1e5, 0, 1]]}, "over the limit"),
        ({"lissajous": {"amplitude": [1, 1, 0], "cycles": [1, 2, 0], "period": 1}}, "too fast"),
        ({"waypoints": [{"position": [0, 0, 1], "time": 1e300}]}, "waypoints[0].time"),
        ({"max_speed": 1}, "either"),
    ],
)
def test_bad_missions_get_one_message(tmp_path, refused, mission, cause):
    path = save(tmp_path / "m.yaml", mission)
    assert cause in refused("plan", path, "--vehicle", "crazyflie", "--out", tmp_path / "p.csv")


def test_a_schedule_interpolates_and_is_replaced_from_a_piece_on():
    def row(x, sign=1.0):
        return [x, 0, 0, 0, 0, 0, sign, *[0] * 10]

    schedule = Schedule()
    schedule.add([0.0, 0.1, 0.2, 0.3], [row(0), row(1, -1.0), row(2), row(3)])
    assert schedule.at(0.05) == pytest.approx(row(0.5))
    schedule.add([0.2], [row(9)])
    schedule.add([5.0], [row(7)])
    schedule.forget_before(0.15)
    assert [schedule.at(time) for time in (0.05, 0.2, 0.3, 6.0)] == [None, row(9), None, None]
