"""The serialised messages of a rosbag2 bag, up to wherever it was cut.

The libraries need a bag's index and metadata, or lose the whole chunk that a cut falls in.
"""

import contextlib
import io
import os
import re
import shutil
import sqlite3
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import lz4.frame
import zstandard

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import parse_yaml, read_at_most

LARGEST_RECORD = 512 << 20  # bytes, of an MCAP chunk or a message
LARGEST_MESSAGE = 64 << 20  # bytes, of a topic that is read
MOST_EXPANSION = 1000  # of a compressed file, which is unpacked onto the disk
FILE_NAME = re.compile(r"(.*?)(?:_(\d+))?\.(mcap|db3)(\.zstd)?", re.IGNORECASE | re.DOTALL)
_ZSTD_MAGIC, _MCAP_MAGIC = b"\x28\xb5\x2f\xfd", b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS = 2, 3, 4, 5, 6, 11  # MCAP's opcodes
_RECORD, _MESSAGE_HEAD = struct.Struct("<BQ"), struct.Struct("<H4xQ8x")
_ENDING = struct.Struct("<Q12x8s")  # where the summary starts; the magic
_TOTALS = struct.Struct("<Q34xI")  # of the statistics: messages; bytes of the channels' counts
_UNPACKERS = {"": lambda stream: stream, "lz4": lz4.frame.open, "zstd": zstandard.open}


class Topic(NamedTuple):
    name: str
    kind: str


Message = tuple[Topic, int, bytes]  # with the recorder's time, in ns


class _Channels:
    """An MCAP file's topics, by their channels' numbers."""

    def __init__(self) -> None:
        self.topics: dict[int, Topic] = {}
        self._kinds: dict[bytes, str] = {}

    def add(self, opcode: int, body: bytes) -> None:
        if opcode == _SCHEMA:
            self._kinds[body[:2]] = _text(body, 2)[0]
        else:
            topic, end = _text(body, 4)
            kind = _kind(self._kinds.get(body[2:4], "no type"), _text(body, end)[0])
            self.topics[int.from_bytes(body[:2], "little")] = Topic(topic, kind)


