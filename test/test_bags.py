"""Bags as rosbag2 stores them, and as a loss of power leaves them."""

import contextlib
import shutil
import sqlite3
from collections import Counter

import logbook
import numpy as np
import pytest
import zstandard
from logbook import TIMES, circle, flight, in_order, write_bag, write_mcap
from mcap.writer import IndexType
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin

from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import storage
from symtrack_ros.logs.evaluation import evaluate, evaluate_all
from symtrack_ros.logs.reading import read_log
from symtrack_ros.logs.topics import Choice
from symtrack_ros.logs.writer import BagWriter

STREAMS = flight(offset=(0, 0, 0.03))
ROWS = in_order(STREAMS)


def require_the_flight(log, count=None):
    """Its first `count` samples, or all."""
    times, values = log.state
    np.testing.assert_allclose(times - logbook.EPOCH, TIMES[:count], atol=1e-6)
    expected = [[*circle(t)[0] + [0, 0, 0.03], *circle(t)[2]] for t in TIMES[:count]]
    np.testing.assert_allclose(values[[0, 1, 2, 7, 8, 9]].T, expected, atol=1e-9)
    assert log.cut_short == (count is not None)


@pytest.mark.parametrize("plugin", StoragePlugin)
@pytest.mark.parametrize("mode", ["NONE", "FILE", "MESSAGE", "STORAGE"])
def test_each_storage_with_and_without_metadata(tmp_path, plugin, mode):
    if (plugin, mode) == (StoragePlugin.SQLITE3, "STORAGE"):
        mode = "NONE"  # which is all that SQLite has
    compression = CompressionMode[mode], CompressionFormat.ZSTD
    bag = write_bag(tmp_path / "bag", ROWS, plugin, compression).rename(tmp_path / "vol n°1? 100%")
    require_the_flight(read_log(bag))
    (bag / "metadata.yaml").unlink()
    require_the_flight(read_log(bag))
    require_the_flight(read_log(next(bag.iterdir())))


def test_a_split_bag_in_more_than_ten_parts(tmp_path):
    for index, part in enumerate(np.array_split(np.arange(len(ROWS)), 12)):
        write_mcap(tmp_path / f"run_1_{index}.mcap", [ROWS[i] for i in part], "LZ4")
    require_the_flight(read_log(tmp_path))
    listing = "rosbag2_bagfile_information: {relative_file_paths: [run_1_0.mcap, run_1_12.mcap]}"
    (tmp_path / "metadata.yaml").write_text(listing)
    assert read_log(tmp_path).notes == ["run_1_12.mcap, a part of the bag, is missing"]
    shutil.copy(tmp_path / "run_1_0.mcap", tmp_path / "run_2_0.mcap")
    with pytest.raises(SymtrackError, match="several bags"):
        read_log(tmp_path)


@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["truncated", "zeros"])
@pytest.mark.parametrize("options", [{}, {"chunk_size": 20_000}, {"use_chunking": False}], ids=str)
def test_a_cut_mcap_gives_every_whole_message(tmp_path, rng, options, tail):
    content = write_mcap(tmp_path / "whole.mcap", ROWS, **options).read_bytes()
    ends = [content.index(data) + len(data) for topic, *_, data in ROWS if topic == "/odometry"]
    for size in rng.integers(ends[20], ends[-1], 8):
        (tmp_path / "cut.mcap").write_bytes(content[:size] + tail)
        log = read_log(tmp_path / "cut.mcap")
        require_the_flight(log, int(np.searchsorted(ends, size, "right")))
        assert "cut short" in log.notes[0]


@pytest.mark.parametrize("compression", ["LZ4", "ZSTD"])
def test_a_cut_inside_a_compressed_chunk_keeps_its_first_blocks(tmp_path, compression):
    path = write_mcap(tmp_path / "a.mcap", ROWS, compression, index_types=IndexType.NONE)
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    log = read_log(path)
    assert len(log.state.times) > 0.4 * len(TIMES)
    require_the_flight(log, len(log.state.times))


