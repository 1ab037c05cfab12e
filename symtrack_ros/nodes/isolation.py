"""Keeps a simulation away from real vehicles: on this machine, in a ROS domain of its own."""

import contextlib
import filecmp
import os
import socket
from collections.abc import Mapping
from pathlib import Path

from symtrack_ros.assets import share_directory
from symtrack_ros.errors import SymtrackError

_DOMAINS = range(101, 61, -1)  # the highest whose ports are clear of Linux's ephemeral range
_PROFILE = "FASTDDS_DEFAULT_PROFILES_FILE"
# Each of these can carry discovery to another machine.
_ROUTES_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    _PROFILE,
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
)
_reservations: list[socket.socket] = []  # held until this process ends


def _bind(port: int) -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp.bind(("127.0.0.1", port))
    except OSError:
        udp.close()
        raise
    return udp


def reserve_domain() -> int:
    """A domain that is not the user's, and in which nothing on this machine is running.

    DDS gives domain d the 250 UDP ports from 7400 + 250 d, of which each participant binds an
    even one from the tenth on. Holding the fifth, which DDS never uses, keeps other runs out.
    """
    for domain in _DOMAINS:
        if str(domain) == os.environ.get("ROS_DOMAIN_ID"):
            continue
        first = 7400 + 250 * domain
        with contextlib.suppress(OSError):
            for port in range(first + 10, first + 250, 2):
                _bind(port).close()
            _reservations.append(_bind(first + 5))
            return domain
    raise SymtrackError("no ROS domain is free for the simulation: end another one first")


def _uses_zenoh(environment: Mapping[str, str]) -> bool:
    """Its routers, and not the discovery range, decide where messages go."""
    return "zenoh" in environment.get("RMW_IMPLEMENTATION", "")


def prompt_profile() -> dict[str, str]:
    """Our own, which only shortens two timers. Rehearsals keep the timing of a real flight."""
    return {_PROFILE: str(share_directory() / "config" / "fastdds.xml")}


def _is_our_profile(key: str, path: str) -> bool:
    """By its content, as it may be another install's."""
    ours = prompt_profile().get(key)
    return bool(ours and Path(path).is_file() and filecmp.cmp(path, ours, shallow=False))


def confined_environment(domain: int) -> dict[str, str]:
    environment = {key: value for key, value in os.environ.items() if key not in _ROUTES_OUT}
    if _uses_zenoh(environment):
        del environment["RMW_IMPLEMENTATION"]
    environment |= {"ROS_DOMAIN_ID": str(domain), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    environment["SKIP_DEFAULT_XML_FILE"] = "1"  # or Fast DDS reads a profile in the working folder
    if environment.get("ROS_DISTRO") == "humble":  # which predates the discovery range
        environment["ROS_LOCALHOST_ONLY"] = "1"
    return environment


def require_confinement(environment: Mapping[str, str]) -> None:
    """A simulator's odometry in a real vehicle's domain would be flown on."""
    local = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    if environment.get("ROS_DISTRO") == "humble":
        local = environment.get("ROS_LOCALHOST_ONLY") == "1"
    default_domain = not environment.get("ROS_DOMAIN_ID", "").strip("0")
    routes = ((key, environment[key]) for key in _ROUTES_OUT if environment.get(key))
    routed = _uses_zenoh(environment) or not all(_is_our_profile(*each) for each in routes)
    if not local or default_domain or routed:
        raise SymtrackError(
            "the simulator could reach a real vehicle from here. Start it with `symtrack fly` or "
            "sim.launch.py, or set ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST and a ROS_DOMAIN_ID "
            f"other than 0, use a DDS middleware, and unset {', '.join(_ROUTES_OUT)}"
        )
