"""The autopilots by name. Their modules are imported only when used, as some need an extra."""

import pkgutil
from typing import TYPE_CHECKING, Literal, NamedTuple

from symtrack_ros.errors import require_modules

if TYPE_CHECKING:
    from symtrack_ros.autopilots.link import Link


class Entry(NamedTuple):
    link: str  # MODULE:CLASS, in this package
    libraries: tuple[str, ...] = ()
    extra: str = ""  # that installs those libraries


_MAVLINK = ("pymavlink", "serial"), "mavlink"

Autopilot = Literal["px4", "ardupilot", "crazyflie", "wrench"]
AUTOPILOTS = {
    "px4": Entry("px4:Px4", *_MAVLINK),
    "ardupilot": Entry("ardupilot:ArduPilot", *_MAVLINK),
    "crazyflie": Entry("crazyflie:Crazyflie"),
    "wrench": Entry("wrench:WrenchLink"),
}


def link_class(autopilot: str) -> "type[Link]":
    """Return the class of that autopilot's link, or say what to install for it."""
    entry = AUTOPILOTS[autopilot]
    require_modules(*entry.libraries, extra=entry.extra)
    return pkgutil.resolve_name(f"{__package__}.{entry.link}")
