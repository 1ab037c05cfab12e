"""Keeps Fast DDS off shared memory, through which any peer can block a publisher.

A peer that has ended blocks it for a third of a second, and one that dies holding its port's lock
for a second or two. Either outlasts an autopilot's time-out. No setting removes that transport
where ROS limits discovery to the machine, but Fast DDS does without it if it cannot create its
segment, a file of half a megabyte.
"""

import contextlib
import os
import re
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

_LARGEST_FILE = 1 << 16  # bytes
_COMPLAINT = re.compile(rb".*(SHM|RTPS_MSG_OUT).*\n")
_SEGMENT = re.compile(rb"Failed to create segment (\w+)")


@contextlib.contextmanager
def without_shared_memory() -> Iterator[None]:
    """Make the process's first node in here, as that chooses the transports."""
    if "fast" not in get_rmw_implementation_identifier():
        yield
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    originals = {stream: os.dup(stream) for stream in (1, 2)}  # Fast DDS 2 logs to 1, and 3 to 2
    with tempfile.TemporaryFile() as log:
        try:
            for stream in originals:
                os.dup2(log.fileno(), stream)
            resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, limits[1]))
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            for stream, original in originals.items():
                os.dup2(original, stream)
                os.close(original)
            log.seek(0)
            said = log.read()
            sys.stderr.buffer.write(_COMPLAINT.sub(b"", said))
            sys.stderr.flush()
            for name in _SEGMENT.findall(said):
                Path("/dev/shm", name.decode()).unlink(missing_ok=True)
