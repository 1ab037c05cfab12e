"""What could shift, scale or drop a flight's columns without a word."""

import numpy as np
import pytest

from symtrack_ros import tables
from symtrack_ros.errors import SymtrackError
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
        (IN_MM.replace("\n", "\ns,-,ft,ft,ft,m,m,m\n", 1), None, "lacks the columns x, y, z"),
        (TEXT.replace("hover", "90"), "ref_yaw: -mode", "looks like degrees"),
        (TEXT, "x: x, x_mm: y", "gives x twice"),
        (TEXT.replace("0.1,", "n/a,").replace("0.3,", "soon,"), None, "line 5: 'soon'"),
        (TEXT + "".join(ROWS) * 3000 + "1," * 300_000, None, "limit of 256 KiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_table_that_is_ambiguous_gets_its_cause(tmp_path, text, mapping, cause):
    with pytest.raises(SymtrackError, match=cause):
        read(tmp_path, text, mapping and f"columns: {{{mapping}}}")


@pytest.mark.parametrize("end", ["\n", "\r", "\r\r\n"])
def test_empty_lines_do_not_count_towards_the_limit(tmp_path, end):
    (path := tmp_path / "a.csv").write_bytes(
        (HEADER + ROWS[0] * 20_000).replace("\n", end).encode()
    )
    parts, _ = tables.read_body(head := tables.read_head(path), [0], 20_000)
    assert len(parts[0]) == 8 * 20_000
    for most in 19_999, 10_000:
        with pytest.raises(SymtrackError, match="over the limit"):
            tables.read_body(head, [0], most)
