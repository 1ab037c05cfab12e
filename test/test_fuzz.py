"""Damaged files must give a right result or a message, and no other exception.

FUZZ_SCALE=100 runs a hundred times as many cases, and FUZZ_SEED other ones.
"""

import contextlib
import functools
import json
import os
import re
import sqlite3
from pathlib import Path

import logbook
import numpy as np
import onnx
import pytest
import zstandard
from rosbags.rosbag2 import StoragePlugin

from symtrack_ros.assets import locate
from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning import checkpoint
from symtrack_ros.logs import report, topics
from symtrack_ros.logs.evaluation import evaluate
from symtrack_ros.logs.reading import read_log
from symtrack_ros.planning.curves import Curve
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.path_files import POLYNOMIAL_COLUMNS, read_path
from symtrack_ros.symmetry.group_file import read_group
from symtrack_ros.vehicles.description import load_vehicle

RELEASED = Path(__file__).parent / "released"
SCALE, SEED = float(os.environ.get("FUZZ_SCALE", 1)), int(os.environ.get("FUZZ_SEED", 0))
TOKENS = [
    *b"nan .nan -.inf 1e999 1e308 -1e308 1e-320 0 -1 true null ~ [] {} '' \" # #REF! , ; :".split(),
    *b"&a *a <<: !!set !!binary !!int ? | --- 2027-13-45 0x1F 1,5 \xff \0 \t \r \n".split(b" "),
    *(b"9" * 400, b"0x" + b"f" * 4000, b"[" * 2000, b'"\\ud800"', b'"\\0"', b"&a [*a]"),
]
VALUES = [None, True, 0, -1, 2, 0.5, 1e308, 10**400, np.nan, "", "x", "\ud800", [], {}, [[]], [1]]
TIMES = logbook.TIMES[:30]


def pick(rng, options):
    return options[rng.integers(len(options))]


