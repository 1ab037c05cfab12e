"""What could shift, scale or drop a flight's columns without a word."""

import numpy as np
import pytest

from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs.evaluation import evaluate_all
from symtrack_ros.logs.reading import read_log

HEADER = "t,mode,x,y,z,ref_x,ref_y,ref_z\n"
ROWS = [f"0.{i},hover,-1.5,2,3,-1.5,2,3\n" for i in range(5)]
TEXT = HEADER + "".join(ROWS)
IN_MM = TEXT.replace("hover,-1.5,2,3", "hover,-1500,2000,3000")


def read(tmp_path, text, mapping=None):
    (tmp_path / "Vol n°1.CSV").write_bytes(text.encode())
    (tmp_path / "m.yaml").write_text(mapping or "")
    return read_log(tmp_path / "Vol n°1.CSV", columns=mapping and str(tmp_path / "m.yaml"))


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        (TEXT.replace("hover", "lap #2"), None),
        (TEXT.replace("hover", "#DIV/0!"), None),
        (TEXT.replace("hover", "#NV").replace(",", ";").replace(".", ","), None),
        (TEXT.replace("3\n", "3 # fine, 7\n").replace("0.2,", "# 1,2\n0.2,"), None),
        (TEXT.replace("-", "−"), None),
        ('"Props of 5\n' + TEXT, None),
        (TEXT.replace(",", " ").replace("t mode x", "t [s] mode x [m]"), None),
        (TEXT.replace("\n", "\n-,-,-,-,-,-,-,-\n", 1), None),
        (IN_MM.replace("\n", "\ns,enum,mm,mm,mm,m,m,m\n", 1), None),
        (
            IN_MM.replace(",x,y,z", ",a,b,c", 1).replace("\n", "\ns,,mm,mm,mm\n", 1),
            "x: a, y: b, z: c",
        ),
        (IN_MM.replace(",x,y,z", ",a (mm),b_mm,c", 1), "x: a (mm), y: b_mm, z_mm: c"),
    ],
    ids=[
        "a label with #",
        "an error",
        "an error in German",
        "comments",
        "minus signs",
        "a quote in the title",
        "units after spaces",
        "a row of dashes for units",
        "a row of units with a strange one",
        "a mapping and a row of units",
        "a mapping and units in headings",
    ],
)
def test_every_number_arrives(tmp_path, text, mapping):
    log = read(tmp_path, text, mapping and f"columns: {{{mapping}}}")
    for series in log.state, log.reference:
        np.testing.assert_allclose(series.values[:3].T, [[-1.5, 2, 3]] * 5)
    assert log.notes == []


def test_a_spreadsheets_error_costs_one_cell(tmp_path):
    log = read(tmp_path, TEXT.replace("0.2,hover,-1.5", "0.2,hover,#REF!"))
    assert (np.isnan(log.state.values[:3]).sum(), len(log.reference.times)) == (1, 5)


@pytest.mark.parametrize("zeros", [10, 600_000])
def test_zeros_do_not_join_two_rows(tmp_path, zeros):
    rows = [f"{i / 100},hover,-1.5,2,3,-1.5,2,3\n" for i in range(12_000)]
    rows[-9:-7] = [rows[-9][:-8] + "\0" * zeros + rows[-8][12:]]
    log = read(tmp_path, HEADER + "".join(rows))
    np.testing.assert_allclose(log.reference.values[:3].T, [[-1.5, 2, 3]] * 11_998)
    assert "damaged stretches" in log.notes[0]


