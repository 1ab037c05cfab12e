"""Deserialises many ROS messages at once.

Messages whose strings and sequences have the same lengths hold each number at the same place, so
a field of all of them is one strided view. Only the first is walked, and `wire`'s readers then
get arrays where they would get numbers.
"""

import functools
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from symtrack_ros.geometry import Indices

_HEADER = 4  # bytes; alignment counts from its end
_BYTE_ORDERS = {b"\0\0": ">", b"\0\1": "<"}
_MOST_SHAPES = 200  # of one length; each costs a pass over the rest, and only damage has so many


@functools.cache
def types() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


class _Walk:
    def __init__(self, rows: NDArray[np.uint8]) -> None:
        self._rows, self._first, self._at = rows, rows[0].tobytes(), _HEADER
        self._order = _BYTE_ORDERS[self._first[:2]]
        self.shape = [0, 1]  # the bytes that messages must share to be read together

    def field(self, node: Any, shared: bool = False) -> Any:
        kind, detail = node
        if kind == Nodetype.NAME:
            fields = types().fielddefs[detail][1]
            return SimpleNamespace(**{name: self.field(each) for name, each in fields})
        if kind == Nodetype.BASE:
            return self._text(shared) if detail[0] == "string" else self._numbers(detail[0], 1)[0]
        item, count = detail[0], detail[1] if kind == Nodetype.ARRAY else self._length()
        if item[0] == Nodetype.BASE and item[1][0] != "string":
            return self._numbers(item[1][0], count) if count else []
        return [self.field(item, shared=True) for _ in range(count)]

    def _take(self, size: int, count: int) -> int:
        start = self._at + -(self._at - _HEADER) % size
        self._at = start + size * count
        if self._at > len(self._first):
            raise ValueError("the message ends early")
        return start

    def _length(self) -> int:
        start = self._take(4, 1)
        self.shape += range(start, self._at)
        return struct.unpack_from(self._order + "I", self._first, start)[0]

    def _text(self, shared: bool) -> str:
        start = self._take(1, self._length())
        self.shape += range(start, self._at if shared else start)
        return self._first[start : self._at].rstrip(b"\0").decode(errors="replace")

    def _numbers(self, name: str, count: int) -> NDArray[Any]:
        kind, (messages, length) = np.dtype(self._order + np.dtype(name).str[1:]), self._rows.shape
        start = self._take(kind.itemsize, count)
        return np.ndarray((count, messages), kind, self._rows, start, (kind.itemsize, length))


def batches(kind: str, messages: Sequence[bytes]) -> Iterator[tuple[Indices, Any]]:
    """Indices of messages of one shape, and those as one message. Malformed ones are left out."""
    by_length = defaultdict(list)
    for index, length in enumerate(map(len, messages)):
        by_length[length].append(index)
    for members in by_length.values():
        indices = np.array(members)
        joined = b"".join([messages[i] for i in members])
        rows = np.frombuffer(joined, np.uint8).reshape(len(members), -1)
        shapes = 0
        while len(rows) and shapes < _MOST_SHAPES:
            try:
                batch = (walk := _Walk(rows)).field((Nodetype.NAME, kind))
            except (KeyError, ValueError):
                indices, rows = indices[1:], rows[1:]
                continue
            alike = (rows[:, walk.shape] == rows[0, walk.shape]).all(axis=1)
            if not alike.all():
                batch = _Walk(rows[alike]).field((Nodetype.NAME, kind))
            yield indices[alike], batch
            indices, rows, shapes = indices[~alike], rows[~alike], shapes + 1
