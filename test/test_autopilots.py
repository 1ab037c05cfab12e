"""The bridges' bytes, against numbers worked out by hand from the makers' conventions."""

import inspect
import math
import os
import socket
import struct
import time
from typing import get_args

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from symtrack_ros.autopilots.ardupilot import ArduPilot
from symtrack_ros.autopilots.crazyflie import Crazyflie
from symtrack_ros.autopilots.mavlink import open_port
from symtrack_ros.autopilots.px4 import Px4
from symtrack_ros.autopilots.registry import AUTOPILOTS, Autopilot, link_class
from symtrack_ros.errors import SymtrackError
from symtrack_ros.vehicles.description import load_vehicle

VEHICLE = load_vehicle("crazyflie")
FULL = 4 * VEHICLE.max_thrust
SPIN = {"MOT_THST_EXPO": 0.65, "MOT_SPIN_MIN": 0.15, "MOT_SPIN_MAX": 0.95}


class Port:
    def __init__(self):
        self.written, self.waiting = [], b""
        self.write = self.written.append

    def recv(self, most):
        data, self.waiting = self.waiting, b""
        return data


def packed(message, system=1, component=1):
    return message.pack(mavlink.MAVLink(None, system, component))


def setpoint(link, port, command):
    """Rates and thrust, read from the frame's bytes without any MAVLink library."""
    link.send(command, 1.0)
    frame = port.written[-1]
    assert (frame[0], frame[5], frame[6], frame[7:10]) == (0xFD, 1, 191, bytes([82, 0, 0]))
    *values, system, component, mask = struct.unpack("<I8f3B", frame[10:-2])
    assert (system, component, mask) == (1, 1, 128)
    return values[5:]


@pytest.mark.parametrize("kind", [Px4, ArduPilot])
@pytest.mark.parametrize(
    ("flu", "frd"), [((1, 0, 0), (1, 0, 0)), ((0, 1, 0), (0, -1, 0)), ((0, 0, 1), (0, 0, -1))]
)
def test_each_mavlink_rate_has_its_sign(kind, flu, frd):
    port = Port()
    link = kind(port, VEHICLE, 1, None)
    link.parameters = SPIN
    assert tuple(setpoint(link, port, [0.3, *flu])[:3]) == frd


def test_each_name_in_the_registry_has_a_whole_link():
    assert get_args(Autopilot) == tuple(AUTOPILOTS)
    assert not any(inspect.isabstract(link_class(name)) for name in AUTOPILOTS)


def test_thrust_goes_through_each_curve():
    port = Port()
    assert setpoint(Px4(port, VEHICLE, 1, None), port, [FULL / 4, 0, 0, 0])[3] == 0.25
    squared = Px4(port, VEHICLE, 1, 1.0)  # with THR_MDL_FAC at 0, it takes the motor's signal
    assert setpoint(squared, port, [FULL / 4, 0, 0, 0])[3] == pytest.approx(0.5)
    link = ArduPilot(port, VEHICLE, 1, None)
    link.parameters = SPIN
    half_way = 0.65 * 0.55**2 + 0.35 * 0.55  # between the least and the most spin
    assert setpoint(link, port, [FULL * half_way, 0, 0, 0])[3] == pytest.approx(0.65 / 4 + 0.35 / 2)
    assert [setpoint(link, port, [x, 0, 0, 0])[3] for x in (-1.0, 0.0, 1e9)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("backend", "command", "twist"),
    [
        ("cpp", (0, 1, 0, 0), (0, 1, 0, 0)),
        ("cpp", (0, 0, 1, 0), (1, 0, 0, 0)),
        ("cflib", (0, 0, 1, 0), (-1, 0, 0, 0)),
        ("cflib", (0, 0, 0, 1), (0, 0, 0, -1)),
        ("cpp", (0.24, 0, 0, 0), (0, 0, 32767.5, 0)),
        ("cpp", (9.0, 0, 0, 0), (0, 0, 60000, 0)),
    ],
)
def test_each_crazyflie_field_has_its_sign_and_unit(backend, command, twist):
    sent = []
    server = type("Server", (), {"publish": lambda self, *fields: sent.extend(fields)})()
    Crazyflie(server, VEHICLE, backend, 0.12).send([command[0], *np.radians(command[1:])], 0.0)
    assert sent == pytest.approx(twist)


