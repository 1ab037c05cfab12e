"""Each fault ends as it should. The seeds are not those of the study in the manual."""

import json
import math
import re
from pathlib import Path

import pytest
from rigs import flying, hovering, making_rigs, require_landed

from symtrack_ros.cli.main import main
from symtrack_ros.geometry import UP, Quaternion, Vec3
from symtrack_ros.safety.phases import Phase
from symtrack_ros.safety.rules import RULES
from symtrack_ros.simulation.standins.airframe import Ground
from symtrack_ros.simulation.standins.catalog import MULTIROTOR_AUTOPILOTS
from symtrack_ros.studies import faults
from symtrack_ros.studies.injections import FAULTS

make = pytest.fixture(making_rigs)

COMPLETED, BY_FALLBACK = {"completed"}, {"completed by fallback"}
LANDED, HANDED_OVER, REFUSED = {"landed early"}, {"handed over"}, {"never flew"}
FINISHED = COMPLETED | BY_FALLBACK
# Several outcomes are right where the fault's size is random. A Crazyflie that stays blind comes
# down under power, which may be hard.
BLIND = HANDED_OVER | {"dropped"}
OUTCOMES = {
    "none": COMPLETED,
    "short dropouts": FINISHED,
    "a long dropout": LANDED,
    "a dropout in the take-off": LANDED | REFUSED,
    "a dropout in the landing": COMPLETED,
    "a dropout at the take-off's height": COMPLETED,
    "lost odometry": BLIND,
    "odometry lost in the landing": BLIND | COMPLETED,
    "NaN": FINISHED,
    "frozen odometry": COMPLETED | LANDED | BLIND,
    "latched onto another body": BLIND,
    "latched in the landing": BLIND,
    "stale odometry": FINISHED | LANDED | BLIND,
    "jitter and reordering": COMPLETED,
    "slow odometry": COMPLETED,
    "outliers": COMPLETED,
    "position jump": FINISHED | LANDED | HANDED_OVER,  # a small one kicks a derived velocity
    "heading jump": LANDED,
    "frame reset": LANDED,
    "wrong twist frame": LANDED | HANDED_OVER | REFUSED,
    "biased velocity": COMPLETED,
    "drifting altitude": COMPLETED,
    "zero body rates": COMPLETED,
    "three times the noise": FINISHED | LANDED | HANDED_OVER,
    "noisy odometry": COMPLETED | REFUSED,
    "noise that grows in flight": FINISHED | LANDED | HANDED_OVER,
    "no position source": REFUSED,
    "dead reckoning": HANDED_OVER,
    "estimator reset": COMPLETED | LANDED,
    "clock step": COMPLETED,
    "stalled policy": FINISHED,
    "absurd policy": BY_FALLBACK,
    "diverging policy": BY_FALLBACK,
    "strong wind": COMPLETED,
    "late commands": LANDED | HANDED_OVER,
    "dead planner": LANDED,
    "geofence": LANDED,
    "dead supervisor": BLIND,
    "pilot takes over": HANDED_OVER,
}
SEEDS = {fault: 20_000 + index for index, fault in enumerate(FAULTS)}

# CI has time for a quarter of them, which are on all three links in turn.
CASES = [pytest.param(f, marks=[pytest.mark.slow] * (seed % 4 > 0)) for f, seed in SEEDS.items()]


@pytest.mark.parametrize("fault", CASES)
def test_each_fault_of_the_study_ends_as_it_should(fault):
    row = faults.flight(faults.POLICIES, fault, SEEDS[fault])
    assert row["outcome"] in OUTCOMES[fault], row
    assert row["outcome"] != "dropped" or row["autopilot"] == "crazyflie"
    assert row["invalid_commands"] == 0


def test_the_jolt_of_a_touchdown_is_not_taken_for_a_wrong_attitude():
    row = faults.flight(faults.POLICIES, "none", 198)
    assert (row["odometry"], row["outcome"], row["reason"]) == ("pose", "completed", "")


def test_those_flights_share_the_links_evenly():
    links = [FAULTS[f].autopilots[seed % len(FAULTS[f].autopilots)] for f, seed in SEEDS.items()]
    assert min(map(links.count, MULTIROTOR_AUTOPILOTS)) >= 10


def test_the_study_writes_its_rows_table_and_plot(tmp_path, refused):
    fault = "no position source"
    arguments = ["study", "faults", "--variants", fault, "--seeds", "2", "--out", str(tmp_path)]
    assert main(arguments) == 0
    rows = json.loads((tmp_path / "results.json").read_text())
    assert [(row["seed"], row["autopilot"]) for row in rows] == [(0, "px4"), (1, "ardupilot")]
    assert f"| {fault} |  |  |  |  | 2 |" in (tmp_path / "table.md").read_text()
    assert (tmp_path / "outcomes.png").stat().st_size > 1000
    assert "exists already" in refused(*arguments)