@pytest.mark.parametrize(
    ("text", "mapping", "cause"),
    [
        (TEXT.replace("mode,", "").replace("hover,", "").replace(".", ","), None, "decimal point"),
        (TEXT.replace(",", " ").replace("mode", "flight mode"), None, "a heading cannot have one"),
        (IN_MM.replace("\n", "\ns,-,yd,yd,yd,m,m,m\n", 1), None, "lacks the columns x, y, z"),
        (TEXT.replace("hover", "90"), "ref_yaw: -mode", "looks like degrees"),
        (TEXT, "x: x, x_mm: y", "gives x twice"),
        (TEXT.replace("0.1,", "n/a,").replace("0.3,", "soon,"), None, "line 5: 'soon'"),
        (TEXT + "".join(ROWS) * 3000 + "1," * 300_000, None, "limit of 256 KiB"),
        (TEXT.replace("0.2,hover,", "0.2,"), None, "line 4: it has 7 cells"),
        (TEXT.replace("0.2,hover,", "0.2,1,1,"), None, "line 4: it has 9 cells"),
        (
            TEXT.replace("\n", ",\n").replace("0.2,hover,-1.5,2,3,-1.5,2,3,", "0.2,a" + ",1" * 7),
            None,
            "line 4: it has 9",
        ),
        (TEXT.replace("\n0", '\n"7",0').replace(",", " "), None, "line 2: .* row names"),
        (TEXT.replace("0.2,", ","), None, "line 4: it has no time"),
        (
            TEXT.replace("0.2,", "99,") + "0.5,a,1,2,3,1,2,3\n",
            None,
            "line 4: its time, 99 s, is far",
        ),
        (TEXT + "".join(ROWS).replace(",2,3,-", ",2,4,-"), None, "line 7: .* time of line 2"),
        (TEXT.replace("0.1,hover,-1.5", "0.0,hover,-1.4"), None, "line 3: .* more digits"),
        (
            TEXT.replace("t,mode", "mode,t").replace("0.2,hover", "#2,0.2"),
            None,
            "line 4: .* comment",
        ),
        ("Units: millimeters\n" + TEXT, None, "line 1: it mentions millimeters"),
        (TEXT.replace(",x,", ",a (yd),"), "x: a (yd)", "may be in 'yd'.* write x_m, x_mm"),
        (TEXT.replace(",x,", ",a_mm_raw,"), "x: a_mm_raw", "may be in 'mm'"),
        (TEXT.replace(",x,", ",gps.lat,"), "x: gps.lat", "may be in 'lat'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_table_that_is_ambiguous_gets_its_cause(tmp_path, text, mapping, cause):
    with pytest.raises(SymtrackError, match=cause):
        read(tmp_path, text, mapping and f"columns: {{{mapping}}}")


@pytest.mark.parametrize("end", ["\n", "\r", "\r\r\n"])
def test_empty_lines_do_not_count_towards_the_limit(tmp_path, monkeypatch, end):
    text = (HEADER + "".join(f"{i / 100},hover,1,2,3,1,2,3\n" for i in range(5000))).replace(
        "\n", end
    )
    monkeypatch.setattr("symtrack_ros.logs.flight.MOST_SAMPLES", 5000)
    assert len(read(tmp_path, text).state.times) == 5000
    for most in 4999, 2000:
        monkeypatch.setattr("symtrack_ros.logs.flight.MOST_SAMPLES", most)
        with pytest.raises(SymtrackError, match="over the limit"):
            read(tmp_path, text)


@pytest.mark.parametrize("label", ["hover", '"a, b"', '"a\nb"'])
def test_lines_keep_their_numbers_from_block_to_block(tmp_path, monkeypatch, label):
    monkeypatch.setattr("symtrack_ros.tables.lines._BLOCK", 300)
    text = HEADER + "".join(f"{i / 100},{label},{i / 100},2,3,1,2,NA\n\n" for i in range(200))
    np.testing.assert_allclose(read(tmp_path, text).state.values[0], np.arange(200) / 100)
    line = text.count("\n") + 1
    with pytest.raises(SymtrackError, match=f"line {line}: 'O'"):
        read(tmp_path, text + "2,hover,O,2,3,1,2,3\n")


@pytest.mark.parametrize(
    ("heading", "metres"),
    [
        ("a (ft)", 0.3048),
        ("alt_feet", 0.3048),
        ("PosMm", 0.001),
        ("a<cm>", 0.01),
        ("a[0]", 1),
        ("pos_n", 1),
    ],
)
def test_a_mapped_column_is_read_in_its_headings_unit(tmp_path, heading, metres):
    log = read(tmp_path, TEXT.replace(",y,", f",{heading},"), f"columns: {{y: '{heading}'}}")
    np.testing.assert_allclose(log.state.values[1], 2 * metres)


def table_of(**columns):
    rows = np.column_stack(np.broadcast_arrays(*columns.values())).tolist()
    lines = (",".join("" if np.isnan(x) else repr(x) for x in row) for row in rows)
    return "\n".join([",".join(columns), *lines, ""])


def scored(tmp_path, **columns):
    (tmp_path / "a.csv").write_text(table_of(**columns))
    return evaluate_all([tmp_path / "a.csv"], tmp_path / "out")[0]


T = np.arange(600) / 100
LINE = {"t": T, "x": 0.5 * T, "y": 0, "z": 1.05, "ref_x": 0.5 * T, "ref_y": 0, "ref_z": 1}
LEVEL = {"qx": 0, "qy": 0, "qz": np.sin(0.1 * T), "qw": np.cos(0.1 * T)}


def test_rows_that_share_a_time_are_all_scored(tmp_path):
    times, heights = T.copy(), np.full(600, 1.05)
    times[300], heights[300] = times[299], 1.5
    summary = scored(tmp_path, **LINE | {"t": times, "z": heights})
    assert (summary["samples"], summary["position_max_m"]) == (600, pytest.approx(0.5, abs=1e-3))
    twice = scored(tmp_path, **{key: np.repeat(x + 0 * T, 2) for key, x in LINE.items()})
    assert twice["samples"] == 600
    assert "600 rows repeat the time and the state" in twice["notes"][0]


def test_a_row_for_each_message_of_any_topic(tmp_path):
    def only(topic, columns):
        return {k: np.where(np.arange(600) % 3 == topic, x, np.nan) for k, x in columns.items()}

    state = only(1, {key: LINE[key] for key in "xyz"})
    reference = only(0, {"ref_x": 0.5 * T, "ref_y": 0, "ref_z": 1, "ref_yaw": 0.2 * T - 0.1})
    summary = scored(tmp_path, t=T, **state, **reference, **only(2, LEVEL))
    assert summary["position_max_m"] == pytest.approx(0.05)
    assert summary["yaw_rmse_rad"] == pytest.approx(0.1, abs=1e-4)
    assert summary["duration_s"] == pytest.approx(6, abs=0.1)
    state["x"][200:400] = state["y"][200:400] = state["z"][200:400] = np.nan
    summary = scored(tmp_path, t=T, **state, **reference)
    assert summary["unscored_share"] == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize(
    ("columns", "unit"),
    [
        ({"roll": 0.9 * np.sin(3 * T), "pitch": 0.6, "yaw": 0}, "deg"),
        ({"roll": 0, "pitch": 3 * np.sin(T), "yaw": 0}, "deg"),
        ({"roll": 0, "pitch": 0, "yaw": 1.2, "ref_yaw": 0}, "deg"),
        (LEVEL | {"ref_yaw": 2 + 0 * T}, "deg"),
        (LEVEL | {"wx": 0, "wy": 0, "wz": 11.5}, "deg/s"),
        ({"vx": 50, "vy": 0, "vz": 0}, "cm/s"),
        ({"x": 500 * T, "y": 0, "z": 1050}, "mm"),
    ],
    ids=["tilt", "pitch", "yaw", "ref_yaw", "rate", "velocity", "position"],
)
def test_a_unit_that_no_heading_names_is_asked_for(tmp_path, columns, unit):
    with pytest.raises(SymtrackError, match=f"head the column .*_{unit}"):
        read(tmp_path, table_of(**LINE | columns))
    named = {key if key in LEVEL else f"{key}_{unit}": x for key, x in columns.items()}
    others = {key: x for key, x in LINE.items() if key not in columns}
    assert read(tmp_path, table_of(**others, **named)).state.values[0, -1] == pytest.approx(2.995)


def test_radians_need_no_unit_even_at_a_steep_tilt(tmp_path):
    circle = {"x": 2 * np.cos(2.2 * T), "y": 2 * np.sin(2.2 * T)}  # at 1 g
    angles = {"roll": 0, "pitch": -0.78, "yaw": np.angle(np.exp(2.2j * T)), "ref_yaw": 0.0}
    angles["ref_yaw"] = angles["yaw"] - 0.2
    assert scored(tmp_path, **LINE | circle | angles)["yaw_rmse_rad"] == pytest.approx(
        0.2, abs=1e-3
    )
    with pytest.raises(SymtrackError, match="pitch is in degrees, and roll names no unit"):
        read(tmp_path, table_of(**LINE, roll=0.1, pitch_deg=0.1, yaw=0.1))