def test_a_damaged_chunk_is_left_out(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", ROWS, chunk_size=20_000)
    content, victim = bytearray(path.read_bytes()), ROWS[400][3]
    content[content.index(victim) + 20] ^= 0xFF
    path.write_bytes(content)
    summary = evaluate(path, tmp_path)
    assert 300 < summary["samples"] < 400
    assert summary["position_max_m"] == pytest.approx(0.03, abs=1e-4)
    assert "damaged stretches" in summary["notes"][0]


def test_a_cut_database_and_one_whose_journal_was_never_merged(tmp_path):
    bag = write_bag(tmp_path / "bag", ROWS, StoragePlugin.SQLITE3)
    content = (bag / "bag.db3").read_bytes()
    (tmp_path / "cut.db3").write_bytes(content[: len(content) // 2])
    log = read_log(tmp_path / "cut.db3")
    assert len(log.state.times) > 0.3 * len(TIMES)
    require_the_flight(log, len(log.state.times))

    with contextlib.closing(sqlite3.connect(bag / "bag.db3", isolation_level=None)) as db:
        late = db.execute("SELECT * FROM messages WHERE id > 300").fetchall()
        db.executescript("DELETE FROM messages WHERE id > 300; PRAGMA journal_mode = WAL; BEGIN")
        db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late)
        db.execute("COMMIT")
        killed = shutil.copytree(bag, tmp_path / "killed")
    before = {file.name: file.read_bytes() for file in killed.iterdir()}
    require_the_flight(read_log(killed), len(TIMES))
    assert before == {file.name: file.read_bytes() for file in killed.iterdir()}


def test_what_the_writer_has_saved_survives_it(tmp_path):
    bag = BagWriter(tmp_path / "bag", {topic: kind for topic, kind, *_ in ROWS})
    bag.save()
    for topic, _, time, data in ROWS[:200]:
        bag.write(topic, time, data)
    bag.save()
    require_the_flight(read_log(tmp_path), sum(row[0] == "/odometry" for row in ROWS[:200]))
    bag.close()


def test_messages_of_mixed_shapes_and_byte_orders(tmp_path, rng):
    streams = flight(offset=(0, 0, 0.03))
    for message in streams["/odometry"]:
        message.header.frame_id, message.child_frame_id = ("x" * n for n in rng.integers(0, 9, 2))
    pairs = zip(in_order(streams), in_order(streams, little_endian=False), strict=True)
    rows = [pair[rng.integers(2)] for pair in pairs]
    rows += [(*ROWS[-1][:3], junk) for junk in (b"", ROWS[-1][3][:20], b"\0\1\0\0" + b"\xff" * 99)]
    log = read_log(write_mcap(tmp_path / "a.mcap", rows))
    require_the_flight(log)
    assert "the reference in 'world'" in log.notes[0]
    assert log.notes[1:] == [f"3 messages of {ROWS[-1][0]} could not be read"]


def test_a_later_piece_replaces_the_reference_from_its_start_on(tmp_path):
    planned = in_order({"/reference": [logbook.reference(start, 5.0) for start in range(10)]})
    rows = [(topic, kind, 0, data) for topic, kind, _, data in planned] + ROWS
    summary = evaluate(write_mcap(tmp_path / "a.mcap", rows), tmp_path)
    assert summary["position_max_m"] == pytest.approx(0.03, abs=1e-4)


def test_other_stacks_topics_are_found_or_listed(tmp_path, refused):
    streams = {
        "/mavros/local_position/odom": flight(late=0.2, world_twist=True)["/odometry"],
        "/mavros/setpoint_position/local": [logbook.pose(t) for t in np.arange(0, 10, 0.01)],
    }
    summary = evaluate(write_bag(tmp_path / "one", streams), tmp_path)
    assert summary["delay_s"] == pytest.approx(0.2, abs=1e-3)
    assert "velocity_rmse_m_s" not in summary
    assert "only in the world frame" in summary["notes"][0]
    velocity = read_log(tmp_path / "one").state.values[7:10, 0]
    np.testing.assert_allclose(velocity, circle(TIMES[0] - 0.2)[2])

    bag = write_bag(tmp_path / "two", streams | {"/vicon/pose": list(map(logbook.pose, TIMES))})
    line = refused("evaluate", bag, "--out", tmp_path)
    assert "--odometry from /mavros/local_position/odom, /vicon/pose" in line
    (summary,) = evaluate_all([bag], tmp_path, Choice(odometry="vicon/pose"))
    assert summary["position_max_m"] < 1e-4


def test_a_publisher_that_never_stamps(tmp_path):
    rows = [(*row[:3], row[3][:4] + bytes(8) + row[3][12:]) for row in ROWS]
    require_the_flight(read_log(write_mcap(tmp_path / "a.mcap", rows)))


def test_logs_that_cannot_be_scored_get_one_message(tmp_path, refused):
    def message(log, *more):
        return refused("evaluate", log, "--out", tmp_path / "out", *more)

    two = write_bag(tmp_path / "two", flight("/a") | flight("/b"))
    assert "--namespace from /a/, /b/" in message(two)
    assert "has no topic /c/odom" in message(two, "--namespace", "a", "--odometry", "/c/odom")
    lone = write_bag(tmp_path / "lone", {"/command": STREAMS["/command"]})
    assert "it holds /command (sensor_msgs" in message(lone)
    assert "does not exist" in message(tmp_path / "nothing")
    assert "not a bag" in message(tmp_path)
    goals = {"/odom": STREAMS["/odometry"], "/goal_pose": list(map(logbook.pose, range(0, 10, 2)))}
    assert "it has goals" in message(write_bag(tmp_path / "goals", goals))
    assert "two flights" in message(write_mcap(tmp_path / "twice.mcap", ROWS + ROWS))
    for name in "text.mcap", "text.db3", "text.ulg", "text.bag", "text.mcap.zstd":
        (tmp_path / name).write_text("not a log at all, whatever its name says\n" * 9)
        assert name in message(tmp_path / name)
    assert not (tmp_path / "out").exists()
    assert evaluate_all([two], tmp_path / "out", Choice("b"))[0]["samples"] == 400


def test_a_chunk_that_damage_hides_is_missed(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", ROWS, chunk_size=20_000)
    content, at, chunks = bytearray(path.read_bytes()), 8, []
    while len(chunks) < 9:
        chunks += [at] * (content[at] == 6)
        at += 9 + int.from_bytes(content[at + 1 : at + 9], "little")
    content[chunks[-1]] = 0x86  # an opcode that readers must skip
    path.write_bytes(content)
    assert read_log(path).notes == ["a.mcap has damaged stretches, which were left out"]


def test_an_empty_command_an_unreadable_status_and_a_strangers_setup(tmp_path):
    nothing = logbook.command(0)
    nothing.name, nothing.effort = [], np.zeros(0)
    statuses = [logbook.status(0, "track"), logbook.status(2, "emergency_stop")]
    extra = in_order({"/command": [nothing], "/supervisor/status": statuses})
    extra[-1] = (*extra[-1][:3], extra[-1][3][:30])
    text = '{"node": "x", "policy": {"sha256": "", "channels": ["rotor_1"]}}'
    data = logbook.STORE.serialize_cdr(logbook.make("std_msgs/String", text), "std_msgs/msg/String")
    extra.append(("/setup", "std_msgs/msg/String", 0, bytes(data)))
    log = read_log(write_mcap(tmp_path / "a.mcap", extra + ROWS))
    assert (log.channels, len(log.commands.times), log.setup) == (["rotor_1"], len(TIMES), {})
    assert "1 messages of /supervisor/status could not be read" in log.notes


def test_limits_on_what_a_small_file_may_unpack_to(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_MESSAGE", 1 << 20)
    packed = zstandard.compress(bytes(2 << 20))
    (tmp_path / "a.db3.zstd").write_bytes(packed)
    with pytest.raises(SymtrackError, match="1000 times its size"):
        read_log(tmp_path / "a.db3.zstd")
    with pytest.raises(SymtrackError, match="a message of /reference is over the limit of 1 MiB"):
        read_log(write_mcap(tmp_path / "a.mcap", [(*ROWS[0][:3], packed), *ROWS]))


def test_a_bag_is_refused_by_the_count_in_its_metadata(tmp_path):
    listing = write_bag(tmp_path / "bag", ROWS) / "metadata.yaml"
    listing.write_text(listing.read_text().replace("count: 400", "count: 20000001"))
    with pytest.raises(SymtrackError, match="20,000,000 samples"):
        read_log(listing)


def test_a_closed_mcap_file_tells_its_counts_before_it_is_read(tmp_path):
    def counts(path):
        return {topic.name: count for topic, count in storage.Storage(path).counts.items()}

    (theirs,) = write_bag(tmp_path / "bag", ROWS).glob("*.mcap")
    path = write_mcap(tmp_path / "a.mcap", ROWS)
    assert counts(path) == counts(theirs) == Counter(row[0] for row in ROWS)
    one = len(TIMES).to_bytes(8, "little")
    before, _, after = path.read_bytes().rpartition(one)
    path.write_bytes(before + one[:5] + b"\1\0\0" + after)  # damage must not get it refused
    assert counts(path) == {}
    require_the_flight(read_log(path))