class Storage:
    """A bag's folder, with or without its metadata, or one file of it."""

    def __init__(self, path: Path) -> None:
        self.cut_short = False
        self.notes: list[str] = []
        self.counts: Counter[Topic] = Counter()  # of messages, where the bag states them
        self._files = self._files_in(path) if path.is_dir() else [path]
        if not self.counts:
            for file in (each for each in self._files if each.suffix.lower() == ".mcap"):
                self.counts.update(_summarised_counts(file))

    def messages(self) -> Iterator[Message]:
        for file in self._files:
            with tempfile.TemporaryDirectory() as scratch:
                plain = _unpacked(file, Path(scratch))
                read = self._mcap if plain.suffix.lower() == ".mcap" else self._sqlite
                if plain != file and (torn := _torn_page(plain)):
                    os.truncate(plain, plain.stat().st_size - torn)
                    self._cut(file.name)
                yield from read(plain, file.name)

    def _files_in(self, folder: Path) -> list[Path]:
        names = {file.name for file in folder.iterdir() if not file.name.startswith(".")}
        # Compression removes a file only when its copy is whole.
        found = {n: FILE_NAME.fullmatch(n) for n in names - {f"{name}.zstd" for name in names}}
        parts = sorted((m[1], m[3], int(m[2] or -1), n) for n, m in found.items() if m)
        if not parts:
            raise SymtrackError(f"{folder} is not a bag: it has no .mcap or .db3 file")
        if len({part[:2] for part in parts}) > 1:
            files = ", ".join(part[3] for part in parts[:10])
            raise SymtrackError(f"{folder} holds several bags: give one of {files}")
        with contextlib.suppress(OSError, SymtrackError, LookupError, TypeError):  # it is optional
            self._read_metadata(folder / "metadata.yaml", names)
        return [folder / part[3] for part in parts]

    def _read_metadata(self, path: Path, names: set[str]) -> None:
        told = parse_yaml(read_at_most(path, 16 << 20), path, 200_000)[
            "rosbag2_bagfile_information"
        ]
        for listed in told["relative_file_paths"]:
            if Path(listed).name not in names:
                self._lost(f"{Path(listed).name}, a part of the bag, is missing")
        for entry in [] if self.cut_short else told["topics_with_message_count"]:
            topic, count = entry["topic_metadata"], entry["message_count"]
            if isinstance(count, int):
                self.counts[Topic(str(topic["name"]), str(topic["type"]))] = count

    def _lost(self, note: str) -> None:
        self.cut_short = True
        self.notes += [note] * (note not in self.notes)

    def _cut(self, name: str) -> None:
        self._lost(f"{name} was cut short or never closed; everything up to the cut was read")

    def _damaged(self, name: str) -> None:
        self._lost(f"{name} has damaged stretches, which were left out")

    def _mcap(self, path: Path, name: str) -> Iterator[Message]:
        channels = _Channels()
        topics = channels.topics
        closed, damaged, count, stated = False, False, 0, 0

        def walk(stream: IO[bytes], nested: bool) -> Iterator[Message]:
            nonlocal closed, damaged, count, stated
            for opcode, body, whole in _records(stream):
                if opcode == _MESSAGE and whole:
                    channel, time = _MESSAGE_HEAD.unpack_from(body)
                    if channel in topics:
                        count += 1
                        yield topics[channel], time, body[_MESSAGE_HEAD.size :]
                elif opcode == _CHUNK and not nested:
                    damaged |= (content := _chunk(body, whole)) is None
                    yield from walk(io.BytesIO(content or b""), True)
                elif opcode in (_SCHEMA, _CHANNEL) and whole:
                    channels.add(opcode, body)
                elif opcode == _STATISTICS and whole and not nested:
                    stated = int.from_bytes(body[:8], "little")
                elif opcode == _FOOTER and not nested:
                    closed = True
                    return

        with path.open("rb") as file, contextlib.suppress(struct.error):
            if not _MCAP_MAGIC.startswith(file.read(len(_MCAP_MAGIC))):
                raise SymtrackError(f"{name} is not an MCAP file")
            yield from walk(file, False)
        if damaged or count < stated:  # no checksum covers a record's opcode or length
            self._damaged(name)
        if not closed:
            self._cut(name)

    def _sqlite(self, path: Path, name: str) -> Iterator[Message]:
        read = False
        if journals := _journals(path):
            self._cut(name)
        options = "" if journals else "?immutable=1"
        try:
            uri = path.resolve().as_uri() + options
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
                db.text_factory = lambda text: text.decode(errors="replace")
                db.execute("PRAGMA writable_schema = ON")  # or a short file is refused whole
                rows = db.execute("SELECT id, name, type, serialization_format FROM topics")
                topics = {key: Topic(str(n), _kind(str(t), str(f))) for key, n, t, f in rows}
                # SQLite lets a cell hold any type.
                query = "SELECT topic_id, CAST(timestamp AS INTEGER), data FROM messages"
                for key, time, data in db.execute(query):
                    if key in topics and isinstance(data, bytes):
                        read = True
                        yield topics[key], time or 0, data
                    else:
                        self._damaged(name)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # errors quote the schema
            if not read and len(self._files) == 1:
                raise SymtrackError(f"{name} is damaged or is not a bag: {error!s:.200}") from None
            self._cut(name)


def plain_message(topic: Topic, data: bytes) -> bytes:
    """rosbag2 can compress each message; CDR itself never begins as zstd does."""
    if data.startswith(_ZSTD_MAGIC):
        data = _salvaged(zstandard.open(io.BytesIO(data)), LARGEST_MESSAGE + 1)
    if len(data) > LARGEST_MESSAGE:
        raise SymtrackError(
            f"a message of {topic.name} is over the limit of {LARGEST_MESSAGE >> 20} MiB"
        )
    return data