def test_the_manual_ranks_the_faults_as_the_rules_do():
    manual = (Path(__file__).parents[1] / "docs/supervisor.md").read_text()
    rows = re.findall(r"^\| \d+ \| (.+?) \|.*\| (.+?) \|$", manual, re.MULTILINE)
    assert rows == [(rule.monitor.fault, rule.response.value) for rule in RULES]


def require_one_touchdown(rig):
    """It lands, stays down, and is disarmed within 4 s."""
    assert rig.supervisor.land(rig.now) == ""
    assert rig.run(20.0, lambda: rig.airframe.landed)
    assert not rig.run(4.0, lambda: rig.airframe.aloft)
    assert not rig.standin.armed
    require_landed(rig)


@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS)
def test_a_dropout_at_the_height_of_its_table_does_not_stop_the_motors(make, autopilot):
    rig = make(autopilot)
    rig.airframe.landing_site = Ground(-0.75)
    hovering(rig).supervisor.land(rig.now)
    assert rig.run(9.0, lambda: rig.airframe.state.position.z < 0.02)
    rig.sensing = lambda samples: []
    rig.run(0.2)
    rig.sensing = list
    require_landed(rig)
    assert rig.airframe.state.position.z == pytest.approx(-0.75, abs=0.01)
    assert not rig.standin.cut_in_the_air


@pytest.mark.parametrize(("wind", "noise"), [(0.0, 1.0), (3.0, 1.0), (0.0, 3.0)])
def test_it_stays_down_on_higher_ground(make, wind, noise):
    rig = make()
    rig.airframe.landing_site = Ground(0.4)
    rig.airframe.noise *= noise
    hovering(rig).airframe.set_wind(Vec3(wind, 0.0, 0.0))
    rig.run(1.0)
    require_one_touchdown(rig)


@pytest.mark.parametrize("name", faults.POLICIES)
def test_a_tilted_pad_raises_no_alarm(make, name):
    rig = hovering(make(name=name, slope=math.radians(10.0)))
    assert rig.supervisor.fault == ""
    require_one_touchdown(rig)


def test_a_light_and_late_hummingbird_takes_off_without_an_alarm(make):
    rig = hovering(make(name="hummingbird-rates", true={"mass": 0.86 * 0.5, "delay": 1.15 * 0.02}))
    rig.run(2.0)
    assert (rig.supervisor.phase, rig.supervisor.fault) == (Phase.HOLDING, "")


@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS[:2])
def test_motion_capture_that_latches_does_not_turn_it_over(make, rng, autopilot):
    rig = make(autopilot)
    rig.link.supplies_odometry = False
    FAULTS["latched onto another body"].inject(flying(rig), rng)
    assert rig.run(1.0, lambda: rig.standin.mode == "land")
    assert rig.reach(Phase.DISARMED, 15.0)
    assert (rig.airframe.crashed, rig.airframe.most_tilt < 0.9) == (False, True)


@pytest.mark.parametrize("source", ["vision", "gnss"])
@pytest.mark.parametrize("autopilot", MULTIROTOR_AUTOPILOTS[:2])
def test_dead_reckoning_is_handed_over_within_a_second(make, autopilot, source):
    rig = make(autopilot)
    rig.standin.estimator.source = source
    hovering(rig).standin.estimator.lose_aiding(Vec3(0.1, 0.0, 0.0))
    assert rig.run(1.0, lambda: rig.standin.mode == "land")
    assert "the autopilot's estimator failed" in rig.supervisor.fault


def test_a_reset_that_px4_announces_is_taken_at_once(make):
    rig = hovering(make())
    rig.standin.estimator.reset(UP * 0.5, Quaternion.exp(UP * 0.4))
    rig.run(0.03)
    assert (rig.supervisor.fault, rig.supervisor.odometer.rejected) == ("the odometry jumped", 0)
    require_landed(rig)


def test_a_leap_from_the_pad_is_not_taken_for_latched_odometry(make):
    """Rotors that start late throw the vehicle up, and it hardly moves at the top."""
    rig = make("ardupilot")
    newtons, rig.standin.newtons = rig.standin.newtons, lambda signal: 0.0
    assert rig.begin_takeoff() == ""
    assert rig.reach(Phase.CLIMBING, 2.0)
    rig.run(0.45)
    rig.standin.newtons = newtons
    assert rig.reach(Phase.HOLDING, 5.0)
    assert rig.supervisor.fault == ""
