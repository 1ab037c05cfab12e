"""Tables of numbers in text files, as programs write them and as spreadsheets save them."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydantic_core

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import read_at_most, replacing
from symtrack_ros.geometry import Floats

_DELIMITERS = "\t;|, "  # the first that parts a line's numbers; a comma may also be a decimal mark
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBERS = re.compile(_NUMBER)
_COMMENT = re.compile(r" *#(?![A-Z/0]+[!?]|N/A)")  # and not a spreadsheet's #REF!
_LENGTH = r"[cmk]?m|ft|feet|in|inch(?:es)?|(?:centi|milli)?met(?:er|re)s"
_OTHER = r"-|[munµμ]?s|sec(?:onds)?|min(?:utes)?|Nm?|rad(?:ians)?|deg(?:rees)?|°|\w+/\S+"
_LENGTH_UNIT = re.compile(rf"[(\[]?(?:{_LENGTH})[)\]]?", re.IGNORECASE)
_UNIT = re.compile(rf"[(\[]?(?:{_LENGTH}|{_OTHER})?[)\]]?", re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\t;|,\n])"(?:[^"]|""){0,1000}"(?![^\t;|,\n])')  # a whole cell
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # a thousand times more in English
_NO_NUMBER = re.compile(r"[-+]?(nan|inf)", re.IGNORECASE)
_GAP = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|<na>|", re.IGNORECASE)  # to pandas
_LONGEST_LINE = _HEAD_BYTES = 1 << 18
_MOST_TITLES = 50


class Table(NamedTuple):
    path: Path
    delimiter: str
    headers: list[list[str]]  # each way to read a line above the numbers as one, likeliest first
    units: list[str]  # from a row of their own; each heading ends in its column's
    has_headings: bool  # whether a line has a cell of text for each column, as a title has not
    rows: list[list[str]]
    lines: list[int]  # where each row is in the file

    def error(self, row: int, problem: str) -> SymtrackError:
        return SymtrackError(f"{self.path}, line {self.lines[row]}: {problem}")

    def _chosen(self, columns: Sequence[int]) -> list[list[str]]:
        return [[row[c] if c < len(row) else "" for c in columns] for row in self.rows]

    def decimal_mark(self, columns: Sequence[int]) -> str:
        cells = self._chosen(columns)
        marked = [(i, cell) for i, row in enumerate(cells) for cell in row if "," in cell]
        points = any("." in cell for row in cells for cell in row)
        if marked and (points or all(_GROUPED.fullmatch(cell) for _, cell in marked)):
            index, cell = marked[0]
            raise self.error(
                index,
                f"the comma in {cell:.40} may mark decimals or thousands: use a decimal point",
            )
        return "," if marked else "."

    def numbers(self, columns: Sequence[int]) -> Floats:
        """(rows, columns). An empty cell is NaN."""
        cells = self._chosen(columns)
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
    return _parse(path, whole_lines.rstrip(b"\0"), _HEAD_BYTES)


def read_body(
    head: Table, columns: Sequence[int], most_rows: int
) -> tuple[dict[int, bytearray], str]:
    """Each column's float64s; and a note, if a part of the file is lost."""
    import pandas  # slow to import, and only long tables need it

    path, width = head.path, max(map(len, head.rows))
    too_long = SymtrackError(f"{path}: over the limit of {most_rows:,} rows")
    may_be_too_long = path.stat().st_size * len(head.rows) / _HEAD_BYTES > most_rows / 2
    if may_be_too_long and _count_rows(path) - (head.lines[0] - 1) > most_rows:
        raise too_long
    parts, mark = {column: bytearray() for column in columns}, head.decimal_mark(columns)
    try:
        with (
            _Body(head) as body,
            pandas.read_csv(
                body,
                sep=r"\s+" if head.delimiter == " " else head.delimiter,
                decimal=mark,
                names=range(max(columns) + 1),
                usecols=list(parts),
                index_col=False,
                dtype=float,
                skipinitialspace=True,
                chunksize=min(1 << 15, (1 << 22) // width),  # it pads short rows
            ) as chunks,
        ):
            for chunk in chunks:
                if len(chunk) and chunk.index[-1] >= most_rows:
                    raise too_long
                for column, numbers in parts.items():
                    numbers += chunk[column].to_numpy().tobytes()
    except ValueError as error:
        raise _first_text(head, columns, mark) or SymtrackError(
            f"{path} is not a CSV file: {' '.join(str(error).split()):.200}"
        ) from None
    return parts, body.loss


def _count_rows(path: Path) -> int:
    """Lines that are not empty, in a tenth of the time that parsing takes and with no memory."""
    count = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20) + file.readline(_LONGEST_LINE):
            codes = np.frombuffer(block, np.uint8)
            ends = (codes == ord("\n")) | (codes == ord("\r"))
            count += int(np.count_nonzero(ends[1:] > ends[:-1]))
    return count


