"""Metrics, limits and reports; and logs in tables and ULog files."""

import json
import re
from pathlib import Path

import logbook
import numpy as np
import pytest
from logbook import TIMES, circle, flight, write_bag, write_ulog
from scipy.spatial.transform import Rotation

from symtrack_ros.cli.main import main
from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs.evaluation import ScoredSpan, evaluate, evaluate_all
from symtrack_ros.logs.reading import read_log
from symtrack_ros.logs.ulog import read_ulog

PUBLIC = Path(__file__).resolve().parents[2] / "shared" / "data"
public = pytest.mark.skipif(not PUBLIC.exists(), reason="the public data is absent")
STATE = ["x", "y", "z", "qx", "qy", "qz", "qw", "vx", "vy", "vz", "wx", "wy", "wz"]
HEADER = ["t", *STATE, *(f"ref_{key}" for key in STATE)]
NED = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
FRD = Rotation.from_euler("x", np.pi)


def row_at(time):
    position, attitude, velocity = circle(time)
    return [
        *position,
        *(attitude * Rotation.from_euler("x", 0.3)).as_quat(),
        *velocity,
        0.1,
        0.2,
        1,
    ]


TABLE = np.array([[time, *row_at(time - 0.1), *row_at(time)] for time in TIMES]).round(7)


def as_text(rows=TABLE, header=HEADER, mark=","):
    return "".join(mark.join(map(str, row)) + "\n" for row in [header, *np.array(rows).tolist()])


def saved(path, text):
    path.write_bytes(text.encode())
    return path


def require_late_by_a_tenth(summary):
    assert summary["delay_s"] == pytest.approx(0.1, abs=1e-3)
    assert summary["position_rmse_m"] == pytest.approx(2 * np.sin(0.05), abs=1e-4)
    assert summary["position_rmse_without_delay_m"] < 1e-3
    assert summary["velocity_rmse_m_s"] == pytest.approx(2 * np.sin(0.05), abs=1e-4)
    assert summary["attitude_rmse_rad"] == pytest.approx(0.1, abs=1e-4)


def test_a_known_offset(tmp_path):
    bag = write_bag(tmp_path / "bag", flight(offset=(0, 0, 0.03)))
    assert main(["evaluate", str(bag), "--out", str(tmp_path / "out")]) == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["position_rmse_m"] == pytest.approx(0.03, abs=1e-5)
    for key in "delay_s", "velocity_max_m_s", "attitude_max_rad", "rate_max_rad_s":
        assert metrics[key] == pytest.approx(0, abs=1e-4)


def test_a_known_delay(tmp_path):
    summary = evaluate(write_bag(tmp_path / "bag", flight(late=0.1)), tmp_path)
    require_late_by_a_tenth(summary)
    assert summary["yaw_rmse_rad"] == pytest.approx(0.1, abs=1e-4)


def test_a_supervisors_phases_and_events_a_window_and_loop_timing(tmp_path):
    changes = (0, "takeoff"), (3, "track"), (5, "track", "track: late"), (7, "land")
    heights = np.select([TIMES < 3, TIMES < 5, TIMES < 7], [0.5, 0.01, 0.03], 0.2)
    sent = np.delete(TIMES, [150, 151])
    streams = flight() | {
        "/odometry": [
            logbook.odometry(t, offset=(0, 0, z)) for t, z in zip(TIMES, heights, strict=True)
        ],
        "/supervisor/status": [logbook.status(*change) for change in changes],
        "/supervisor/reference": [logbook.reference(start, 0.2) for start in (1, 2, 7, 8)],
        "/supervisor/command": [
            logbook.command(t, 2 + 0.1 * (-1) ** i) for i, t in enumerate(sent)
        ],
    }
    bag = write_bag(tmp_path / "bag", streams)
    summary = evaluate(bag, tmp_path)
    assert summary["phase"] == "track"
    medians = {name: round(each["position_mean_m"], 2) for name, each in summary["phases"].items()}
    assert medians == {"takeoff": 0.3, "track": 0.02, "land": 0.0}
    assert summary["events"][2] == {"time_s": 3.997, "text": "track: late"}
    assert summary["chatter"] == pytest.approx(0.1)
    assert (summary["command_period_median_s"], summary["command_period_max_s"]) == (0.02, 0.06)
    (part,) = evaluate_all([bag], tmp_path, window=ScoredSpan(4.5, 5.5))
    assert (part["samples"], part["position_rmse_m"]) == (51, pytest.approx(0.03, abs=1e-4))


