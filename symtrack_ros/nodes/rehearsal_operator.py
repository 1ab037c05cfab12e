"""Plays a rehearsal's operator. It is part of the stand-in, so never beside a real vehicle."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from std_srvs.srv import Trigger

from symtrack_ros.logs import wire
from symtrack_ros.nodes import runtime


class Operator:
    def __init__(self, node: Node) -> None:
        self.status: dict[str, str] = {}  # the supervisor's latest
        self.heard_at = time.monotonic()
        self.refusal, self.began, self.mission_done = "", False, False
        self._tracked = self._recording = False
        self._asking: Any = None
        self._asked_at = 0.0
        names = "arm", "takeoff", "track", "land"
        self._clients: dict[str, Any] = {
            name: node.create_client(Trigger, f"supervisor/{name}") for name in names
        }
        node.create_subscription(
            DiagnosticArray, wire.SUPERVISOR_STATUS, self._on_status, runtime.PIECES
        )
        node.create_subscription(DiagnosticArray, wire.DIAGNOSTICS, self._on_diagnostics, 10)
        node.create_timer(0.2, self._act)

    def _on_status(self, message: DiagnosticArray) -> None:
        self.status, self.heard_at = wire.status_values(message), time.monotonic()
        self.began |= self.status["state"] != "disarmed" or bool(self.status["faults"])
        self._tracked |= self.status["state"] == "track"

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        name, said = message.status[0].name, message.status[0].message
        self._recording |= name.endswith("/recorder")
        self.mission_done |= (
            self._tracked and name.endswith("/planner") and said.startswith("finished")
        )

    def _act(self) -> None:
        if self._asking and not self._asking.done() and time.monotonic() < self._asked_at + 2.0:
            return
        state, name = (self.status.get("state"), self.status.get("detail")), ""
        if state == ("disarmed", "") and self._recording and not self.began:
            name = "arm"
        elif state[0] == "ready":
            name = "takeoff"
        elif state == ("hold", "") and not self._tracked:
            name = "land" if self.status["faults"] else "track"
        elif state[0] == "track" and self.mission_done:
            name = "land"
        if name and self._clients[name].service_is_ready():
            self._asking, self._asked_at = (
                self._clients[name].call_async(Trigger.Request()),
                time.monotonic(),
            )
            self._asking.add_done_callback(self._note)

    def _note(self, future: Any) -> None:
        self.refusal = future.result().message
