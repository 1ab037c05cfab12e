"""The supervisor against each stand-in, through the wire's bytes, on a virtual clock."""

import math

import numpy as np
import pytest
from rigs import flying, hovering, making_rigs, policy, require_landed, spy

from symtrack_ros.autopilots.link import Sample
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.safety.checks import automatic_checks
from symtrack_ros.safety.phases import Phase
from symtrack_ros.simulation.standins.catalog import MULTIROTOR_AUTOPILOTS

make = pytest.fixture(making_rigs)


@pytest.mark.parametrize(
    "degrees", [90, *(pytest.param(each, marks=pytest.mark.slow) for each in (0, 180))]
)
@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS)
def test_take_off_figure_eight_and_landing(make, autopilot, degrees):
    yaw = math.radians(degrees)
    mission = {"figure_eight": {"period": 5.5, "yaw": yaw}}
    rig = make(autopilot, yaw, mission, "cflib" if degrees == 90 else "cpp")
    rig.standin.body_velocity = degrees == 90  # as an older PX4 sends it
    assert rig.launch() == ""
    rig.run(rig.plan.duration)
    assert (rig.supervisor.arbiter.share, rig.supervisor.land(rig.now)) == (1.0, "")
    require_landed(rig)
    assert np.sqrt(np.mean(np.square(rig.errors))) < 0.02
    rig.run(3.0)
    assert (rig.supervisor.fault, getattr(rig.standin, "locked", False)) == ("", False)


@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS)
def test_it_never_arms_or_commands_by_itself(make, autopilot):
    rig = make(autopilot)
    sent, supervisor = spy(rig), rig.supervisor
    assert supervisor.arm(rig.now) != ""
    rig.run(3.0)
    for request in supervisor.take_off, supervisor.track, supervisor.hold, supervisor.land:
        assert request(rig.now) == "the state is disarmed"
    rig.run(1.0)
    assert (sent, rig.standin.armed) == ([], False)
    assert supervisor.arm(rig.now) == ""
    assert rig.reach(Phase.READY, 4.0)
    rig.run(2.0)
    assert (np.abs(sent).max(), supervisor.disarm(rig.now)) == (0, "")
    assert rig.reach(Phase.DISARMED, 5.0)


@pytest.mark.parametrize(
    ("autopilot", "name", "value", "remedy"),
    [
        ("px4", "THR_MDL_FAC", 0.0, "thrust_curve"),
        ("px4", "COM_OF_LOSS_T", 1.0, "set it from 0.1 to 0.2"),
        ("px4", "COM_OBL_RC_ACT", 7, "stops the motors"),
        ("px4", "COM_OBL_RC_ACT", 0, "set it to 4"),
        ("px4", "MAV_FWDEXTSP", 0, "Set it to 1"),
        ("px4", "MC_ROLLRATE_P", 0.15, "rate_gain"),
        ("ardupilot", "GUID_OPTIONS", 1, "set it to 9"),
        ("ardupilot", "GUID_TIMEOUT", 3.0, "set it from"),
        ("ardupilot", "ATC_ANGLE_BOOST", 1, "set it to 0"),
        ("ardupilot", "ATC_ACCEL_P_MAX", 110000, "set it to 0"),
        ("ardupilot", "MOT_SPIN_MIN", 0.5, "lower it"),
        ("ardupilot", "FS_GCS_ENABLE", 0, "set it to 5"),
        ("ardupilot", "FS_GCS_TIMEOUT", 5.0, "set it from 1 to 2"),
        ("ardupilot", "FS_OPTIONS", 1, "set it to 17"),
        ("ardupilot", "MAV_GCS_SYSID", 255, "set it to 1"),
        ("crazyflie", "stabilizer.controller", 2, "--configure"),
        ("crazyflie", "flightmode.stabModeRoll", 1, "--configure"),
        ("crazyflie", "pid_rate.pitch_kp", 250.0, "--configure"),
    ],
)
def test_a_wrong_setting_bars_arming_until_it_is_mended(make, autopilot, name, value, remedy):
    rig = make(autopilot)
    right, rig.standin.parameters[name] = rig.standin.parameters[name], value
    rig.run(1.1)
    assert remedy in rig.supervisor.arm(rig.now)
    rig.standin.parameters[name] = right
    if autopilot == "crazyflie":
        rig.standin.parameters[name] = value
        rig.link.configure()
    rig.run(1.1)
    assert rig.supervisor.arm(rig.now) == ""


