"""The trainer: one training run, with its progress on a topic and a service that cancels it."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rclpy.node import Node
from std_msgs.msg import Float32
from std_srvs.srv import Trigger

from symtrack_ros.assets import user_path
from symtrack_ros.files import validate_subset
from symtrack_ros.learning import trainer
from symtrack_ros.learning.settings import Settings
from symtrack_ros.nodes import runtime
from symtrack_ros.nodes.parameters import TrainerParameters
from symtrack_ros.nodes.runtime import OK, Status
from symtrack_ros.vehicles.description import load_vehicle


class Trainer(runtime.Process, Node):
    def __init__(self) -> None:
        super().__init__("trainer")
        runtime.declare(self, TrainerParameters)
        given = runtime.read(self, TrainerParameters)
        self._cancelled = threading.Event()
        self._report: trainer.Report | None = None
        self._progress = self.create_publisher(Float32, "~/progress", runtime.LATCHED)
        self.create_service(Trigger, "~/cancel", self._on_cancel)
        self.create_timer(0.2, self._on_timer)
        runtime.report_diagnostics(self, self._status)
        self._job = ThreadPoolExecutor(1).submit(
            trainer.train,
            load_vehicle(given.vehicle),
            user_path(given.out),
            validate_subset(Settings, dict(given), "parameters"),
            force=given.force,
            on_step=lambda report: setattr(self, "_report", report),
            should_stop=self._cancelled.is_set,
        )

    def _on_cancel(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._cancelled.set()
        response.success, response.message = True, "stopping; the same parameters resume the run"
        return response

    def _on_timer(self) -> None:
        self.finished = self._job.done()
        share = self._report.step / self._report.steps if self._report else 0.0
        self._progress.publish(Float32(data=share))

    def _status(self) -> Status:
        return (OK, "training", self._report._asdict()) if self._report else (OK, "compiling", {})

    def close(self, executor: Any) -> None:
        self._cancelled.set()
        best = self._job.result()[0]  # raises if the run was cancelled or did not learn
        self.get_logger().info(f"wrote {best.path}: {best.scores['network']}")


def main() -> int:
    return runtime.serve(Trainer)


if __name__ == "__main__":
    sys.exit(main())
