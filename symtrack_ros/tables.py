"""Tables of numbers in text files, as programs write them and as spreadsheets save them."""

import csv
import io
import mmap
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydantic_core
from numpy.typing import NDArray

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import read_at_most, replacing

_DELIMITERS = "\t;|, "  # the first that parts a line's numbers; a comma may also be a decimal mark
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBERS = re.compile(_NUMBER)
_COMMENT = re.compile(r" *#(?![A-Z/0]+[!?]|N/A)")  # and not a spreadsheet's #REF!
_UNIT = re.compile(r"[(\[]?(-|[cm]?m|[munµ]?s|N|rad|deg|°|\w+/\S+?)?[)\]]?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # a thousand times more in English
_NO_NUMBER = re.compile(r"[-+]?(nan|inf)", re.IGNORECASE)
_HEAD_BYTES = 1 << 18


class Table(NamedTuple):
    path: Path
    delimiter: str
    headers: list[list[str]]  # each way to read a line above the numbers as one, likeliest first
    has_headings: bool  # whether a line has a cell of text for each column, as a title has not
    rows: list[list[str]]
    lines: list[int]  # where each row is in the file

    def error(self, row: int, problem: str) -> SymtrackError:
        return SymtrackError(f"{self.path}, line {self.lines[row]}: {problem}")

    def _cells(self, columns: Sequence[int]) -> list[list[str]]:
        return [[row[c] if c < len(row) else "" for c in columns] for row in self.rows]

    def decimal_mark(self, columns: Sequence[int]) -> str:
        cells = self._cells(columns)
        marked = [(i, cell) for i, row in enumerate(cells) for cell in row if "," in cell]
        points = any("." in cell for row in cells for cell in row)
        if marked and (points or all(_GROUPED.fullmatch(cell) for _, cell in marked)):
            index, cell = marked[0]
            raise self.error(
                index,
                f"the comma in {cell:.40} may mark decimals or thousands: use a decimal point",
            )
        return "," if marked else "."

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """(rows, columns). An empty cell is NaN."""
        cells = self._cells(columns)
        for index, row in enumerate(cells):
            for cell in row:
                if cell and not _NUMBERS.fullmatch(cell):
                    raise self.error(index, f"{cell!r:.40} is not a number")
        mark = self.decimal_mark(columns)
        return np.array([[float(x.replace(mark, ".") or "nan") for x in row] for row in cells])


def read_table(path: Path, most_rows: int, most_bytes: int) -> Table:
    """Skips titles, empty rows and # comments. The rows begin at the first with three numbers."""
    return _parse(path, read_at_most(path, most_bytes), most_rows)


def read_head(path: Path) -> Table:
    """The first rows of a table of any length."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    whole_lines = head if len(head) < _HEAD_BYTES else head[: max(map(head.rfind, b"\r\n"))]
    whole_lines = whole_lines.rstrip(b"\0")
    return _parse(path, whole_lines, _HEAD_BYTES)


def read_body(
    head: Table, columns: Sequence[int], most_rows: int
) -> tuple[dict[int, bytearray], bool]:
    """Each column's float64s; and whether the file ends within a row, which is left out."""
    import pandas  # slow to import, and only long tables need it

    path, width = head.path, max(*map(len, head.rows), max(columns) + 1)
    parts = {column: bytearray() for column in columns}
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        end = 1 + content.rfind(b"\n")
        if cut := bool(end) and _is_cut(head, content[end : end + _HEAD_BYTES]):
            content = mmap.mmap(file.fileno(), end, access=mmap.ACCESS_READ)
    try:
        with pandas.read_csv(
            content if cut else path,
            sep=r"\s+" if head.delimiter == " " else head.delimiter,
            decimal=head.decimal_mark(columns),
            skiprows=head.lines[0] - 1,
            names=range(width),
            usecols=list(parts),
            index_col=False,
            dtype=float,
            comment="#",
            skipinitialspace=True,
            encoding="utf-8-sig",
            chunksize=1 << 15,
        ) as chunks:
            for chunk in chunks:
                if len(chunk) and chunk.index[-1] >= most_rows:
                    raise SymtrackError(f"{path}: over the limit of {most_rows:,} rows")
                for column, numbers in parts.items():
                    numbers += chunk[column].to_numpy().tobytes()
    except ValueError as error:
        if not (found := re.search(r"convert string to float: '(.*)'", str(error))):
            raise SymtrackError(f"{path} is not a CSV file in UTF-8: {error}".strip()) from None
        raise _first_text(head, columns, found[1]) from None
    return parts, cut


def _is_cut(head: Table, last_line: bytes) -> bool:
    """Of one with no end of line: whether it lacks cells, or its last is unusually short."""
    text = last_line.decode(errors="replace").strip()
    cells = [cell for cell in text.split(head.delimiter) if cell or head.delimiter != " "]
    if not text or _COMMENT.match(text):
        return False
    widths = [len(row[-1].lstrip("-")) for row in head.rows[:-1] if len(row) == len(cells)]
    short = len(cells[-1].strip().lstrip("-")) < min(widths, default=0)
    return short or "\0" in text or len(cells) < len(head.rows[0]) or text[-1] in "-+.eE"


def _first_text(head: Table, columns: Sequence[int], suspect: str) -> SymtrackError:
    """pandas names neither the line nor, with decimal commas, the right cell."""
    with head.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(file, delimiter=head.delimiter, skipinitialspace=True)
        for row in rows:
            for cell in (row[column].strip() for column in columns if column < len(row)):
                if rows.line_num < head.lines[0] or _COMMENT.match(row[0]):
                    break
                if cell and not (_NUMBERS.fullmatch(cell) or _NO_NUMBER.fullmatch(cell)):
                    return SymtrackError(
                        f"{head.path}, line {rows.line_num}: {cell!r:.40} is not a number"
                    )
    return SymtrackError(f"{head.path}: {suspect!r:.40} is not a number like those before it")


def _parse(path: Path, content: bytes, most_rows: int) -> Table:
    try:
        text = content.decode("utf-8-sig").replace("−", "-")
    except UnicodeDecodeError:
        raise SymtrackError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    lines = io.StringIO(text, newline=None).readlines()

    def cells(line: str, delimiter: str) -> list[str]:
        try:
            row = next(
                csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True), []
            )
        except csv.Error as error:
            raise SymtrackError(f"{path} is not a CSV file: {error}") from None
        row = [cell.strip() for cell in row]
        return row[: max((index + 1 for index, cell in enumerate(row) if cell), default=0)]

    def is_numbers(row: list[str]) -> bool:
        count = sum(bool(_NUMBERS.fullmatch(cell) or _NO_NUMBER.fullmatch(cell)) for cell in row)
        return count >= 3 and 2 * count >= sum(map(bool, row))

    filled = [(n, line) for n, line in enumerate(lines, 1) if line.strip(_DELIMITERS + '"\n')]
    live = [(n, line) for n, line in filled if not _COMMENT.match(line)]
    starts = ((n, d) for n, line in live[:50] for d in _DELIMITERS if is_numbers(cells(line, d)))
    first, delimiter = next(starts, (0, ""))
    if not first:
        raise SymtrackError(f"{path}: no row of three or more numbers was found")
    body = [(n, line) for n, line in live if n >= first]
    if len(body) > most_rows:
        raise SymtrackError(f"{path}: over the limit of {most_rows} rows")
    rows, headers, has_headings = [cells(line, delimiter) for _, line in body], [], False
    for n, line in reversed([(n, line) for n, line in filled if n < first][-50:]):
        for mark in delimiter + _DELIMITERS:
            row = cells(line.lstrip("#"), mark)
            numbers = [bool(_NUMBERS.fullmatch(cell)) for cell in row]
            if not (any(numbers[:1]) or sum(numbers) > 1):
                headers += [row] * (len(row) >= 3)
                has_headings |= len(row) == len(rows[0]) and (mark != " " or delimiter == " ")
            elif mark == delimiter and not _COMMENT.match(line):  # damage must not pass for a title
                raise SymtrackError(f"{path}, line {n}: expected three or more numbers")
    if headers and all(_UNIT.fullmatch(cell) for cell in headers[0]):
        units, headers = headers[0], [row for row in headers if row != headers[0]]
        headers = [
            list(map(" ".join, zip_longest(names, units, fillvalue=""))) for names in headers
        ]
    return Table(path, delimiter, headers, has_headings, rows, [n for n, _ in body])


def write_table(path: Path, header: Sequence[str], blocks: Iterable[NDArray[np.float64]]) -> None:
    """Each number in the fewest digits that read back as it."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(",".join(header).encode() + b"\n")
        for block in blocks:  # JSON's writer is several times as fast as NumPy's
            file.write(pydantic_core.to_json(block.tolist())[2:-2].replace(b"],[", b"\n") + b"\n")