def test_each_bridges_idea_of_the_rate_loop_is_the_stand_ins(make):
    for autopilot in MULTIROTOR_AUTOPILOTS[:2]:
        rig = make(autopilot)
        rig.run(1.1)
        (seen,) = (each.seen for each in rig.link.findings() if each.name == "rate loop")
        ratios = seen.partition("which is ")[2].partition(" times")[0].split(", ")
        assert list(map(float, ratios)) == pytest.approx([1, 1, 1], abs=0.1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s._replace(attitude=s.attitude * Quaternion(1.0, 0, 0, 0)), "z up in both"),
        (lambda s: s._replace(position=s.position + UP * 2.0), "geofence"),
        (lambda s: s if round(100 * s.stamp) % 5 == 0 else None, "It needs 28 Hz"),
        (lambda s: s._replace(rate=s.rate * 57.3 + UP * 3.0), "rad/s"),
        (lambda s: s._replace(position=ZERO), "is frozen"),
        (lambda s: s._replace(stamp=1.0), "its stamps advance"),
    ],
)
def test_bad_odometry_bars_arming(make, change, cause):
    rig = make()
    rig.sensing = lambda samples: list(filter(None, map(change, samples)))
    rig.run(2.5)
    assert cause in rig.supervisor.arm(rig.now)


@pytest.mark.parametrize(
    ("autopilot", "flown", "refused"),
    [("px4", 3.0, 10.0), ("px4", 1.0, 4.5), ("crazyflie", 2.0, 3.0)],
)
def test_noise_that_the_policy_cannot_fly_bars_arming(make, autopilot, flown, refused):
    rig = make(autopilot)
    rig.airframe.noise *= refused
    rig.run(1.1)
    assert "The policy cannot fly more than" in rig.supervisor.arm(rig.now)
    rig = make(autopilot)
    rig.airframe.noise *= flown
    rig.run(1.1)
    assert rig.supervisor.arm(rig.now) == ""


def test_a_policy_whose_geometric_controller_lost_its_flights_bars_arming(make):
    rig, score = make(), {"lost_share": 0.8, "position_median_m": None}
    rig.run(1.1)
    info = policy("crazyflie-rates").info.model_copy(update={"evaluation": {"geometric": score}})
    findings = automatic_checks(rig.link, rig.supervisor.odometer, info, rig.now)
    assert [(f.name, f.remedy) for f in findings if not f.passed] == [
        ("policy", "train the policy again")
    ]


def test_a_vehicle_that_is_already_armed_is_not_taken_over(make):
    rig = make()
    rig.standin.armed = True
    rig.run(1.1)
    assert "never taken over" in rig.supervisor.arm(rig.now)


def test_the_wrong_crazyswarm_backend_bars_arming(make):
    rig = make("crazyflie")
    rig.standin.backend = "cflib"
    rig.run(1.1)
    assert "opposite signs" in rig.supervisor.arm(rig.now)


@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS[:2])
def test_the_pilot_wins_and_is_never_overruled(make, autopilot):
    rig = flying(make(autopilot))
    rig.standin.pilot_takes_over()
    rig.run(0.15)
    sent, supervisor = spy(rig), rig.supervisor
    for request in supervisor.land, supervisor.hold, supervisor.disarm, supervisor.arm:
        assert request(rig.now) == "the state is released"
    rig.run(2.0)
    assert (sent, rig.standin.mode, rig.standin.armed) == ([], rig.standin.piloted, True)


@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS[:2])
def test_on_lost_odometry_it_levels_and_the_autopilot_lands_it(make, autopilot):
    rig = flying(make(autopilot))
    sent, rig.sensing = spy(rig), lambda samples: []
    assert rig.run(0.5, lambda: rig.supervisor.phase is Phase.HANDED_OVER)
    assert math.hypot(*sent[-1][1:]) < 0.2
    assert rig.airframe.state.attitude.matrix().z.z > math.cos(0.3)
    count, rig.sensing = len(sent), list
    rig.run(0.1)
    assert rig.standin.mode == "land"
    assert rig.reach(Phase.DISARMED, 15.0)
    assert (len(sent), rig.airframe.landed, rig.airframe.crashed) == (count, True, False)


