"""Our settings for Fast DDS, as environment variables. Other middleware ignores them."""

import filecmp
from collections.abc import Mapping
from pathlib import Path

from symtrack_ros.assets import share_directory

PROFILES = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"  # version 3; 2
_ON_VERSION_2 = "humble", "iron", "jazzy"  # later ones warn of its variable
_TRANSPORTS = "FASTDDS_BUILTIN_TRANSPORTS"


def _folder() -> Path:
    return share_directory() / "config" / "fastdds"


def prompt() -> dict[str, str]:
    """It only shortens two timers. Rehearsals keep the timing of a real flight."""
    return {PROFILES[0]: str(_folder() / "prompt.xml")}


def without_shared_memory(environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environment`, unless its transports have been chosen already.

    A subscriber that dies or is suspended while it holds its port's lock blocks `publish` for a
    second, which outlasts an autopilot's time-out. The variable removes that transport. A range
    of LOCALHOST adds it regardless, and there the profile keeps our own nodes off it.
    """
    if any(environment.get(key) for key in (*PROFILES, _TRANSPORTS, "ROS2_EASY_MODE")):
        return {}
    profile = PROFILES[environment.get("ROS_DISTRO") in _ON_VERSION_2]
    return {profile: str(_folder() / "udp.xml"), _TRANSPORTS: "UDPv4"}


def is_our_profile(path: str) -> bool:
    """By its content, as it may be another install's."""
    same = (filecmp.cmp(path, ours, shallow=False) for ours in _folder().iterdir())
    return Path(path).is_file() and any(same)
