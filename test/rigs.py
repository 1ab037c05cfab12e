"""Rigs for the supervisor's tests, and what is done with them again and again."""

import functools

from support import planned

from symtrack_ros.control.policy import load_policy
from symtrack_ros.geometry import ZERO, Quaternion
from symtrack_ros.safety.phases import Phase
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.simulation.standins.airframe import Airframe
from symtrack_ros.studies.rig import Rig, connected
from symtrack_ros.vehicles.state import State

policy = functools.cache(load_policy)
EIGHT = {"figure_eight": {"period": 5.5}}


def making_rigs():
    rigs = []

    def make(
        autopilot="px4",
        yaw=0.0,
        mission=EIGHT,
        backend="cpp",
        true=None,
        name="crazyflie-rates",
        slope=0.0,
        **safeguards,
    ):
        flown = policy(name)
        vehicle, start = (
            flown.info.vehicle,
            State(ZERO, Quaternion.from_euler(slope, 0, yaw), ZERO, ZERO),
        )
        airframe = Airframe(vehicle.model_copy(update=true), start)
        standin, link = connected(autopilot, airframe, vehicle, backend)
        rigs.append(
            Rig(standin, link, flown, planned(vehicle, **mission), Safeguards(**safeguards))
        )
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.airframe.close()


def flying(rig):
    assert rig.launch() == ""
    rig.run(3.0)
    assert rig.supervisor.phase is Phase.TRACKING
    return rig


def spy(rig):
    sent, send = [], rig.link.send
    rig.link.send = lambda command, now: (sent.append(list(command)), send(command, now))
    return sent


def require_landed(rig):
    assert rig.run(30.0, lambda: rig.supervisor.phase is Phase.DISARMED)
    assert (rig.airframe.landed, rig.airframe.crashed, rig.standin.armed) == (True, False, False)
    assert 0.1 < rig.airframe.touchdown_speed < 0.5
    assert (rig.standin.invalid_setpoints, rig.standin.failsafe) == (0, False)


def hovering(rig):
    assert rig.begin_takeoff() == ""
    assert rig.reach(Phase.HOLDING, 9.0)
    return rig
