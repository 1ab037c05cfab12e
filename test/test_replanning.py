import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import planned, require_within

from symtrack_ros.errors import SymtrackError
from symtrack_ros.planning.mission import Waypoint
from symtrack_ros.planning.replanning import ahead, replan, stop

ROOM = {"geofence": {"min": [0, 0, 0.5], "max": [3, 3, 3]}, "max_speed": 2.5, "max_acceleration": 5}


def require_joined(old, time, new):
    before, after = old.curve.motion_at(time), new.curve.motion_at(0.0)
    np.testing.assert_allclose(after[:4, :3], before[:4, :3], atol=1e-7)
    np.testing.assert_allclose(after[:3, 3], before[:3, 3], atol=1e-7)
    ends = new.curve.ends()
    np.testing.assert_allclose(ends[1:, 0], ends[:-1, 1], atol=1e-6)
    np.testing.assert_allclose(ends[-1, 1, 1:], 0, atol=1e-6)


def test_chains_of_random_replans_are_smooth_and_within_every_limit(rng):
    plan, direct = planned(waypoints=[[1, 1, 1], [3, 3, 3], [0, 0, 2]], **ROOM), 0
    for _ in range(40):
        points = rng.uniform([0, 0, 0.5], 3, (rng.integers(1, 5), 3)).tolist()
        waypoints = [{"position": p, "yaw": rng.choice([None, rng.normal()])} for p in points]
        time = rng.uniform(-0.1, 1.1) * plan.duration
        new = replan(plan, time, [Waypoint(**waypoint) for waypoint in waypoints])
        require_joined(plan, time, new)
        rows = require_within(new, ROOM | {"waypoints": [[0, 0, 0], *waypoints]})
        np.testing.assert_allclose(rows[-1, :3], points[-1], atol=1e-7)
        plan, direct = new, direct + (len(new.envelopes) == 1)
    assert direct >= 25


def test_it_stops_from_any_moment_within_every_limit(rng):
    plan = planned(waypoints=rng.uniform([0, 0, 0.5], 3, (8, 3)).tolist(), **ROOM)
    for time in np.linspace(-0.2, plan.duration + 0.2, 30):
        halt = stop(plan, time)
        require_joined(plan, time, halt)
        require_within(halt, ROOM)
        assert halt.duration < 4


def test_a_goal_during_a_fast_figure_is_reached_at_the_default_speed():
    plan = planned(circle={"radius": 2, "period": 5, "laps": 9})
    new = replan(plan, 10.0, [Waypoint(position=(9, 0, 1))])
    require_joined(plan, 10.0, new)
    speeds = np.linalg.norm(require_within(new, {})[:, 7:10], axis=1)
    assert speeds[0] > 2.5 > 1 >= speeds[2500:].max()


def test_a_goal_where_the_vehicle_is_gives_a_finite_plan():
    plan = planned(waypoints=[[0, 0, 1], [5, 0, 1]])
    for time in 0.0, 2.0, 99.0:
        here = plan.curve.motion_at(time)[0, :3].tolist()
        new = replan(plan, time, [Waypoint(position=here)] * 2)
        require_joined(plan, time, new)
        np.testing.assert_allclose(require_within(new, {"max_speed": 1})[-1, :3], here, atol=1e-7)


def test_a_free_flyer_changes_attitude_in_mid_turn(rng):
    plan = planned("astrobee", waypoints=[[0, 0, -1], {"position": [1, 0, -1], "yaw": 2.0}])
    for attitude in Rotation.random(5, rng=rng):
        goal = Waypoint(
            position=rng.normal(0, 0.5, 3).tolist(), attitude=attitude.as_quat().tolist()
        )
        time, old = 0.4 * plan.duration, plan
        plan = replan(old, time, [goal])
        first, last = plan.sample(np.array([0.0, np.inf]))
        np.testing.assert_allclose(first, old.sample(np.array([time]))[0], atol=1e-7)
        assert Rotation.from_quat(last[3:7]).approx_equal(attitude, atol=1e-6)


def test_a_path_loses_what_is_behind_and_a_planar_one_keeps_the_height():
    plan = planned(waypoints=[[0, 0, 2], [9, 0, 2]])
    here = plan.curve.motion_at(3.0)[0, :3]
    poses = [[here[0] + 0.05 * index, 0, 0, 0, 0, 0, 1] for index in range(40)]
    waypoints = ahead(plan, 3.0, 3.2, poses, 0.1)
    assert here[0] + 0.25 < waypoints[0].position[0] < here[0] + 0.7
    assert {waypoint.position[2] for waypoint in waypoints} == {2.0}
    rows = require_within(replan(plan, 3.2, waypoints), {"max_speed": 1})
    assert rows[:, 7].min() > -0.01
    detour = [[here[0], 0.3, 2, 0, 0, 0, 1], [9, 0, 2, 0, 0, 0, 1]]
    assert len(ahead(plan, 3.0, 3.2, detour, 0.1)) == 2
    with pytest.raises(SymtrackError, match="too near the floor"):
        ahead(planned(takeoff=1), 0.0, 0.1, poses, 0.1)


def test_it_stops_in_a_step_that_is_faster_than_its_mission():
    plan = planned(steps=[{"waypoints": [[0, 0, 1], [30, 0, 1]], "max_speed": 3}], max_speed=1)
    assert stop(stop(plan, 3.0), 0.1).duration < 2


@pytest.mark.parametrize(
    ("pose", "cause"),
    [
        ([0, 0, -0.1, 0, 0, 0, 1], "below the floor"),
        ([np.nan, 0, 1, 0, 0, 0, 1], "finite"),
        ([0, 0, 1, 0, 0, 3, 1], "unit quaternion"),
        ([1e7, 0, 1, 0, 0, 0, 0], "over the limit"),
    ],
)
def test_bad_goals_get_a_message(pose, cause):
    plan = planned(waypoints=[[0, 0, 1]])
    with pytest.raises(SymtrackError, match=cause):
        replan(plan, 0.0, ahead(plan, 0.0, 0.0, [pose], 0.3))
