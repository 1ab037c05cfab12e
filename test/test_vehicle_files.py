import importlib

import numpy as np
import pytest
from support import changed, ring, save

from symtrack_ros.assets import locate
from symtrack_ros.files import replacing
from symtrack_ros.vehicles.description import load_vehicle

TEXT = locate("vehicle", "crazyflie").read_text(encoding="utf-8")
ALIASES = ", ".join(f"&n{i + 1} [*n{i}, *n{i}]" for i in range(20))


@pytest.mark.parametrize("name", ["crazyflie", "hummingbird"])
def test_shipped_vehicles_are_rotorpys(name):
    theirs = importlib.import_module(f"rotorpy.vehicles.{name}_params").quad_params
    ours, speed = load_vehicle(name), np.sqrt(theirs["mass"] * 9.81 / 4 / theirs["k_eta"])
    pairs = [
        (ours.mass, theirs["mass"]),
        (np.diag(ours.inertia), [theirs[key] for key in ("Ixx", "Iyy", "Izz")]),
        ([rotor.position for rotor in ours.rotors], list(theirs["rotor_pos"].values())),
        (ours.allocation()[3], theirs["rotor_directions"] * theirs["k_m"] / theirs["k_eta"]),
        (ours.max_thrust, theirs["k_eta"] * theirs["rotor_speed_max"] ** 2),
        (ours.motor_time_constant, theirs["tau_m"]),
        (ours.drag, 4 * speed * np.array([theirs["k_d"], theirs["k_d"], theirs["k_z"]])),
    ]
    for pair in pairs:
        np.testing.assert_allclose(*pair, rtol=1e-3)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("mass: 0.03", "mass: 3e-2").encode(),
        TEXT.replace("spin: cw", "spin: CW").replace("mass: 0.03", "mass: '0.03'").encode(),
        TEXT.replace(
            "[1.43e-5, 1.43e-5, 2.89e-5]", "[[1.43e-5,0,0], [0,1.43e-5,0], [0,0,2.89e-5]]"
        ).encode(),
        b"---\n" + TEXT.encode().rstrip(),
        TEXT.upper().replace("CRAZYFLIE", "crazyflie").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "exponent", "capitals", "matrix", "marker", "keys"],
)
def test_files_as_people_save_them(tmp_path, data):
    path = tmp_path / "mon drône.YML"
    path.write_bytes(data)
    assert load_vehicle(path) == load_vehicle("crazyflie")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("mass:", "masss:", "unknown key 'masss': did you mean 'mass'"),
        ("mass: 0.03", "mass: -0.03", "mass: Input should be greater than 0"),
        ("mass: 0.03", "mass: .nan", "mass"),
        ("mass: 0.03", "mass: true", "mass"),
        ("mass: 0.03", "mass: 0,03", "0,03"),
        ("mass: 0.03", "mass: 30", "cannot hover"),
        ("mass: 0.03", "mass: 0.03\nmass: 0.04", "duplicate key"),
        ("mass: 0.03", "", "mass: Field required"),
        ("delay: 0.02", "delay: 20", "delay"),
        ("spin: ccw", "spin: cw", "neighbours spin opposite ways"),
        ("[-0.0304,", "[0.01,", "cannot hover"),
        ("2.89e-5", "-2.89e-5", "principal moment"),
        ("  - {position: [0.0304, 0.0304, 0], spin: cw}\n", "", "four or more"),
        ("  - {position", "\t- {position", "line 7"),
        ("  - {position", "\t- {position", "in place of its tabs"),
        ("mass: 0.03", "mass:\xa00.03", "in place of its no-break spaces"),
        ("mass: 0.03", "mass: 0.03\nMass: 0.04", "it repeats 'mass'"),
        ("spin: cw}", "spin: 1,5}", "decimal point"),
        ("mass: 0.03", "mass: 0x" + "f" * 4000, "over 2000 characters"),
        ("mass: 0.03", "mass: " + "[" * 5000, "limit of 50 levels"),
        ("kind: multirotor", "kind: &a [*a]", "limit of 20,000 values"),
        ("kind: multirotor", f"kind: [&n0 a, {ALIASES}]", "limit of 20,000 values"),
        ("kind:", "format_version: 2\nkind:", "format_version"),
        (TEXT, "", "key: value"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_files_get_one_message(tmp_path, refused, old, new, cause):
    path = tmp_path / "vehicle.yaml"
    path.write_text(TEXT.replace(old, new), encoding="utf-8")
    assert cause in refused("train", path, "--out", tmp_path / "policy.onnx")
    assert list(tmp_path.iterdir()) == [path]


def test_unknown_names_and_huge_files(tmp_path, refused):
    assert "crazyflie, hummingbird" in refused("train", "crazyfly", "--out", tmp_path / "p.onnx")
    (tmp_path / "big.yaml").write_text("#" * (2 << 20))
    assert "limit of 1 MiB" in refused("train", tmp_path / "big.yaml", "--out", tmp_path / "p.onnx")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("old")

    def write():
        with replacing(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ({"max_thrust": 580}, "max_thrust is in N"),
        ({"inertia": [200, 200, 360]}, "inertia is in kg m²"),
        ({"torque_per_thrust": 20}, "torque_per_thrust is far longer"),
    ],
)
def test_a_slip_of_units_opens_but_is_neither_planned_nor_trained(tmp_path, refused, slip, cause):
    path = save(tmp_path / "v.yaml", changed(ring(6), **slip))
    assert load_vehicle(path).mass == 1.5
    assert cause in refused("plan", "hover", "--vehicle", path)
    assert cause in refused("train", path, "--out", tmp_path / "p.onnx")


def test_degrees_in_a_mission(tmp_path, refused):
    path = save(tmp_path / "m.yaml", {"waypoints": [[0, 0, 1], {"position": [1, 0, 1], "yaw": 90}]})
    assert "would be 1.571" in refused("plan", path, "--vehicle", "crazyflie")
