"""Flights in PyBullet of vehicles that are known, fitted from files that are wrong."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from support import changed, save

from symtrack_ros.cli.main import main
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import IDENTITY, ZERO, Vec3
from symtrack_ros.identification.fitting import identify
from symtrack_ros.logs.reading import read_log
from symtrack_ros.planning.mission import Mission, load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.simulation.standins.airframe import Airframe
from symtrack_ros.studies.rig import Rig, connected
from symtrack_ros.tables import write_table
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, measure
from symtrack_ros.vehicles.state import STATE_COLUMNS, State

TRUE = changed(
    "crazyflie",
    mass=0.034,
    inertia=[1.1e-5, 1.8e-5, 2.5e-5],
    motor_time_constant=0.05,
    delay=0.026,
    drag=[0.012, 0.01, 0.004],
)


def logged(
    path, true, name, mission="excitation", given=lambda command: command, noise=1.0, wind=ZERO
):
    """A shipped policy flies `true`, whose rotors turn each command into what is `given`."""
    policy, rng = load_policy(name), np.random.default_rng(3)
    mission = load_mission(mission) if isinstance(mission, str) else Mission.model_validate(mission)
    plan, tracker = plan_mission(mission, policy.info.vehicle), Tracker(policy)
    times, rows = np.arange(0, plan.duration, true.period), []
    references = plan.sample(times).tolist()
    plant = BulletVehicle(
        true, policy.info.action, State.from_columns(references[0][:13]), -9, wind
    )
    for time, reference in zip(times.tolist(), references, strict=True):
        errors = Noise._make(
            map(ZERO._make, rng.normal(0, noise * np.array(TYPICAL_NOISE)).tolist())
        )
        state = measure(plant.state(), errors).columns()
        rows.append([time, *state, *(command := tracker.step_flat(time, state, reference))])
        plant.step(list(given(np.array(command))))
    plant.close()
    inputs = [f"u{index + 1}" for index in range(len(command))]
    header = ["t", *STATE_COLUMNS, *(policy.info.channels if "rates" in name else inputs)]
    write_table(path, header, [np.array(rows)])
    return read_log(path, needed="command")


@pytest.fixture(scope="module")
def excited(tmp_path_factory):
    return logged(tmp_path_factory.mktemp("logs") / "excited.csv", TRUE, "crazyflie")


def by_name(result):
    return {each.name: each for each in result.estimates}


def test_the_command_writes_the_true_vehicle(tmp_path, excited, refused):
    out = tmp_path / "fitted.yaml"
    arguments = ["identify", excited.name, "--vehicle", "crazyflie", "--out", str(out)]
    assert main(arguments) == 0
    fitted = load_vehicle(out)
    assert fitted.mass == pytest.approx(TRUE.mass, rel=0.005)
    np.testing.assert_allclose(fitted.inertia, TRUE.inertia, rtol=0.03)
    assert fitted.motor_time_constant == pytest.approx(0.05, rel=0.05)
    assert fitted.delay == pytest.approx(0.026, abs=0.002)
    assert fitted.drag == pytest.approx(TRUE.drag, abs=0.002)
    assert set(fitted.differences(load_vehicle("crazyflie"))).isdisjoint({"rotors", "max_thrust"})
    assert "the log does not determine it" in out.read_text(encoding="utf-8")
    assert "exists already" in refused(*arguments)
    assert "must end in .yaml" in refused(*arguments[:-1], tmp_path / "policy.onnx", "--force")
    assert "cannot keep 'colour'" in refused(*arguments, "--force", "--keep", "colour")
    hummingbird = save(tmp_path / "other.yaml", load_vehicle("hummingbird"))
    assert "times the weight" in refused(*arguments, "--force", "--vehicle", hummingbird)
    assert "astrobee takes force_x" in refused(*arguments, "--force", "--vehicle", "astrobee")


def test_poses_alone_with_gaps_and_the_uncertainty(excited, rng):
    state = excited.state.where(rng.random(len(excited.state.times)) < 0.6)
    state.values[7:] = np.nan
    result = identify(dataclasses.replace(excited, state=state), load_vehicle("crazyflie"))
    truths = {"inertia_x": 1.1e-5, "inertia_y": 1.8e-5, "inertia_z": 2.5e-5, "drag_x": 0.012}
    for name, true in truths.items():
        _, _, prior, value, deviation, kept = by_name(result)[name]
        assert not kept
        assert abs(value - true) < 4 * deviation < abs(prior - true)
    fitted, given = result.held_out["fitted"], result.held_out["given"]
    assert all(fitted[key] < 0.7 * given[key] for key in ("position_m", "attitude_rad"))


def test_every_other_row_keeps_the_delay(excited):
    state, commands = (x.where(np.arange(0, 2400, 2)) for x in (excited.state, excited.commands))
    log, prior = (
        dataclasses.replace(excited, state=state, commands=commands),
        load_vehicle("crazyflie"),
    )
    assert identify(log, prior).vehicle.delay == pytest.approx(0.026, abs=0.004)
    with pytest.raises(SymtrackError, match="more than the max_thrust"):
        identify(log, changed(prior, mass=0.02, max_thrust=0.07))


@pytest.mark.slow
def test_a_climb_leaves_what_it_does_not_show(tmp_path):
    prior, mission = (
        load_vehicle("crazyflie"),
        {"lissajous": {"amplitude": [0, 0, 0.2], "cycles": [0, 0, 1], "period": 2, "laps": 5}},
    )
    result = identify(logged(tmp_path / "a.csv", TRUE, "crazyflie", mission, noise=0.0), prior)
    assert result.vehicle.mass == pytest.approx(TRUE.mass, rel=0.01)
    assert (result.vehicle.inertia, result.vehicle.drag[:2]) == (prior.inertia, prior.drag[:2])
    assert by_name(result)["inertia_x"].kept == "the log does not determine it"


def test_a_known_thrust_curve_and_delay_of_a_weighed_vehicle(tmp_path):
    true = changed("crazyflie", delay=0.03)
    most, hover = true.max_thrust, true.hover_thrusts()[0] / 0.9

    def given(command):
        return 0.9 * command * (0.7 + 0.3 * command / most) / (0.7 + 0.3 * hover / most)

    log = logged(tmp_path / "a.csv", true, "crazyflie", given=given)
    result = identify(log, load_vehicle("crazyflie"), keep=["mass"])
    assert by_name(result)["thrust_curve"].value == pytest.approx(0.3, abs=0.03)
    assert "Add 0.3" in result.notes[0]
    assert result.vehicle.delay == pytest.approx(0.03, abs=0.002)
    assert (result.vehicle.mass, result.vehicle.max_thrust) == (
        0.03,
        pytest.approx(0.9 * most, 0.01),
    )
    np.testing.assert_allclose(result.vehicle.inertia, true.inertia, rtol=0.03)


@pytest.mark.slow
def test_motor_signals_in_another_order_never_shorten_the_delay(excited):
    prior, order = load_vehicle("crazyflie"), [1, 3, 0, 2]
    on_board = excited.commands._replace(
        times=excited.commands.times + 0.026,
        values=excited.commands.values[order] / prior.max_thrust,
    )
    log = dataclasses.replace(excited, commands=on_board, signals=True)
    with pytest.raises(SymtrackError, match="rotors' order"):
        identify(log, prior)
    log.rotor_positions = np.array([rotor.position[:2] for rotor in prior.rotors])[order] * 7
    fitted = identify(log, prior).vehicle
    assert (fitted.mass, fitted.delay) == (prior.mass, prior.delay)
    assert fitted.max_thrust == pytest.approx(prior.max_thrust * 0.03 / 0.034, rel=0.01)
    assert fitted.motor_time_constant == pytest.approx(0.05, rel=0.1)


def test_a_quaternion_in_another_order_fits_nothing(excited):
    state = excited.state.where(np.arange(2600, 3700))
    state.values[3:7] = state.values[[6, 3, 4, 5]]
    with pytest.raises(SymtrackError, match=r"no fit explains|frames"):
        identify(dataclasses.replace(excited, state=state), load_vehicle("crazyflie"))


@pytest.mark.slow
def test_a_flights_wind_and_weak_rotor_break_its_symmetries(tmp_path, excited):
    def discovered(log):
        options = "--vehicle", "crazyflie", "--out", str(tmp_path), "--force"
        assert main(["discover", log, *options]) == 0
        found = json.loads((tmp_path / "symmetry.json").read_text())
        return found["order"], found["verdict"], [each["verdict"] for each in found["assumed"]]

    assert discovered(excited.name) == (4, "found", ["holds"] * 4)
    weak = np.array([0.9, 0.9, 1, 1])  # at the front, which leaves one mirror
    log = logged(
        tmp_path / "a.csv", TRUE, "crazyflie", given=weak.__mul__, wind=Vec3(1.5, 0.0, 0.0)
    )
    assert discovered(log.name) == (2, "found", ["broken", "broken", "holds", "broken"])
    (tmp_path / "b.csv").write_text("".join(Path(log.name).read_text().splitlines(True)[:300]))
    assert discovered(str(tmp_path / "b.csv")) == (1, "undetermined", ["undetermined"] * 4)


@pytest.mark.slow
def test_the_rate_loop(tmp_path):
    true = changed("crazyflie", rate_gain=[13, 8, 6], motor_time_constant=0.06)
    result = identify(
        logged(tmp_path / "a.csv", true, "crazyflie-rates"), load_vehicle("crazyflie")
    )
    assert result.vehicle.rate_gain == pytest.approx(true.rate_gain, rel=0.1)
    assert result.vehicle.motor_time_constant == pytest.approx(0.06, rel=0.1)
    assert result.vehicle.inertia == true.inertia


@pytest.mark.slow
def test_a_pid_rate_loop_biases_neither_lag_nor_thrust_curve(tmp_path):
    """The PX4 stand-in's derivative term has the stock proportion, 0.02 s."""
    policy = load_policy("crazyflie-rates")
    vehicle, rows = policy.info.vehicle, []
    airframe = Airframe(vehicle, State(ZERO, IDENTITY, ZERO, ZERO))
    plan = plan_mission(load_mission("excitation"), vehicle)
    fence = Safeguards(fence_min=(-3, -3, -1), fence_max=(3, 3, 3))
    rig = Rig(*connected("px4", airframe, vehicle), policy, plan, fence)
    assert not rig.launch()
    tell = rig.supervisor.commands.on_send

    def record(stamp, command):
        rows.append([stamp, *rig.supervisor.odometer.state_at(stamp).columns(), *command])
        tell(stamp, command)

    rig.supervisor.commands.on_send = record
    rig.run(plan.duration)
    write_table(tmp_path / "a.csv", ["t", *STATE_COLUMNS, *policy.info.channels], [np.array(rows)])
    result = identify(read_log(tmp_path / "a.csv", needed="command"), vehicle)
    assert result.vehicle.motor_time_constant == pytest.approx(0.072, rel=0.08)
    assert result.vehicle.rate_gain[:2] == pytest.approx([9.8, 9.8], rel=0.08)
    assert abs(by_name(result)["thrust_curve"].value) < 0.05


@pytest.mark.slow
def test_a_free_flyer_with_a_payload(tmp_path):
    true = changed("astrobee", mass=12.0, inertia=[0.2, 0.19, 0.21])
    log = logged(tmp_path / "a.csv", true, "astrobee", "inspection")
    fitted = identify(log, load_vehicle("astrobee")).vehicle
    assert fitted.mass == pytest.approx(12.0, rel=0.08)
    assert fitted.inertia[0][0] == pytest.approx(0.2, rel=0.15)
    short = dataclasses.replace(log, state=log.state.where(np.arange(300)))
    with pytest.raises(SymtrackError, match="identification needs 24 s"):
        identify(short, true)