class _Body(io.TextIOWrapper):
    """A table's lines from its first row on, with comments and damaged lines emptied.

    pandas would take any # for a comment, and so lose every cell after `lap #2` or `#DIV/0!`.
    """

    def __init__(self, head: Table) -> None:
        super().__init__(head.path.open("rb"), encoding="utf-8-sig", errors="replace")
        self._head, self.loss = head, ""
        mark = r" \t" if head.delimiter == " " else re.escape(head.delimiter)
        start = rf"[{mark}]" + " *" * (head.delimiter != " ")
        self._remark = re.compile(rf'({start}(?:{_NUMBER} *|(?=# )))#[^"]*$')
        self._error = re.compile(rf'(^ *|{start})#[^{mark}"]*')
        for _ in range(head.lines[0] - 1):
            self.readline()

    def read(self, size: int | None = -1) -> str:
        """Whole lines, however many are asked for."""
        while text := super().read(_LONGEST_LINE) + self.readline(_LONGEST_LINE):
            last = text[text.rfind("\n") + 1 :]
            if len(last) >= _LONGEST_LINE and "\0" not in last:
                raise _long_line(self._head.path)
            if _is_cut(self._head, last):
                self.loss = self.loss or "was cut short; its last line was left out"
                text = text.removesuffix(last)
            if "#" in text or "\0" in text:
                text = "\n".join(map(self._cleaned, text.split("\n")))
            if text:
                return text.replace("−", "-")
        return ""

    def _cleaned(self, line: str) -> str:
        if "\0" in line:  # after a power cut, zeros can join the halves of two rows
            self.loss = "has damaged stretches, which were left out"
            return ""
        if "#" not in line:
            return line
        if _COMMENT.match(line):
            return ""
        return self._error.sub(r"\1nan", self._remark.sub(r"\1", line))


def _long_line(path: Path) -> SymtrackError:
    return SymtrackError(f"{path}: a line is over the limit of {_LONGEST_LINE >> 10} KiB")


def _is_cut(head: Table, last_line: str) -> bool:
    """Of one with no end of line: whether it lacks cells, or its last is unusually short."""
    text = last_line.strip()
    if not text or _COMMENT.match(text):
        return False
    cells = [cell for cell in text.split(head.delimiter) if cell or head.delimiter != " "]
    widths = [len(row[-1].lstrip("-")) for row in head.rows[:-1] if len(row) == len(cells)]
    short = len(cells[-1].strip().lstrip("-")) < min(widths, default=0)
    return short or "\0" in text or len(cells) < len(head.rows[0]) or text[-1] in "-+.eE"


def _first_text(head: Table, columns: Sequence[int], mark: str) -> SymtrackError | None:
    """pandas names neither the line nor, with decimal commas, the right cell."""
    number = re.compile(_NUMBER.replace("[.,]", f"[{mark}]"), re.ASCII)
    with _Body(head) as body:
        lines = (line for text in iter(body.read, "") for line in io.StringIO(text))
        for n, line in enumerate(lines, head.lines[0]):
            row = _cells(head.path, line, head.delimiter)
            for cell in (row[column] for column in columns if column < len(row)):
                if not (number.fullmatch(cell) or _GAP.fullmatch(cell)):
                    like = " like those before it" * bool(_NUMBERS.fullmatch(cell))
                    return SymtrackError(
                        f"{head.path}, line {n}: {cell!r:.40} is not a number{like}"
                    )
    return None


