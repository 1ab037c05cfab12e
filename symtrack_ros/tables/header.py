"""Finds where a file's table begins: its header, its units and its delimiter."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from symtrack_ros import headings
from symtrack_ros.errors import SymtrackError
from symtrack_ros.tables.lines import (
    DELIMITERS,
    NUMBER,
    Block,
    Row,
    error_at,
    holds_numbers,
    read_blocks,
    split_rows,
    trimmed,
)

HEAD_LINES = 1000  # that are not empty; the header and the first row must be among them
SPREADSHEET_ERROR = re.compile(r"#(?:[^\W\d]+(?:/0)?[!?]|N/[AD]\b|NV\b|#{2,}(?=[\t;|,]|$))")
_MOST_HEADER_LINES = 20  # a quoted heading may have a line break


class Table(NamedTuple):
    path: Path
    delimiter: str
    names: list[str]  # as the header has them; none if there is no header
    units: list[str]  # for each name, from a row of units; otherwise empty
    header_line: int
    titles: list[tuple[int, str]]  # each line above the header, and each comment above the rows
    head: Block  # the first lines below the header
    body: Iterator[Block]  # all lines below the header; it can be read once

    def heading(self, column: int) -> str:
        """Return a column's name with its unit, wherever the table states that."""
        name, unit = self.names[column], self.units[column]
        stated = headings.words(unit)
        if not stated or headings.words(name)[-len(stated) :] == stated:
            return name
        return f"{name} ({unit.strip('()[]')})"

    def require_no_unit_in_titles(self, name: str, units: headings.Units, remedy: str) -> None:
        """Refuse to read a column as SI when a title or a comment speaks of another unit."""
        for line, title in self.titles:
            if unit := headings.unit_mentioned(title, units):
                problem = f"it mentions {unit}, and the column {name!r:.40} has no unit: {remedy}"
                raise error_at(self.path, line, problem)


class _Header(NamedTuple):
    place: int  # among the lines of the head
    delimiter: str
    names: list[str]


def is_comment(line: str) -> bool:
    text = line.lstrip()
    return text.startswith("#") and not SPREADSHEET_ERROR.match(text)


def find_table(path: Path, content: IO[bytes], is_wanted: Callable[[str], bool]) -> Table:
    """Find the header, which is the line above the numbers that has three wanted headings.

    Failing that, it is a line with as many cells as the first row, for the caller to refuse.
    """
    blocks = read_blocks(path, content)
    first = next(blocks, Block([], []))
    head = _Head(path, first)
    header, row = head.named_header(is_wanted)
    if header is None and row is not None:
        header = head.unnamed_header(row)
    if header is None and row is None:
        raise SymtrackError(f"{path}: no row of three or more numbers was found")
    delimiter = head.delimiter(header, row)

    start, names, units = row or 0, [], []
    if header:
        start, names = head.end_of(header), header.names
        units = head.units(start, [delimiter, header.delimiter], len(names))
        start += bool(units)
        head.require_no_row_above(header, delimiter)
    above = range(header.place if header else start)
    comments = (i for i in range(start, row or 0) if is_comment(first.lines[i]))
    titles = [(first.numbers[i], first.lines[i]) for i in itertools.chain(above, comments)]
    rest = Block(first.numbers[start:], first.lines[start:], first.ended)
    return Table(
        path,
        delimiter,
        names,
        units or [""] * len(names),
        first.numbers[header.place] if header else 0,
        titles,
        Block(rest.numbers[:HEAD_LINES], rest.lines[:HEAD_LINES]),
        itertools.chain([rest], blocks),
    )