def test_a_first_flight_with_no_mission(tmp_path):
    streams = {f"/supervisor{topic}": each for topic, each in flight().items()}
    streams["/odometry"] = streams.pop("/supervisor/odometry")
    streams["/supervisor/status"] = [logbook.status(0, "takeoff"), logbook.status(3, "hold")]
    summary = evaluate(bag := write_bag(tmp_path / "bag", streams), tmp_path)
    assert (list(summary["phases"]), summary["samples"]) == (["takeoff", "hold"], 400)
    assert read_log(bag, needed="command").channels == ["rotor_1"]


def test_phases_of_two_sorties_and_saturation(tmp_path):
    times = np.arange(0, 20, 0.01)
    heights = np.interp(times % 10, [1, 3, 7, 9], [0, 1, 1, 0])
    signal = np.where(times % 1 < 0.25, 1000, 500)
    rows = np.column_stack(
        [times, 0 * times, 0 * times, heights + 0.02, 0 * times, 0 * times, heights, signal]
    )
    log = saved(
        tmp_path / "a.csv", as_text(rows, ["t", "x", "y", "z", "ref_x", "ref_y", "ref_z", "u1"])
    )
    mapping = str(saved(tmp_path / "m.yaml", "full_signal: 1000"))
    phases = read_log(log, columns=mapping).phases
    assert [p.text for p in phases] == ["ground", *["takeoff", "cruise", "land", "ground"] * 2]
    assert [p.time for p in phases[1:5]] == pytest.approx([1.06, 2.8, 7.2, 8.94], abs=0.03)
    (summary,) = evaluate_all([log], tmp_path, columns=mapping)
    assert summary["saturation"] == pytest.approx(0.25, abs=0.01)
    assert summary["phases"]["cruise"]["duration_s"] == pytest.approx(8.8, abs=0.05)


def test_limits_set_the_status_and_logs_compare(tmp_path, capsys, refused):
    good, bad = write_bag(tmp_path / "good", flight()), saved(tmp_path / "bad.csv", as_text())

    def status(*arguments):
        return main(["evaluate", *map(str, arguments), "--out", str(tmp_path / "out")])

    assert status(good, "--limit", "position_rmse_m=0.01", "--limit", "cruise.delay_s=0.01") == 0
    assert status(good, "--limit", "position_rms_m=1") == 3
    assert "it does have position_rmse_m" in capsys.readouterr().out
    assert status(good, bad, "--limit", "position_rmse_m=0.01") == 3
    assert "bad.csv: FAILED: position_rmse_m is 0.09996" in capsys.readouterr().out
    first, second = json.loads((tmp_path / "out" / "metrics.json").read_text())["logs"]
    assert first["position_rmse_m"] < 1e-4 < second["position_rmse_m"]
    assert "phases are cruise" in refused("evaluate", good, "--out", tmp_path, "--phase", "land")
    assert "nothing to score" in refused("evaluate", good, "--out", tmp_path, "--start", 99)


def test_a_flight_that_ends_early_fails_any_limit(tmp_path, capsys):
    rows = TABLE.copy()
    rows[100:, 1:14] = np.nan
    stopped = [logbook.status(0, "track"), logbook.status(2, "emergency_stop")]
    for log, key in (
        (saved(tmp_path / "a.csv", as_text(rows)), "unscored_share"),
        (write_bag(tmp_path / "bag", flight() | {"/supervisor/status": stopped}), "faults"),
    ):
        arguments = ["evaluate", str(log), "--out", str(tmp_path), "--limit", "position_max_m=1"]
        assert main(arguments) == 3
        assert f"FAILED: {key} is" in capsys.readouterr().out
        assert main([*arguments, "--limit", f"{key}=1"]) == 0