def _cells(path: Path, line: str, delimiter: str) -> list[str]:
    """Up to the last that is not empty."""
    if len(line) > _LONGEST_LINE:
        raise _long_line(path)
    try:
        row = next(csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise SymtrackError(f"{path} is not a CSV file: {error}") from None
    row = [cell.strip() for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def _is_numbers(row: list[str]) -> bool:
    count = sum(bool(_NUMBERS.fullmatch(cell) or _NO_NUMBER.fullmatch(cell)) for cell in row)
    return count >= 3 and 2 * count >= sum(map(bool, row))


def _parse(path: Path, content: bytes, most_rows: int) -> Table:
    try:
        text = content.decode("utf-8-sig").replace("−", "-")
    except UnicodeDecodeError:
        raise SymtrackError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    lines = _filled(text)
    above: collections.deque[tuple[int, str]] = collections.deque(maxlen=_MOST_TITLES)
    delimiter, titles = "", 0
    for first in lines:
        if not _COMMENT.match(first[1]):
            fitting = (d for d in _DELIMITERS if _is_numbers(_cells(path, first[1], d)))
            if (delimiter := next(fitting, "")) or (titles := titles + 1) == _MOST_TITLES:
                break
        above.append(first)
    if not delimiter:
        raise SymtrackError(f"{path}: no row of three or more numbers was found")
    live = (each for each in itertools.chain([first], lines) if not _COMMENT.match(each[1]))
    body = list(itertools.islice(live, most_rows + 1))
    if len(body) > most_rows:
        raise SymtrackError(f"{path}: over the limit of {most_rows} rows")
    rows = [_cells(path, line, delimiter) for _, line in body]
    headers, has_headings = [], False
    for n, line in reversed(above):
        for mark in dict.fromkeys(delimiter + _DELIMITERS):
            row = _cells(path, line.lstrip("#"), mark)
            row = _with_their_units(row) if mark == " " else row
            numbers = [bool(_NUMBERS.fullmatch(cell)) for cell in row]
            if not (any(numbers[:1]) or sum(numbers) > 1):
                headers += [row] * (len(row) >= 3)
                has_headings |= len(row) == len(rows[0]) and (mark != " " or delimiter == " ")
            elif mark == delimiter and not _COMMENT.match(line):  # damage must not pass for a title
                raise SymtrackError(f"{path}, line {n}: expected three or more numbers")
    units = []
    if headers and _is_units(headers[0]):
        units = [cell if _UNIT.fullmatch(cell) else "" for cell in headers[0]]
        headers = [
            [" ".join(pair) for pair in itertools.zip_longest(names, units, fillvalue="")]
            for names in headers
            if names != headers[0]
        ]
    return Table(path, delimiter, headers, units, has_headings, rows, [n for n, _ in body])


def _filled(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, by number. A quoted cell's line breaks become spaces."""

    def joined(cell: re.Match[str]) -> str:
        """Unless it holds rows, as the text between two ditto marks does."""
        rows = "\n" in cell[0] and any(len(_NUMBERS.findall(x)) >= 3 for x in cell[0].split("\n"))
        return cell[0] if rows else cell[0].replace("\n", "\r")

    n = 1
    for line in io.StringIO(_QUOTED.sub(joined, text.replace("\r\n", "\n").replace("\r", "\n"))):
        if line.strip(_DELIMITERS + '"\n'):
            yield n, line.replace("\r", " ")
        n += 1 + line.count("\r")


def _with_their_units(words: list[str]) -> list[str]:
    """Where spaces part the cells, `x (mm)` is still one heading."""
    names: list[str] = []
    for word in words:
        if names and word[:1] in ("(", "[") and names[-1][:1] not in ("(", "["):
            names[-1] += f" {word}"
        else:
            names.append(word)
    return names


def _is_units(row: list[str]) -> bool:
    """Those of x, y and z settle it, whatever the other columns have."""
    lengths = sum(bool(_LENGTH_UNIT.fullmatch(cell)) for cell in row)
    return lengths >= 3 or all(_UNIT.fullmatch(cell) for cell in row)


def write_table(path: Path, header: Sequence[str], blocks: Iterable[Floats]) -> None:
    """Each number in the fewest digits that read back as it."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(",".join(header).encode() + b"\n")
        for block in blocks:  # JSON's writer is several times as fast as NumPy's
            file.write(pydantic_core.to_json(block.tolist())[2:-2].replace(b"],[", b"\n") + b"\n")
