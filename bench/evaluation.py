"""`symtrack evaluate` on long 500 Hz logs, against the time that rosbags takes to deserialise."""

import shutil
import struct
import sys
from pathlib import Path

import numpy as np
from rclpy.serialization import serialize_message
from std_msgs.msg import Header

from bench.common import OUT, SYMTRACK, Rows, measure
from symtrack_ros.logs import topics
from symtrack_ros.logs.writer import BagWriter
from symtrack_ros.nodes import messages
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.tables import write_table
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import STATE_COLUMNS, State

SPACING, PIECE, EPOCH = 2_000_000, 100, 1_800_000_000 * 10**9  # ns; points; ns
TOPICS = {"/odometry": topics.ODOMETRY, "/reference": topics.TRAJECTORY, "/command": topics.JOINTS}
PEER = """
import sys, pathlib
from rosbags.highlevel import AnyReader
with AnyReader([pathlib.Path(sys.argv[1])]) as reader:
    for connection, _, data in reader.messages():
        reader.deserialize(data, connection.msgtype)
"""


def lap() -> tuple[np.ndarray, np.ndarray]:
    """The noisy and the planned rows of one mission, which the log repeats."""
    plan = plan_mission(load_mission("lissajous"), load_vehicle("crazyflie"))
    count = PIECE * int(plan.duration / (1e-9 * SPACING * PIECE) + 1)
    rows = plan.sample(1e-9 * SPACING * np.arange(count))
    return rows + np.random.default_rng(0).normal(0, 1e-3, rows.shape), rows


def write_bag(path: Path, count: int) -> None:
    flown, planned = (rows.tolist() for rows in lap())
    channels, steps = [f"rotor_{index}" for index in (1, 2, 3, 4)], []
    for index, row in enumerate(flown):
        odometry, command = messages.Odometry(), messages.JointState(name=channels)
        messages.fill_odometry(odometry, State.from_columns(row[:13]))
        messages.fill_command(command, row[13:])
        step = {"/odometry": odometry, "/command": command}
        if index % PIECE == 0:
            piece = planned[index : index + PIECE]
            step["/reference"] = messages.reference_piece(Header(), SPACING, piece, channels)[0]
        steps.append({topic: serialize_message(message) for topic, message in step.items()})
        # rclpy pads this one more than DDS does, and more than rosbags accepts.
        data = steps[-1]["/command"]
        steps[-1]["/command"] = data[: data.rindex(struct.pack("<d", row[-1])) + 8]
    bag = BagWriter(path, TOPICS)
    for index in range(count):
        now = EPOCH + index * SPACING
        stamp = struct.pack("<iI", *divmod(now, 10**9))
        for topic, data in steps[index % len(steps)].items():
            bag.write(topic, now, data[:4] + stamp + data[12:])
    bag.close()


def write_csv(path: Path, count: int) -> None:
    flown, planned = lap()
    rows = np.hstack([flown, planned[:, :13]]).round(6)
    header = ["t", *STATE_COLUMNS, "u1", "u2", "u3", "u4", *(f"ref_{x}" for x in STATE_COLUMNS)]
    indices = np.array_split(np.arange(count), 1 + count // 10_000)
    blocks = (np.column_stack([each * SPACING / 1e9, rows[each % len(rows)]]) for each in indices)
    write_table(path, header, blocks)


def run() -> Rows:
    rows, folder = [], OUT / "evaluation"
    for minutes in 0.5, 6, 60:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        bag, table, count = folder / "bag", folder / "log.csv", round(minutes * 60e9 / SPACING)
        write_bag(bag, count)
        write_csv(table, count)
        (ours, memory), (from_csv, csv_memory) = (
            measure(*SYMTRACK, "evaluate", log, "--out", folder) for log in (bag, table)
        )
        peer, _ = measure(sys.executable, "-c", PEER, bag)
        rows.append(
            {
                "minutes": minutes,
                "bag MB": (bag / "bag.mcap").stat().st_size / 1e6,
                "evaluate s": ours,
                "rosbags s": peer,
                "ratio": ours / peer,
                "peak MB": memory,
                "report MB": (folder / "report.html").stat().st_size / 1e6,
                "CSV s": from_csv,
                "CSV peak MB": csv_memory,
            }
        )
    shutil.rmtree(folder)
    return rows