@pytest.mark.parametrize(
    ("heights", "goals", "speed", "expected"),
    [
        ([0, 0, 1, 1, 2, 2, 2], None, 0, {"ground": 0, "takeoff": 3.1, "cruise": 6.2}),
        ([0, 0, 0, 0, 1, 0, 0], None, 1, {"cruise": 0}),
        (
            [0, 1, 1, 0, 0, 0, 0],
            [0, 1, 1, 1, 1, 1, 1],
            0,
            {"ground": 0, "takeoff": 0.1, "cruise": 2.7},
        ),
    ],
    ids=["two levels", "no ground", "a fall"],
)
def test_phases_of_unusual_flights(tmp_path, heights, goals, speed, expected):
    times = np.arange(0, 18, 0.05)
    z, wished = (
        np.interp(times, np.arange(0, 19, 3), each) for each in (heights, goals or heights)
    )
    rows = np.column_stack([times, speed * times, 0 * z, z, speed * times, 0 * z, wished])
    log = read_log(saved(tmp_path / "a.csv", as_text(rows, HEADER[:4] + HEADER[14:17])))
    assert {text: time for time, text in log.phases} == pytest.approx(expected, abs=0.11)


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    hostile = "</script><img src=x onerror=alert(1)>"
    streams = flight() | {
        "/command": [logbook.command(time, channel=hostile) for time in TIMES],
        "/supervisor/status": [logbook.status(0, "track", hostile), logbook.status(8, hostile)],
    }
    bag = write_bag(tmp_path / "a<b>&", streams)
    for logs in [bag], [bag, bag]:
        evaluate_all(logs, tmp_path)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "<img src=x" not in page
        assert "a&lt;b&gt;&amp;" in page
        assert not re.search(r'<(script|link)[^>]* (src|href)="(?!data:)', page)
        assert "scatter3d" in page


