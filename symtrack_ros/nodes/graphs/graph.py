"""A graph of nodes, as a value."""

import re
import signal
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import Field

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import Schema, SchemaT, validate_subset

LANDING_TIME = 600.0  # s
ROS_ARGUMENTS = ["-r", "/clock:=clock"]  # each vehicle has its own clock, in its namespace


class NodeSpec(NamedTuple):
    name: str  # of the node, of its module, and with `symtrack_` in front, of its executable
    parameters: dict[str, Any]


class Graph(NamedTuple):
    """It runs until any node exits, which should be the first. If `patient`, only that counts."""

    nodes: list[NodeSpec]
    namespace: str
    environment: dict[str, str]
    announcement: str
    conclude: Callable[[], str] = lambda: "Done"
    patient: bool = False  # it outlives its other nodes, and its end may take a landing
    note: str = ""  # said at the start, and again after a failure

    def ends_with(self, name: str) -> bool:
        return not self.patient or name == self.nodes[0].name

    @property
    def grace(self) -> float:
        """Seconds that a node has to end, once it is told to."""
        return LANDING_TIME if self.patient else 20.0

    def opening(self) -> str:
        """Return what is said before the nodes start."""
        return self._with_note(self.announcement)

    def outcome(self, statuses: dict[str, int]) -> str:
        """The conclusion, given the nodes' exit statuses in order of exit."""
        try:
            self._require_clean_end(statuses)
            return self.conclude()
        except (SymtrackError, OSError) as error:
            raise SymtrackError(self._with_note(str(error))) from None

    def _with_note(self, text: str) -> str:
        return f"{text}. {self.note}" if self.note else text

    def _require_clean_end(self, statuses: dict[str, int]) -> None:
        first = next(iter(statuses))
        for name, status in statuses.items():
            if status not in (0, -signal.SIGALRM):  # its work was done, and its teardown hung
                raise SymtrackError(f"the {name} failed, with status {status}")
        if first != self.nodes[0].name and not self.patient:
            raise SymtrackError(f"the {first} was stopped before the end")


class Namespaced(Schema):
    namespace: str = Field("", description="of every node and topic, to run several vehicles")

    def root(self) -> str:
        if not re.fullmatch(r"/?([A-Za-z_]\w*(/|$))*", self.namespace, re.ASCII):
            raise SymtrackError(f"namespace '{self.namespace}' is not a valid ROS name")
        return "/" + self.namespace.strip("/")


def parameters(
    schema: type[SchemaT], options: Schema | dict[str, Any], **more: Any
) -> dict[str, Any]:
    """The options that `schema` shares, and `more`, in the types that ROS takes."""
    return validate_subset(schema, dict(options) | more, "options").model_dump(mode="json")