class _Head:
    """The first lines of a file, which are addressed by their place among those not empty."""

    def __init__(self, path: Path, block: Block) -> None:
        self._path, self._numbers = path, block.numbers[:HEAD_LINES]
        self._lines = [line.replace("\0", "?") for line in block.lines[:HEAD_LINES]]

    def named_header(self, is_wanted: Callable[[str], bool]) -> tuple[_Header | None, int | None]:
        """Return the header, and the place of the first row of numbers below it or in the file."""
        header, first_row = None, None
        for place, line in enumerate(self._lines):
            if is_comment(line):
                if first_row is not None or (header and not is_comment(self._lines[header.place])):
                    continue
            elif self._delimiter_of(place, DELIMITERS):
                if header:
                    return header, place
                first_row = place if first_row is None else first_row
                continue
            for delimiter in DELIMITERS:
                if sum(map(is_wanted, names := self._names(place, delimiter))) >= 3:
                    header = _Header(place, delimiter, names)
                    break
        return header, None if header else first_row

    def unnamed_header(self, row: int) -> _Header | None:
        """Return the first line above the numbers that has a cell for each of their columns."""
        delimiter = self.delimiter(None, row)
        width = len(trimmed(next(self._rows(row, delimiter)).cells))
        for place in range(row):
            names = self._names(place, delimiter)
            switched_off = is_comment(self._lines[place]) and holds_numbers(names)
            if len(names) == width and not switched_off:
                return _Header(place, delimiter, names)
        return None

    def delimiter(self, header: _Header | None, row: int | None) -> str:
        """Return what parts the numbers. NumPy's `savetxt` may part its header otherwise."""
        preferred = header.delimiter if header else ""
        return preferred if row is None else self._delimiter_of(row, preferred + DELIMITERS)

    def end_of(self, header: _Header) -> int:
        """Return the place of the first line below the header."""
        cells = next(self._rows(header.place, header.delimiter)).cells
        if not any("\n" in cell for cell in cells):
            return header.place + 1
        below = next(itertools.islice(self._rows(header.place, header.delimiter), 1, None), None)
        return bisect.bisect_left(self._numbers, below.line) if below else len(self._lines)

    def units(self, place: int, delimiters: list[str], width: int) -> list[str]:
        """Return the cells of a row that has units and no number, or none if it is no such row."""
        for delimiter in delimiters if place < len(self._lines) else ():
            if len(cells := next(self._rows(place, delimiter)).cells) < 3:
                continue
            cells = trimmed(cells)
            filled = [cell for cell in cells if headings.words(cell)]
            known = sum(map(headings.is_unit, filled))
            aligned = len(cells) == width or (len(cells) < width and delimiter != " ")
            has_units = cells and known >= min(2, len(filled))  # a dash stands for no unit
            if aligned and has_units and not any(map(NUMBER.match, cells)):
                return cells + [""] * (width - len(cells))
        return []

    def require_no_row_above(self, header: _Header, delimiter: str) -> None:
        for place in range(header.place):
            cells = self._names(place, delimiter)
            is_row = holds_numbers(cells) and len(cells) == len(header.names)
            if is_row and not is_comment(self._lines[place]):
                raise error_at(
                    self._path,
                    self._numbers[place],
                    f"this row is above the header in line {self._numbers[header.place]}: "
                    "move the header to the top",
                )

    def _rows(self, place: int, delimiter: str) -> Iterator[Row]:
        """Yield the rows from that place on, the first without any # that it begins with."""
        span = slice(place, place + _MOST_HEADER_LINES)
        lines = self._lines[span]
        if is_comment(lines[0]):
            lines[0] = lines[0].lstrip().lstrip("#")
        return split_rows(self._path, Block(self._numbers[span], lines), delimiter)

    def _delimiter_of(self, place: int, delimiters: str) -> str:
        """Return the first of them that parts this line into numbers, if any does."""
        line = self._lines[place]
        present = (each for each in delimiters if each in line)
        return next((x for x in present if holds_numbers(next(self._rows(place, x)).cells)), "")

    def _names(self, place: int, delimiter: str) -> list[str]:
        names: list[str] = []
        for cell in trimmed(next(self._rows(place, delimiter)).cells):
            # Where spaces part the cells, `x (mm)` is still one heading.
            if delimiter == " " and names and cell.startswith(("(", "[")):
                names[-1] += f" {cell}"
            else:
                names.append(" ".join(cell.split()))
        return names