# Nose east and 30° up, 1 m north, 2 m east and 3 m high; flying along the nose; turning right.
NED = Rotation.from_euler("ZYX", [90, 30, 0], degrees=True).as_quat(scalar_first=True).tolist()
ALONG = (0.0, math.cos(math.pi / 6), -0.5)


def odometry(child, velocity, frame=mavlink.MAV_FRAME_LOCAL_NED):
    return mavlink.MAVLink_odometry_message(
        5_000_000, frame, child, 1, 2, -3, NED, *velocity, 0.1, 0.2, 0.3, [0] * 21, [0] * 21
    )


@pytest.mark.parametrize(
    ("kind", "messages"),
    [
        (Px4, [odometry(mavlink.MAV_FRAME_LOCAL_NED, ALONG)]),
        (Px4, [odometry(mavlink.MAV_FRAME_BODY_FRD, (1, 0, 0))]),
        (
            ArduPilot,
            [
                mavlink.MAVLink_local_position_ned_message(5000, 1, 2, -3, *ALONG),
                mavlink.MAVLink_attitude_quaternion_message(5000, *NED, 0.1, 0.2, 0.3),
            ],
        ),
    ],
)
def test_estimates_come_out_in_enu_and_flu(kind, messages):
    port = Port()
    port.waiting = b"\xfd\x09junk" + bytes(20) + b"".join(map(packed, messages))
    port.waiting += packed(odometry(1, (9, 9, 9)), system=2) + packed(odometry(1, ALONG), 1, 197)
    ((stamp, position, attitude, velocity, rate, _),) = kind(port, VEHICLE, 1, None).poll(0.0)
    nose = (math.cos(math.pi / 6), 0, 0.5)
    np.testing.assert_allclose(
        Rotation.from_quat(attitude).apply(np.eye(3))[:2], [nose, (0, 1, 0)], atol=1e-6
    )
    np.testing.assert_allclose(
        [position, velocity, rate], [(2, 1, 3), nose, (0.1, -0.2, -0.3)], atol=1e-6
    )
    assert stamp == 5


def test_an_unknown_frame_is_not_guessed_at():
    port = Port()
    port.waiting = packed(odometry(mavlink.MAV_FRAME_BODY_NED, ALONG))
    port.waiting += packed(odometry(1, ALONG, mavlink.MAV_FRAME_LOCAL_ENU))
    assert [sample.velocity for sample in Px4(port, VEHICLE, 1, None).poll(0.0)] == [None]


def exchange(link, send, receive):
    link.poll(0.0)
    assert receive()[7:10] == bytes(3)  # a heartbeat
    send(packed(odometry(1, ALONG)))
    deadline = time.monotonic() + 20
    while not link.poll(0.0):
        assert time.monotonic() < deadline


def test_it_talks_over_udp_and_over_a_serial_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        port = open_port(f"udpout:127.0.0.1:{udp.getsockname()[1]}")

        def receive():
            data, peer = udp.recvfrom(999)
            udp.connect(peer)
            return data

        exchange(Px4(port, VEHICLE, 1, None), udp.send, receive)
        port.close()
    far, near = os.openpty()
    port = open_port(f"{os.ttyname(near)},921600")
    exchange(Px4(port, VEHICLE, 1, None), lambda x: os.write(far, x), lambda: os.read(far, 999))
    port.close()


@pytest.mark.parametrize("address", ["flight.tlog", "/bin/true", "udp:14540", "/dev/ttyNONE,57600"])
def test_a_bad_link_gets_a_message(address):
    with pytest.raises(SymtrackError, match=r"the link is|cannot open"):
        open_port(address)
