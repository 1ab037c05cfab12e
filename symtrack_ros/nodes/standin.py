"""A stand-in autopilot on PyBullet, in real time, behind the wires of the real one."""

import os
import sys
import time
from typing import Any

from rclpy.node import Node

from symtrack_ros.assets import user_path
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import write_json
from symtrack_ros.geometry import Vec3
from symtrack_ros.nodes import isolation, runtime
from symtrack_ros.nodes.parameters import StandInParameters
from symtrack_ros.nodes.rehearsal_operator import Operator
from symtrack_ros.nodes.standin_ports import StandInPort, WrenchPort, port_of
from symtrack_ros.simulation.standins.airframe import STEP, Airframe
from symtrack_ros.simulation.standins.catalog import make_standin
from symtrack_ros.simulation.standins.copter import Copter
from symtrack_ros.vehicles import Multirotor

_PATIENCE = 40.0  # s that the supervisor has to arm
_AFTERMATH = 6.0  # s that it flies on once nobody commands it
_MOST_BEHIND = 0.05  # s that it makes up for, after this process has been held up


class StandIn(runtime.Process, Node):
    def __init__(self) -> None:
        isolation.require_confinement(os.environ)
        super().__init__("crazyflie_server")  # where a Crazyflie's parameters are looked for
        self._settings = settings = runtime.configure(self, StandInParameters)
        vehicle = settings.load_vehicle()
        self._airframe = airframe = Airframe(
            vehicle,
            settings.start_state(),
            Vec3(*settings.wind),
            settings.noise,
            settings.seed,
            settings.window,
        )
        self._copter: Copter | None = None
        if not isinstance(vehicle, Multirotor):
            self._port: StandInPort = WrenchPort(self, airframe, settings.link, settings.odometry)
        else:
            crazyflie = settings.crazyswarm or "cpp", settings.full_thrust
            self._copter = make_standin(settings.autopilot, airframe, vehicle, *crazyflie)
            self._port = port_of(self._copter, self, settings.link)
        self._operator = Operator(self) if settings.operate else None
        self._born = self._zero = self._commanded_at = time.monotonic()
        runtime.steady_timer(self, STEP / 2, self._catch_up)

    def _catch_up(self) -> None:
        now, operator = time.monotonic(), self._operator
        self._zero = max(self._zero, now - self._airframe.time - _MOST_BEHIND)
        while self._zero + self._airframe.time + STEP <= now:
            self._port.step()
        if not operator:
            return
        if not operator.began and now > self._born + _PATIENCE:
            raise SymtrackError(f"the supervisor did not arm: {operator.refusal or 'it is silent'}")
        state = operator.status.get("state")
        if not operator.began or (
            state not in ("released", "emergency_stop") and now < operator.heard_at + 1.0
        ):
            self._commanded_at = now
        self.finished = operator.began and (
            state == "disarmed" or now > self._commanded_at + _AFTERMATH
        )

    def close(self, executor: Any) -> None:
        """When it is stopped in flight, so is the supervisor, which then lands."""
        operator, airframe = self._operator, self._airframe
        while operator and operator.began and not self.finished and not sys.exc_info()[0]:
            executor.spin_once(timeout_sec=0.1)
            if (
                self._copter
                and not self._copter.armed
                and time.monotonic() > operator.heard_at + 1.0
            ):
                break
        if operator and self._settings.summary:
            fate = {
                "mission_done": operator.mission_done,
                "faults": operator.status.get("faults", ""),
                "policy_fault": operator.status.get("policy fault", ""),
                "crashed": airframe.crashed,
                "landed": airframe.landed or not airframe.vehicle.gravity,
                "touchdown_speed_m_s": airframe.touchdown_speed,
                "autopilot_failsafe": bool(self._copter and self._copter.failsafe),
                "invalid_commands": self._copter.invalid_setpoints if self._copter else 0,
            }
            write_json(user_path(self._settings.summary), fate)
        airframe.close()


def main() -> int:
    return runtime.serve(StandIn)


if __name__ == "__main__":
    sys.exit(main())