def damaged_bytes(rng, content):
    """A cut, flipped bits, an extreme length, or a stretch that is lost, zeroed or repeated."""
    content, kind = bytearray(content), rng.integers(7)
    # The structure is mostly near the start.
    at = int(len(content) * rng.random() ** rng.integers(1, 4))
    span = slice(at, at + int(2 ** rng.uniform(0, 10)))
    if kind == 0:
        content[at:] = bytes(pick(rng, [0, 0, 5000]))
    elif kind in (1, 2):
        for place in at, *rng.integers(len(content), size=pick(rng, [0, 2, 20])):
            content[place] ^= 1 << int(rng.integers(8))
    elif kind == 3:
        size = pick(rng, [1, 2, 4, 8])
        number = pick(rng, [0, 1, 256**size - 1, 256**size // 2, 256**size // 16])
        content[at : at + size] = number.to_bytes(size, "little")
    else:
        content[span] = [b"", bytes(len(content[span])), content[span] * 2][kind - 4]
    return bytes(content)


def damaged_text(rng, content):
    if rng.random() < 0.2:
        return damaged_bytes(rng, content)
    parts = re.split(rb"([\s,;:\[\]{}]+)", content)
    for _ in range(rng.integers(1, 3)):
        parts[rng.integers(len(parts))] = pick(rng, TOKENS if rng.random() < 0.8 else parts)
    return b"".join(parts)


def damaged_tree(rng, node):
    """One value is replaced, dropped or repeated."""
    if not (isinstance(node, dict | list) and node) or rng.random() < 0.08:
        return pick(rng, VALUES)
    node = node.copy()
    key, chance = (
        pick(rng, list(node) if isinstance(node, dict) else range(len(node))),
        rng.random(),
    )
    if chance < 0.08:
        del node[key]
    elif chance < 0.16 and isinstance(node, list):
        node[rng.integers(len(node))] = node[key]
    else:
        node[key] = damaged_tree(rng, node[key])
    return node


def damaged_json(rng, content):
    if rng.random() < 0.2:
        return damaged_text(rng, content)
    return json.dumps(damaged_tree(rng, json.loads(content))).encode()


def fuzz(path, content, damage, read, count):
    """`read` asserts what it can of a result."""
    path.write_bytes(content)
    read(path)
    messages = []
    for case in range(round(count * SCALE)):
        path.write_bytes(damage(np.random.default_rng([SEED, case]), content))
        try:
            read(path)
        except (SymtrackError, OSError) as error:
            messages.append(str(error))
    assert messages
    assert [text for text in messages if len(text) > 3000] == []


def require_finite(model):
    json.dumps(model.model_dump(), allow_nan=False)


@pytest.mark.parametrize("name", ["crazyflie", "astrobee"])
def test_vehicles(tmp_path, name):
    def read(path):
        require_finite(load_vehicle(path))

    text = re.sub(rb"#.*", b"", locate("vehicle", name).read_bytes())
    fuzz(tmp_path / "v.yaml", text, damaged_text, read, 40)
    fuzz(tmp_path / "v.yaml", load_vehicle(name).model_dump_json().encode(), damaged_json, read, 40)


def test_missions(tmp_path):
    def read(path):
        require_finite(mission := load_mission(path))
        for step in mission.each_step():
            assert not step.file or read_path(Path(step.file.path))

    (tmp_path / "w.csv").write_text("0,0,1\n")
    text = b"""geofence: {min: [-2, -2, 0], max: [2, 2, 2]}
steps:
  - takeoff: 1
  - &lap {circle: {radius: 1, facing: forward}}
  - waypoints: [[0, 0, 1], {position: [1, 0, 1], time: 2, attitude: [0, 0, 0, 1]}]
  - {<<: *lap, max_speed: 0.5}
  - file: w.csv
  - land
"""
    fuzz(tmp_path / "m.yaml", text, damaged_text, read, 70)
    dump = load_mission("sortie").model_dump_json(exclude_none=True).encode()
    fuzz(tmp_path / "m.yaml", dump, damaged_json, read, 40)


@pytest.mark.parametrize(
    "text",
    [
        "Gates\nt,x (cm),y,z,yaw,vx,name\n0,0,0,1,0,,home\n# left\n2,150,-2,1.25,1,0.5,gate\n",
        "0;0;1\n1,5;-2;1,25\n",
        ",".join(POLYNOMIAL_COLUMNS) + ("\n1.5,2" + ",0" * 31) * 2,
    ],
    ids=["waypoints", "bare", "polynomials"],
)
def test_paths(tmp_path, text):
    def read(path):
        found = read_path(path)
        numbers = found.pieces if isinstance(found, Curve) else [w.position for w in found]
        assert len(numbers)
        assert np.isfinite(numbers).all()

    fuzz(tmp_path / "p.csv", text.encode(), damaged_text, read, 200)


def read_flight(path, **options):
    log = read_log(path, **options)
    for times, values in log.state, log.reference, log.commands:
        assert (np.diff(times) > 0).all()
        assert values.shape[1] == len(times)
    assert log.ranges is None or log.ranges.shape == (2, len(log.channels))
    return log


def test_tables_of_flights_and_their_mappings(tmp_path):
    rows = (f"{t:.3f},{t:.2f},0,1,0.1,0.2,0.3,{t:.1f},0,1,0.5,ok\n" for t in TIMES[:8])
    text = ("t,x,y,z,roll,pitch,yaw,ref_x,ref_y,ref_z,u1,mode\n" + "".join(rows)).encode()
    fuzz(tmp_path / "a.csv", text, damaged_text, read_flight, 60)

    def read(path):
        read_flight(tmp_path / "a.csv", columns=str(path))

    (tmp_path / "a.csv").write_bytes(text)
    mapping = b"columns:\n  t_s: t\n  z: -z\n  yaw_deg: yaw\nframe: ned\nfull_signal: 2\n"
    fuzz(tmp_path / "m.yaml", mapping, damaged_text, read, 60)


def test_groups(tmp_path):
    vehicle, whole = (
        load_vehicle("crazyflie"),
        json.loads((RELEASED / "symmetry-v1.json").read_text()),
    )
    elements = [{key: each[key] for key in ("state", "action")} for each in whole["elements"]]
    known = {
        each.rotors: each.matrix for each in read_group(RELEASED / "symmetry-v1.json", vehicle)
    }

    def read(path):
        group = read_group(path, vehicle)
        assert len({each.rotors for each in group}) == len(group) > 0
        for matrix, rotors in group:
            np.testing.assert_allclose(matrix, known.get(rotors, np.nan), atol=0.05)

    data = {"format_version": 1, "vehicle": whole["vehicle"], "elements": elements}
    fuzz(tmp_path / "s.json", json.dumps(data).encode(), damaged_json, read, 60)
    data["elements"] = [{"body": matrix.tolist(), "rotors": key} for key, matrix in known.items()]
    fuzz(tmp_path / "s.json", json.dumps(data).encode(), damaged_json, read, 60)


@pytest.mark.parametrize("name", ["policy-v1.onnx", "policy-v2-particle.onnx"])
def test_policies(tmp_path, name):
    whole = load_policy(RELEASED / name).info

    def read(path):
        assert len(load_policy(path).network([0.0] * len(whole.features))) > 2

    def in_metadata(rng, content):
        model = onnx.load_from_string(content)
        del model.metadata_props[1:]  # the checksum, which the first release did not write
        text = damaged_json(rng, model.metadata_props[0].value.encode())
        model.metadata_props[0].value = text.decode(errors="replace")
        return model.SerializeToString()

    for damage in damaged_bytes, in_metadata:
        fuzz(tmp_path / "p.onnx", (RELEASED / name).read_bytes(), damage, read, 40)


def test_checkpoints(tmp_path):
    tree, path = [np.arange(3000.0).reshape(30, 100), np.ones(3, "f")], tmp_path / "c.npz"

    def read(path):
        np.testing.assert_equal(checkpoint.restore(path, {"seed": 1}, tree), tree)

    checkpoint.save(path, {"seed": 1}, tree)
    fuzz(path, path.read_bytes(), damaged_bytes, read, 200)


@functools.cache
def messages():
    policy = {"path": "p.onnx", "sha256": "0", "channels": ["rotor_1"], "ranges": [[0], [2]]}
    piece = logbook.reference(1)
    short = logbook.make(
        "trajectory_msgs/MultiDOFJointTrajectory", piece.header, ["body"], piece.points[:80:8]
    )
    streams = {
        "/odometry": list(map(logbook.odometry, TIMES)),
        "/reference": [short],
        "/command": list(map(logbook.command, TIMES)),
        "/supervisor/status": [logbook.status(0, "hold"), logbook.status(1.1, "track")],
    }
    told = {"node": "controller", "parameters": {"law": "network"}, "policy": policy}
    return [setup_row(json.dumps(told)), *logbook.in_order(streams)], json.dumps(told).encode()


def setup_row(text):
    data = logbook.STORE.serialize_cdr(logbook.make("std_msgs/String", text), topics.TEXT)
    return "/setup", topics.TEXT, 0, bytes(data)


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_an_mcap_with_checksums_gives_only_true_samples_and_admits_a_loss(tmp_path, compression):
    path = logbook.write_mcap(tmp_path / "a.mcap", messages()[0], compression, chunk_size=4000)
    whole = read_log(path).state

    def read(path):
        log = read_flight(path)
        assert log.cut_short or np.array_equal(log.state.values, whole.values)
        true = np.isclose(log.state.values[:3], whole.at(log.state.times)[:3]).all(axis=0)
        assert true.all() or "cut short" in str(log.notes)  # a cut chunk cannot be checked

    fuzz(path, path.read_bytes(), damaged_bytes, read, 50)


@pytest.mark.parametrize("name", ["a.mcap", "a.mcap.zstd", "a.db3", "a.db3.zstd"])
def test_bags_without_checksums(tmp_path, name):
    plugin = StoragePlugin.MCAP if "mcap" in name else StoragePlugin.SQLITE3
    content = next(logbook.write_bag(tmp_path / "bag", messages()[0], plugin).glob("bag.*"))
    pack = zstandard.compress if name.endswith("zstd") else bytes
    fuzz(tmp_path / name, pack(content.read_bytes()), damaged_bytes, read_flight, 50)


def test_a_databases_cells_and_a_bags_metadata(tmp_path):
    bag = logbook.write_bag(tmp_path / "bag", messages()[0], StoragePlugin.SQLITE3)

    def in_a_cell(rng, content):
        with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            (bag / "bag.db3").write_bytes(content)
            db.execute("ATTACH ? AS bag", [str(bag / "bag.db3")])
            db.execute("PRAGMA bag.synchronous = OFF")
            table, column = pick(rng, cells).split(".")
            value = pick(rng, [b"\xff", "", "x", -1, 1e308, 2**63 - 1])
            db.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", [value, pick(rng, [1, 3])])
        return (bag / "bag.db3").read_bytes()

    cells = "topics.name topics.type topics.serialization_format messages.timestamp messages.data"
    cells, whole = cells.split(), (bag / "bag.db3").read_bytes()
    fuzz(tmp_path / "a.db3", whole, in_a_cell, read_flight, 40)
    (bag / "bag.db3").write_bytes(whole)
    listing = b"rosbag2_bagfile_information:\n  relative_file_paths: [bag.db3]\n  version: 8\n"
    for case in range(round(20 * SCALE)):
        text = damaged_text(np.random.default_rng([SEED, case]), listing)
        (bag / "metadata.yaml").write_bytes(text)
        assert len(read_log(bag).state.times) == len(TIMES)


def test_damaged_messages_cost_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "get_plotlyjs", str)  # megabytes for each report
    for case in range(round(25 * SCALE)):
        rng, (rows, told) = np.random.default_rng([SEED, case]), messages()
        rows = [setup_row(damaged_json(rng, told).decode(errors="replace")), *rows[1:]]
        for topic in "/odometry", "/command", "/supervisor/status", "/reference", "/setup":
            first = next(row for row in rows if row[0] == topic)
            copy = (*first[:3], damaged_bytes(rng, first[3]))
            rows.insert(pick(rng, [0, len(rows)]), copy)
        path = logbook.write_mcap(tmp_path / "a.mcap", rows)
        assert len(read_flight(path).state.times) >= len(TIMES)
        with contextlib.suppress(SymtrackError):
            assert evaluate(path, tmp_path)["samples"]


def write_ulog(path, parameters):
    ones = np.ones(len(TIMES))
    motion = dict.fromkeys(["x", "y", "z", "vx", "vy", "vz", "xy_valid"], TIMES)
    fields = {
        "vehicle_local_position": motion,
        "vehicle_local_position_setpoint": motion,
        "vehicle_attitude": {"q": np.outer(ones, [1, 0, 0, 0])},
        "vehicle_land_detected": {"landed": 0 * ones},
        "actuator_motors": {"control": np.outer(ones, [0.5, 0.6])},
    }
    streams = {name: (TIMES, each) for name, each in fields.items()}
    return logbook.write_ulog(path, streams, parameters).read_bytes()


def test_ulogs(tmp_path):
    content = write_ulog(tmp_path / "a.ulg", {"CA_ROTOR0_PX": 0.2, "CA_ROTOR_COUNT": 2})
    fuzz(tmp_path / "a.ulg", content, damaged_bytes, read_flight, 150)


def test_ulogs_that_pyulog_would_never_finish_or_would_leave_in_silence(tmp_path):
    content = write_ulog(path := tmp_path / "a.ulg", {})
    # A record of no known type, which is longer than what is left.
    path.write_bytes(content[:16] + b"\x08\x00?" + b"?" * 8 + b"\x0c\x00\x00")
    with pytest.raises(SymtrackError, match="no vehicle_local_position"):
        read_log(path)
    middle = content.index(b"\x26\x00D", len(content) // 2)
    path.write_bytes(content[:middle] + b"\x01\x00D\x00" + content[middle:])
    assert "damaged stretches" in read_log(path).notes[0]


def test_a_checkpoint_whose_array_ends_before_its_checksum(tmp_path):
    tree, path = [np.arange(3000.0).reshape(30, 100)], tmp_path / "c.npz"
    checkpoint.save(path, {}, tree)
    path.write_bytes(path.read_bytes().replace(b"(30, 100)", b"(10, 100)"))
    with pytest.raises(SymtrackError, match="is damaged"):
        checkpoint.restore(path, {}, tree)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.update(format_version=2), "upgrade symtrack"),
        (lambda data: data["elements"].extend(data["elements"] * 40), "limit of 128 elements"),
        (lambda data: data["elements"][1].update(action=np.eye(4).tolist()), "on the rotors"),
        (lambda data: data["elements"][1].update(action=[[1, 1, 1, 1]]), "not what"),
    ],
)
def test_an_edited_group_gets_its_cause(tmp_path, change, cause):
    change(data := json.loads((RELEASED / "symmetry-v1.json").read_text()))
    (tmp_path / "s.json").write_text(json.dumps(data))
    with pytest.raises(SymtrackError, match=cause):
        read_group(tmp_path / "s.json", load_vehicle("crazyflie"))
