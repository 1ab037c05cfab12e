"""Waypoint and polynomial tables."""

import numpy as np
import pytest
from support import planned, save

from symtrack_ros.cli.main import main
from symtrack_ros.errors import SymtrackError
from symtrack_ros.planning.mission import MAX_WAYPOINTS, load_mission
from symtrack_ros.planning.path_files import POLYNOMIAL_COLUMNS, read_path, write_polynomials
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.vehicles.description import load_vehicle

CRAZYFLIE = load_vehicle("crazyflie")


def read(tmp_path, text):
    path = tmp_path / "trajet é.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_path(path)


@pytest.mark.parametrize(
    "text",
    [
        "0,0,1\n1.5,-2,1.25",
        "\ufeffX,Y,Z\r\n0,0,1\r\n\r\n1.5,-2,1.25\r\n,,\r\n",
        "Flight of 3 May;;\n;;\nx [m];y [m];z [m]\n0;0;1\n1,5;-2;1,25\n",
        "0;0;1\r1,5;\u22122;1,25\r",
        '"0","0","1"\n"1,5","-2","1,25"\n',
        "# x y z\n0  0  1\n# the gate\n 1.5 -2 125e-2\n",
        "0, 0, 1,\n1.5, -2, 1.25,\n",
        "name\tz\tpos_x\ty_cm\tnotes\nhome\t1\t0\t0\ngate, left\t1.25\t1.5\t-200\tmind it\n",
        "x,y,z\n[m],[cm],[m]\n0,0,1\n1.5,-200,1.25\n",
        "# x_cm,y_cm,z_cm\n0 0 100\n150 -200 125\n",
        "# z y x\n#1,1,1\n1,0,0\n1.25,-2,1.5\n",
        "My nice flight\n0,0,1\n1.5,-2,1.25",
        ",x,y,z\n0,0,0,1\n1,1.5,-2,1.25\n",
        "x,y,z,ax (m/s^2)\n0,0,1,0\n1.5,-2,1.25,0\n",
        "x,y,z\nmillimetres,MM,mm\n0,0,1000\n1500,-2000,1250\n",
        'name,x,y,z\n"#1",0,0,1\n# then, fast\n"#2",1.5,-2,1.25\n',
        "x,y,z,note\n0,0,1\n1.5,-2,1.25,gate\n",
        "0,0,1 # home\n1.5,-2,1.25 # gate, left\n",
        "With 45 mm props\norigin,0,0,0\nx,y,z\n0,0,1\n1.5,-2,1.25\n",
        "x [cm] y [m] z\n0 0 1\n150 -2 1.25\n",
        '"x\n(cm)",y,z,note\r\n0,0,1,"two\nlines"\r\n150,-2,1.25,\r\n',
        'x,y,z,note\n0,0,1,"\n1.5,-2,1.25,"\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert [w.position for w in read(tmp_path, text)] == [(0, 0, 1), (1.5, -2, 1.25)]


def test_other_units_and_metres_that_look_like_degrees(tmp_path):
    (waypoint,) = read(tmp_path, "x (ft),y_inch,z,vx [cm/s]\n10,100,1,50\n")
    assert (*waypoint.position, waypoint.velocity[0]) == pytest.approx((3.048, 2.54, 1, 0.5))
    assert len(read(tmp_path, "x_m,y_m,z_m\n47.3977,8.5455,1\n47.398,8.5455,1\n")) == 2
    assert len(read(tmp_path, "47,8,1\n48,8,1\n")) == len(read(tmp_path, "1,1,1\n1.001,1,1\n")) == 2


def test_further_columns_and_empty_cells(tmp_path):
    text = (
        "t,x,y,z,Yaw (deg),vx,hold\n1700000000,0,0,1,90,,\n,1,0,1,,0.5,\n1700000008,2,0,1,-180,,2\n"
    )
    first, second, third = read(tmp_path, text)
    assert (first.time, second.time, third.time, third.hold) == (0, None, 8, 2)
    assert (first.yaw, second.yaw, second.velocity) == (np.pi / 2, None, (0.5, None, None))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row of three"),
        ("0,0\n1,1\n", "no row of three"),
        ("0,0,1,0\n1,0,1,2\n", "4 columns, and no header"),
        ("lat,lon,alt\n48.1,11.5,500\n", "no header with x, y and z"),
        ("0,0,1\n1,O,1\n", "line 2: 'O' is not a number"),
        ("0,O,1\n1,0,1\n", "line 1: '0,O,1' is no row of numbers"),
        ("0,1\n1,0,1\n", "line 1: expected three"),
        ("0 m 0 m 1 m\n1 0 1\n", "no header"),
        ("x,y,z\nO,O,1\n1,0,1\n", "line 2: 'O' is not a number"),
        ("x;y;z\n0 cm;0 cm;9 cm\n1;0;1\n", "line 2: '0 cm' .* belongs in the column's heading"),
        ("name,x,y,z\nstart,,,\na,1,0,1\n", "line 2: x, y or z is missing"),
        ("0,0,1\nx,y,z\n1,0,1\n", "line 1: this row is above the header"),
        ("id,x,y,z\n1,0,0,1\n#2,1,0,1\n", "line 3: .* may be a comment, or a row"),
        ("name,x,y,z\na,0,0,1\n#2 gate,1,O,1\n", "line 3: .* may be a comment, or a row"),
        ("t,x,y,z,yaw\n0,0,0,1,0\n1,0,1,0\n", "line 3: it has 4 cells"),
        ("x,,y,z\n0,7,0,1\n", "line 2: column 2 has no heading"),
        ("x,y,z\n", "no row below it"),
        ("Lengths in cm\nx,y,z\n0,0,90\n", "line 1: it mentions cm"),
        ("x,y,z\n# feet\n0,0,3\n", "line 2: it mentions feet"),
        ("x,y,z,yaw\n0,0,1,0\n1,0,1,10\n", "looks like degrees"),
        ("-33.8568,151.2153,5\n-33.8571,151.2160,5\n", "latitudes and longitudes"),
        ("X,Y,Z\n-0.1276,51.5072,5\n-0.1270,51.5080,5\n", "latitudes and longitudes"),
        (
            ",".join(["duration (ms)", *POLYNOMIAL_COLUMNS[1:]]) + "\n1" + ",0" * 32,
            "headed duration",
        ),
        ("x,y,z\n0,0,1\n1,,1\n", "line 3: x, y or z is missing"),
        ("x,y,z\n0,0,1\n1,5,0,1\n", "line 3: it has 4 cells, and the header in line 1 has 3"),
        ("x,y,z\n0,0,1\n#REF!,0,1\n", "line 3: '#REF!' is not a number"),
        ("North offset (cm),East offset (cm),Down offset (cm)\n0,0,1\n", "no header with x"),
        ("name,x,y,z\na,0,0,1\nb,1,0,1\nTotal,1,0,2\n", "line 4: 'Total' looks like a summary"),
        ("x,y,z,speed\n0,0,1,2\n", "'speed' is unknown"),
        ("x (yd),y (yd),z (yd)\n0,0,1\n", "or its unit is"),
        ("x,y,z\nyd,yd,yd\n0,0,1\n", r"'x \(yd\)' is unknown, or its unit is"),
        ('x,y,z,note\n0,0,1,"a\nb"\n1,O,1\n', "line 4: 'O'"),
        ("0,0,1\n" + "1" * 100_000 + "x,0,1\n", "line 2: '111"),
        ("0,0,1\n" + "1," * 200_000, "limit of 256 KiB"),
        ("1," * 101, "limit of 100 columns"),
        ("x,y,z,yaw\n0,0,1,90\n", "looks like degrees"),
        ("0;0;1\n1,500;0;1\n", "line 2: the comma in 1,500"),
        ("t,x,y,z\n1,0,0,1\n1,1,0,1\n", "must increase"),
        ("x,y,z\n0,0,1\n".encode("utf-16"), "save it as CSV UTF-8"),
        ("0,0,1\n" * (MAX_WAYPOINTS + 1), "over the limit"),
        ("1" + ",0" * 32 + "\n1" + ",0" * 31, "line 2: it has 32 cells"),
        ("1" + ",0" * 32 + "\n1," + ",0" * 31, "line 2: a polynomial piece"),
        ("1" + ",0" * 32 + "\n1,0.5" + ",0" * 31, "line 2: the x jumps by 0.5"),
        ("-1" + ",0" * 32, "a duration of -1"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_tables_get_a_message(tmp_path, text, cause):
    with pytest.raises(SymtrackError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("mission", ["tour", "figure_eight", "circle"])
def test_polynomials_are_crazyswarms_and_read_back(tmp_path, mission):
    path, plan = tmp_path / "p.csv", plan_mission(load_mission(mission), CRAZYFLIE)
    assert main(["plan", mission, "--vehicle", "crazyflie", "--polynomials", str(path)]) == 0
    rows = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(33))
    assert len(rows) <= 31
    middles = np.cumsum(rows[:, 0]) - rows[:, 0] / 2
    values = [
        [np.polyval(axis[::-1], row[0] / 2) for axis in row[1:].reshape(4, 8)] for row in rows
    ]
    np.testing.assert_allclose(values, plan.curve.polynomial(middles), atol=1e-4)
    again, times = plan_mission(load_mission(path), CRAZYFLIE), np.linspace(0, plan.duration, 999)
    np.testing.assert_allclose(again.sample(times)[:, :3], plan.sample(times)[:, :3], atol=1e-4)


def test_merged_polynomials_stay_within_the_limits_across_steps(tmp_path):
    turn = {"waypoints": [{"position": [1, 0, 1], "yaw": 1.57}, [0, 0, 1]]}
    plan = planned(steps=[{"circle": {"facing": "forward", "period": 8}}] * 2 + [turn])
    assert write_polynomials(tmp_path / "p.csv", plan.curve) <= 31 < len(plan.curve.durations)
    again = plan_mission(load_mission(tmp_path / "p.csv"), CRAZYFLIE)
    times = np.linspace(0, plan.duration, 9999)
    np.testing.assert_allclose(again.sample(times), plan.sample(times), atol=0.02)


def test_a_step_moves_and_slows_a_file_beside_the_mission(tmp_path):
    curve = planned(waypoints=[[0, 0, 0], [1, 1, 0]]).curve
    write_polynomials(tmp_path / "hop.csv", curve)

    def plan(**keys):
        steps = ["takeoff", {"file": {"path": "hop.csv", "relative": True, **keys}}]
        return plan_mission(load_mission(save(tmp_path / "m.yaml", {"steps": steps})), CRAZYFLIE)

    np.testing.assert_allclose(plan().outline()[-1, :3], [1, 1, 1], atol=1e-9)
    with pytest.raises(SymtrackError, match=r"step 2: too fast .* segment \d") as no:
        plan(timescale=0.3)
    factor = float(str(no.value).split()[-1])
    assert plan().duration - plan(timescale=factor).duration == pytest.approx(
        (1 - factor) * curve.duration
    )


def test_a_missions_keys_may_be_in_any_case_and_its_steps_may_be_aliases(tmp_path):
    path = tmp_path / "vol d'été.YAML"
    path.write_text("Steps:\n- TakeOff\n- &lap {Circle: {Radius: 5E-1}}\n- *lap\n- LAND\n")
    lap = {"circle": {"radius": 0.5}}
    plain = save(tmp_path / "m.yaml", {"steps": ["takeoff", lap, lap, "land"]})
    assert load_mission(path) == load_mission(plain)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.txt", "0\t0\t1\n", "save it as .csv or .tsv"),
        ("m.yaml", 'file: "a\\0.csv"', "no file can have this name"),
        ("m.yaml", "file: /dev/zero", "limit of 16 MiB"),
        ("m.yaml", "waypoints: [&a [0" + ",0" * 999 + "]" + ",*a" * 999 + "]", "800,000 values"),
    ],
    ids=lambda text: text[:12],
)
def test_missions_that_cannot_be_read(tmp_path, refused, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refused("plan", tmp_path / name, "--vehicle", "crazyflie")


def test_a_plan_never_replaces_its_own_table(tmp_path, refused):
    path = tmp_path / "w.csv"
    path.write_text("0,0,1\n1,0,1\n")
    assert "would replace" in refused("plan", path, "--vehicle", "crazyflie", "--out", path)
    assert path.read_text() == "0,0,1\n1,0,1\n"
