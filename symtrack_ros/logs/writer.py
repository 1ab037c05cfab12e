"""Writes a rosbag2 bag, without ROS."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from symtrack_ros.errors import SymtrackError


class BagWriter:
    """One MCAP file and its metadata, in a new folder. `topics` maps names to message types."""

    def __init__(self, path: Path, topics: Mapping[str, str]) -> None:
        if path.exists():
            raise SymtrackError(f"{path} exists already, and a bag is never overwritten")
        types = get_typestore(Stores.ROS2_JAZZY)
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._writer.set_custom_data("symtrack_format_version", "1")
        self._connections = {
            topic: self._writer.add_connection(topic, name, typestore=types)
            for topic, name in topics.items()
        }

    def write(self, topic: str, nanoseconds: int, serialized: bytes) -> None:
        self._writer.write(self._connections[topic], nanoseconds, serialized)

    def save(self) -> None:
        """Put all that was written on the disk, where it survives a kill or a loss of power."""
        storage: Any = self._writer.storage  # rosbags has no flush; setup.py pins its series
        if storage.chunk.msgs:
            storage.close_chunk()
        storage.bio.flush()
        os.fdatasync(storage.bio.fileno())

    def close(self) -> None:
        self._writer.close()
