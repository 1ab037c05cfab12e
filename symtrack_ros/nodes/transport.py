"""Keeps Fast DDS off shared memory, through which any peer can block a publisher.

A peer that has ended blocks it for a third of a second, and one that dies holding its port's lock
for a second or two. Either outlasts an autopilot's time-out. No setting removes that transport
where ROS limits discovery to the machine, but Fast DDS does without it if it cannot create its
segment, which is a file.
"""

import contextlib
import os
import re
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

_COMPLAINT = re.compile(rb".*SHM.*\n")
_SEGMENT = re.compile(rb"Failed to create segment (\w+)")


@contextlib.contextmanager
def without_shared_memory() -> Iterator[None]:
    """Make the process's first node in here, as that chooses the transports."""
    if "fast" not in get_rmw_implementation_identifier():
        yield
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    originals = {stream: os.dup(stream) for stream in (1, 2)}  # Fast DDS 2 logs to 1, and 3 to 2
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with os.fdopen(reading, "rb") as log:
        try:
            for stream in originals:
                os.dup2(writing, stream)
            # Any size but zero would let a write succeed in part, and cut a module's bytecode.
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            for stream, original in originals.items():
                os.dup2(original, stream)
                os.close(original)
            os.close(writing)
            said = log.read() or b""
            sys.stderr.buffer.write(_COMPLAINT.sub(b"", said))
            sys.stderr.flush()
            for name in _SEGMENT.findall(said):
                for empty in Path("/dev/shm").glob(f"fast*_{name.decode()}"):
                    empty.unlink(missing_ok=True)