def test_a_long_logs_report_is_small_and_keeps_its_one_spike(tmp_path):
    rows = np.zeros((60_000, 7))
    rows[:, 0], rows[31_234, 1] = np.arange(len(rows)) / 500, 0.777
    evaluate(
        saved(tmp_path / "a.csv", as_text(rows, ["t", "x", "y", "z", "ref_x", "ref_y", "ref_z"])),
        tmp_path,
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    (drawn,) = json.loads(re.search(r"const logs = (.*), alone", page)[1])
    assert len(drawn["times"]) <= 4002
    assert max(drawn["lines"][0]["y"]) == max(drawn["error"]) == 777


@pytest.mark.parametrize(
    "text",
    [
        as_text().rstrip(),
        "\ufeffFlight 7, Tuesday\n\n" + as_text(mark=";").replace(".", ",").replace("\n", "\r\n"),
        as_text(TABLE[::-1], [name.upper() for name in HEADER], "\t") + "\n\n",
        as_text(mark=" ").replace("t ", "# t ", 1),
        as_text(
            TABLE * ([1e6] + [1e3] * 3 + [1] * 23),
            ["time [us]", "x_mm", "y (mm)", "z_mm", *HEADER[4:]],
        ),
        "".join(f"{i or ''},hover,{line}\n" for i, line in enumerate(as_text().splitlines())),
    ],
    ids=["plain", "a spreadsheet", "backwards", "savetxt", "units", "other columns"],
)
def test_tables_as_people_save_them(tmp_path, text):
    require_late_by_a_tenth(summary := evaluate(saved(tmp_path / "a.csv", text), tmp_path))
    assert (summary["samples"], summary["notes"]) == (400, [])


@pytest.mark.parametrize(
    ("lost", "tail"), [(110, ""), (2, ""), (50, "\0" * 4096)], ids=["row", "cell", "zeros"]
)
def test_a_table_with_holes_and_a_cut(tmp_path, lost, tail):
    rows = TABLE.copy()
    rows[:5, 14:], rows[50, 1] = np.nan, np.nan
    summary = evaluate(saved(tmp_path / "a.csv", as_text(rows)[:-lost] + tail), tmp_path)
    require_late_by_a_tenth(summary)
    assert (summary["samples"], summary["cut_short"]) == (393, True)


def in_ned(rows):
    attitude = NED * Rotation.from_quat(rows[:, 3:7]) * FRD
    return NED.apply(rows[:, :3]), attitude, NED.apply(rows[:, 7:10]), FRD.apply(rows[:, 10:])


def require_the_table(log):
    for series, expected in (log.state, TABLE[:, 1:14]), (log.reference, TABLE[:, 14:]):
        values = series.values.T.copy()
        values[:, 3:7] *= np.sign((values[:, 3:7] * expected[:, 3:7]).sum(axis=1, keepdims=True))
        np.testing.assert_allclose(values, expected, atol=1e-5)


def test_a_mapping_for_a_table_in_ned_with_angles_in_degrees(tmp_path):
    keys, columns = (
        ["x", "y", "z", "roll_deg", "pitch_deg", "yaw_deg", "vx", "vy", "vz", "wx", "wy", "wz"],
        [TIMES * 1e3],
    )
    for rows in TABLE[:, 1:14], TABLE[:, 14:]:
        position, attitude, velocity, rate = in_ned(rows)
        columns += [position * [1, 1, -1], attitude.as_euler("xyz", degrees=True), velocity, rate]
    keys = ["t_ms", *keys, *(f"ref_{key}" for key in keys)]
    names = {key: "-" * (key in ("z", "ref_z")) + f"Column {i}" for i, key in enumerate(keys)}
    mapping = saved(tmp_path / "m.yaml", json.dumps({"columns": names, "frame": "NED"}))
    text = as_text(np.column_stack(columns), [f"column {index}" for index in range(len(keys))])
    require_the_table(read_log(saved(tmp_path / "a.csv", text), columns=str(mapping)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (as_text(TABLE[:, :14], HEADER[:14]), "lacks the columns ref_x, ref_y, ref_z"),
        (as_text().replace(",qw,", ",w,", 1), "lacks the columns qw"),
        (as_text().replace(",vx,", ",X (m),", 1), "could be x"),
        (as_text(TABLE * ([1e3] + [1] * 26)), "t_ms"),
        (as_text() + "total,1,2,3\n", "line 402: it has 4 cells"),
        (as_text() + "total" + ",1" * 26 + "\n", "line 402: 'total' is not a number"),
        (as_text(np.vstack([TABLE, TABLE])), "two flights"),
        (as_text(TABLE[:1]), "under two samples"),
        ("", "no row"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_bad_table_gets_its_cause(tmp_path, refused, text, expected):
    assert expected in refused("evaluate", saved(tmp_path / "a.csv", text), "--out", tmp_path)


def test_a_plan_does_not_replace_a_log(tmp_path, refused):
    text = as_text(TABLE[:, :14], HEADER[:14])
    log = saved(tmp_path / "a.csv", text)
    arguments = ["plan", "hover", "--vehicle", "crazyflie", "--out", str(log)]
    assert "exists already" in refused(*arguments)
    assert log.read_text() == text
    assert main([*arguments, "--force"]) == 0
    assert "exists already" in refused(*arguments)


def test_too_long_a_ulog_is_refused_unparsed_and_only_for_a_topic_that_is_read(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("symtrack_ros.logs.flight.MOST_SAMPLES", 100)

    def log(positions):
        counts = {"vehicle_local_position": positions, "sensor_combined": 200}
        axes = "x", "y", "z", "vx", "vy", "vz"
        topics = {name: (TIMES[:n], dict.fromkeys(axes, TIMES[:n])) for name, n in counts.items()}
        return write_ulog(tmp_path / "a.ulg", topics)

    assert len(read_ulog(log(100)).state.times) == 100
    monkeypatch.delattr("symtrack_ros.logs.ulog.ULog")
    with pytest.raises(SymtrackError, match="limit of 100 samples"):
        read_ulog(log(101))


def test_a_ulog_in_px4s_frames(tmp_path, refused):
    def topics(rows, names):
        position, attitude, velocity, rate = in_ned(rows)
        motion = dict(zip(STATE[:3] + STATE[7:10], [*position.T, *velocity.T], strict=True))
        return motion, {names[0]: np.roll(attitude.as_quat(), 1, axis=1)}, rate

    motion, attitude, rate = topics(TABLE[:, 1:14], ["q"])
    wished, wished_attitude, wished_rate = topics(TABLE[:, 14:], ["q_d"])
    fields = {
        "vehicle_local_position": motion | {"xy_valid": np.ones(400)},
        "vehicle_attitude": attitude,
        "vehicle_angular_velocity": {"xyz": rate},
        "vehicle_local_position_setpoint": wished,
        "vehicle_attitude_setpoint": wished_attitude,
        "vehicle_rates_setpoint": dict(zip(["roll", "pitch", "yaw"], wished_rate.T, strict=True)),
        "actuator_motors": {"control": np.tile([0.5, 0.6, np.nan], (400, 1))},
    }
    places = {f"CA_ROTOR{i}_P{axis}": (-1) ** i * 0.25 for i in (0, 1) for axis in "XYZ"}
    path = write_ulog(tmp_path / "a.ulg", {k: (TIMES, x) for k, x in fields.items()}, places)
    require_the_table(log := read_log(path))
    assert log.channels == ["motor_1", "motor_2"]
    assert log.rotor_positions.tolist() == [[0.25, -0.25], [-0.25, 0.25]]
    path.write_bytes(path.read_bytes()[:-20_001])
    summary = evaluate(path, tmp_path)
    require_late_by_a_tenth(summary)
    assert 250 < summary["samples"] < 400
    assert summary["cut_short"]

    fields["vehicle_local_position"]["xy_valid"] *= 0
    write_ulog(path, {key: (TIMES, each) for key, each in fields.items()})
    assert "horizontal position is never valid" in refused("evaluate", path, "--out", tmp_path)


@public
@pytest.mark.parametrize(
    ("name", "whole", "cruise", "rows", "delay", "remaining"),
    [
        ("B3_figure8_fast", 0.4996, 0.5782, 1779, 0.57, 0.133),
        ("B2_circle_slow", 0.4425, 0.2939, 1804, 0.52, 0.125),
    ],
)
def test_real_flights(tmp_path, name, whole, cruise, rows, delay, remaining):
    summary = evaluate(PUBLIC / f"nanobench_{name}_rep1.csv", tmp_path)
    aloft = summary["phases"]["cruise"]
    errors = (
        summary["position_rmse_m"],
        aloft["position_rmse_m"],
        aloft["position_rmse_without_delay_m"],
    )
    assert errors == pytest.approx((whole, cruise, remaining), abs=1e-3)
    assert (aloft["samples"], summary["delay_s"]) == (rows, pytest.approx(delay, abs=0.02))


@public
def test_other_public_logs(tmp_path, refused):
    log = read_log(PUBLIC / "pyulog_sample_px4_events.ulg")
    assert np.ptp(log.state.values[2][np.isfinite(log.state.values[2])]) == pytest.approx(
        2.6, abs=0.05
    )
    assert [each.text for each in log.phases] == ["ground", "takeoff", "cruise", "land", "ground"]
    for name, expected in (
        ("pyulog_sample_log_small.ulg", "horizontal position is never valid"),
        ("rosbag2_talker.mcap", "/rosout (rcl_interfaces/msg/Log), /topic (std_msgs/msg/String)"),
    ):
        assert expected in refused("evaluate", PUBLIC / name, "--out", tmp_path)