def _summarised_counts(path: Path) -> Counter[Topic]:
    """From the summary that ends a closed MCAP file, if they add up to its total."""
    channels, counts = _Channels(), Counter[Topic]()
    with path.open("rb") as file, contextlib.suppress(struct.error, OSError, KeyError):
        file.seek(-_ENDING.size, os.SEEK_END)
        start, magic = _ENDING.unpack(file.read())
        if magic == _MCAP_MAGIC and 0 < start < file.tell():
            file.seek(start)
            stated, total = [], 0
            for opcode, body, _ in _records(file):
                if opcode in (_SCHEMA, _CHANNEL):
                    channels.add(opcode, body)
                elif opcode == _STATISTICS:
                    total, size = _TOTALS.unpack_from(body)
                    stated = list(struct.iter_unpack("<HQ", body[_TOTALS.size :][:size]))
            if total == sum(count for _, count in stated):
                for channel, count in stated:
                    counts[channels.topics[channel]] += count
    return counts


def _kind(name: str, encoding: str) -> str:
    return name if encoding == "cdr" else f"{name} in {encoding}"


def _journals(path: Path) -> list[Path]:
    """What SQLite leaves beside a database that was not closed."""
    files = (path.with_name(path.name + suffix) for suffix in ("-wal", "-journal"))
    return [file for file in files if file.is_file() and file.stat().st_size]


def _unpacked(file: Path, scratch: Path) -> Path:
    """A copy, where reading needs one: the user's files are never changed."""
    if file.suffix.lower() == ".zstd":
        with zstandard.open(file) as packed, (scratch / file.stem).open("wb") as plain:
            most = max(LARGEST_MESSAGE, MOST_EXPANSION * file.stat().st_size)
            for piece in _pieces(packed):
                if (most := most - plain.write(piece)) < 0:
                    raise SymtrackError(
                        f"{file} unpacks to over the limit of {MOST_EXPANSION} times its size: "
                        "if that is right, unpack it with zstd first"
                    )
        return scratch / file.stem
    if file.suffix.lower() == ".db3" and (_journals(file) or _torn_page(file)):
        for each in file, *_journals(file):
            shutil.copyfile(each, scratch / each.name)
        return scratch / file.name
    return file


def _torn_page(database: Path) -> int:
    """Bytes after the last whole page. SQLite would fill them up with zeros, and read those."""
    with database.open("rb") as file:
        header = file.read(18)
    size = int.from_bytes(header[16:], "big") if header.startswith(b"SQLite format 3") else 0
    return database.stat().st_size % (1 << 16 if size == 1 else size or 1)


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """Up to the end, or to damage."""
    with contextlib.suppress(zstandard.ZstdError, EOFError, RuntimeError):
        while piece := stream.read(1 << 15):
            yield piece


def _salvaged(stream: IO[bytes], most: int) -> bytes:
    content = io.BytesIO()  # which gives its bytes without a copy
    for piece in _pieces(stream):
        content.write(piece)
        if content.tell() >= most:
            break
    return content.getvalue()


def _records(stream: IO[bytes]) -> Iterator[tuple[int, bytes, bool]]:
    """Opcode, body, and whether that is whole. A power cut can leave a tail of zeros."""
    read, size, unpack = stream.read, _RECORD.size, _RECORD.unpack
    head = read(size)
    while len(head) == size:
        opcode, length = unpack(head)
        if not opcode or length > LARGEST_RECORD:
            return
        body, head = read(length), read(size)
        yield opcode, body, len(body) == length and head[:1] != b"\0"


def _text(body: bytes, start: int) -> tuple[str, int]:
    end = start + 4 + struct.unpack_from("<I", body, start)[0]
    return body[start + 4 : end].decode(errors="replace"), end


def _chunk(body: bytes, whole: bool) -> bytes | None:
    """Its records, or None if they are damaged."""
    (size, checksum), (compression, end) = struct.unpack_from("<QI", body, 16), _text(body, 28)
    if compression not in _UNPACKERS or size > LARGEST_RECORD:
        return None
    content = body[end + 8 :]
    if compression:
        content = _salvaged(_UNPACKERS[compression](io.BytesIO(content)), size)
    intact = len(content) == size and not (checksum and checksum != zlib.crc32(content))
    return content if intact or not whole else None