@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS)
def test_an_emergency_stop_cuts_the_motors_in_the_air_and_disarm_does_not(make, autopilot):
    rig = flying(make(autopilot))
    assert "in the air" in rig.supervisor.disarm(rig.now)
    rig.supervisor.emergency_stop(rig.now)
    rig.run(0.3)
    assert (rig.standin.armed, rig.airframe.state.velocity.z < -1.5) == (False, True)
    assert rig.supervisor.arm(rig.now) == "the state is emergency_stop"


def test_a_frozen_position_is_not_taken_for_the_ground(make):
    rig = hovering(make(takeoff_height=2.0))
    rig.supervisor.land(rig.now)
    rig.run(1.5)
    here = rig.airframe.state.position
    rig.sensing = lambda samples: [sample._replace(position=here) for sample in samples]
    rig.run(8.0)
    assert (rig.standin.failsafe, rig.airframe.landed, rig.airframe.crashed) == (True, True, False)


@pytest.mark.parametrize("degrees", [90, 180])
def test_swapped_markers_do_not_turn_its_commands(make, degrees):
    rig, turn = flying(make(hold_time=1.0)), Quaternion.exp(UP * math.radians(degrees))
    rig.sensing = lambda samples: [Sample(*s[:2], s.attitude * turn) for s in samples]
    require_landed(rig)
    assert rig.airframe.most_tilt < 0.7


@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS[:2])
@pytest.mark.parametrize("seconds", [1.3, 2.8, 4.4])
def test_the_pilot_wins_during_a_landing_though_heartbeats_are_slow(make, autopilot, seconds):
    rig = make(autopilot)
    rig.standin.answers_polls = False
    rig.run(1.0)
    hovering(rig).supervisor.land(rig.now)
    rig.run(seconds)
    rig.standin.pilot_takes_over()
    rig.run(1.1)
    sent = spy(rig)
    rig.run(1.0)
    assert rig.supervisor.phase in (Phase.RELEASED, Phase.DISARMED)
    assert (sent, rig.airframe.crashed) == ([], False)
    assert rig.standin.armed or rig.airframe.landed


@pytest.mark.parametrize("seconds", [0.3, 0.6, 0.9, 1.2, 1.5])
def test_arming_that_is_called_off_leaves_it_disarmed(make, seconds):
    rig = make()
    rig.standin.answers_polls = False
    rig.run(2.1)
    assert rig.supervisor.arm(rig.now) == ""
    rig.run(seconds)
    rig.supervisor.land(rig.now)
    assert rig.reach(Phase.DISARMED, 5.0)
    assert not rig.standin.armed


def test_the_pilot_can_call_off_arming(make):
    rig = make("ardupilot")
    rig.run(1.1)
    rig.supervisor.arm(rig.now)
    assert rig.run(2.0, lambda: rig.link.listening)
    rig.run(0.02)
    rig.standin.pilot_takes_over()
    rig.run(3.0)
    assert (rig.standin.armed, rig.standin.mode) == (False, "loiter")


def test_a_crazyflie_in_the_air_is_neither_armed_nor_disarmed(make):
    rig = hovering(make("crazyflie"))
    assert "on the ground" in [f.name for f in rig.supervisor.findings(rig.now) if not f.passed]
    rig.sensing = lambda samples: []
    assert rig.run(0.5, lambda: rig.supervisor.phase is Phase.SINKING)
    assert rig.supervisor.disarm(rig.now) == "the state is released"
    assert rig.reach(Phase.DISARMED, 12.0)
    assert (rig.airframe.landed, rig.standin.cut_in_the_air, rig.standin.locked) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize("every", [0.6, 1.0])
def test_it_lands_through_recurring_dropouts(make, every):
    rig = hovering(make())
    rig.sensing = lambda samples: samples if rig.now % every > 0.18 else []
    rig.supervisor.land(rig.now)
    assert rig.run(9.0, lambda: rig.supervisor.phase is Phase.DISARMED)
    assert (rig.airframe.landed, rig.airframe.touchdown_speed < 0.6) == (True, True)


def test_odometry_that_is_lost_at_touchdown_does_not_send_it_up_again(make):
    rig = hovering(make("ardupilot"))
    rig.supervisor.land(rig.now)
    assert rig.run(9.0, lambda: rig.airframe.landed)
    rig.sensing = lambda samples: []
    assert not rig.run(4.0, lambda: rig.airframe.height > 0.03)
    assert not rig.standin.armed


def test_a_loop_that_goes_unstable_is_handed_over_before_it_turns_the_vehicle_over(make):
    rig = flying(make())
    rig.airframe.vehicle = rig.airframe.vehicle.model_copy(update={"delay": 0.1})
    rig.run(8.0)
    assert ("it was oscillating" in rig.supervisor.fault, rig.airframe.crashed) == (True, False)


def test_a_take_off_is_checked_again(make):
    rig = make()
    rig.run(1.1)
    rig.supervisor.arm(rig.now)
    assert rig.reach(Phase.READY, 3.0)
    rig.sensing = lambda samples: [s._replace(position=s.position + Vec3(5, 0, 0)) for s in samples]
    rig.run(1.5)
    assert "geofence" in rig.supervisor.take_off(rig.now)


def test_a_fast_mission_that_stops_near_the_geofence_is_flown(make):
    limits = {"max_speed": 6, "max_acceleration": 8}
    rig = make(mission={"waypoints": [[-1.7, 0, 1], [1.7, 0, 1]], **limits})
    assert rig.launch() == ""
    rig.run(rig.plan.duration + 0.5)
    assert (rig.supervisor.phase, rig.supervisor.fault) == (Phase.TRACKING, "")


def test_hand_overs_are_smooth(make):
    rig = make(hold_time=0.5)
    path = []

    def record():
        path.append(rig.airframe.state.velocity)

    assert rig.launch() == ""
    rig.run(3.5, record)
    rig.answering = lambda command: None
    rig.run(1.0, record)
    assert (rig.supervisor.phase, rig.supervisor.arbiter.share) == (Phase.TRACKING, 0)
    assert max(rig.errors) < 0.01
    rig.planner_alive = False
    rig.run(4.0, record)
    assert (rig.supervisor.fault, rig.supervisor.phase) == ("the planner stopped", Phase.DESCENDING)
    assert np.linalg.norm(np.diff(path[::8], axis=0), axis=1).max() < 0.02 * 6.0
    require_landed(rig)


def test_it_brakes_inside_the_geofence(make):
    rig = make(mission={"waypoints": [[0, 0, 1], [9, 0, 1]], "max_speed": 3}, fence_max=(5, 2, 2))
    assert rig.launch() == ""
    assert rig.run(9.0, lambda: rig.supervisor.phase is Phase.DESCENDING)
    assert 2 < rig.airframe.state.position.x < 5
    require_landed(rig)


def test_it_holds_at_the_end_of_a_plan_and_can_fly_it_again(make):
    rig = make(mission={"waypoints": [[0, 0, 1], [0.5, 0, 1]]})
    assert rig.launch() == ""
    for _ in range(2):
        rig.run(6.0)
        assert math.dist(rig.airframe.state.position, (0.5, 0, 1)) < 0.01
        assert rig.supervisor.hold(rig.now) == ""
        rig.run(1.0)
        assert rig.start_mission() == ""
        assert rig.reach(Phase.TRACKING, 1.0)


@pytest.mark.parametrize("mass", [0.02, 0.04])
def test_a_wrong_thrust_map_still_takes_off_and_lands(make, mass):
    rig = make(true={"mass": mass})
    assert rig.launch() == ""
    rig.supervisor.land(rig.now)
    require_landed(rig)


@pytest.mark.parametrize("height", [0.3, 1.0])
def test_a_vehicle_that_cannot_lift_off_is_shut_down(make, height):
    rig = make(takeoff_height=height)
    rig.standin.newtons = lambda signal: 0.03 * signal
    assert "did not lift off" in rig.launch()
    assert rig.reach(Phase.DISARMED, 5.0)


def test_a_false_report_of_having_landed_changes_nothing(make):
    rig = flying(make())
    rig.standin.mav.extended_sys_state_send(0, 1)
    rig.run(1.0)
    assert (rig.supervisor.phase, rig.standin.armed) == (Phase.TRACKING, True)
