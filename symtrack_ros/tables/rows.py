"""Reads the rows below a header. Each line is a row or a comment, or is named in an error."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from symtrack_ros import headings
from symtrack_ros.geometry import Floats
from symtrack_ros.tables.header import SPREADSHEET_ERROR, Table, is_comment
from symtrack_ros.tables.lines import (
    NUMBER,
    Block,
    Row,
    error_at,
    holds_numbers,
    split_rows,
    trimmed,
)

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # a thousand times more in English
_GAP = re.compile(r"[-+]?(?:nan|inf|infinity)|n/?a|null|none|<na>", re.IGNORECASE)
_REMARK_AFTER_A_NUMBER = re.compile(rf"({NUMBER.pattern})? *#.*", re.DOTALL)
_REMARKS = {"name", "label", "comment", "comments", "note", "notes", "remark", "remarks"}
_REMARKS |= {"description", "event"}


def is_remark(heading: str) -> bool:
    return heading.lower() in _REMARKS


class RowReader:
    """Reads some of a table's columns. Without a header, a row must have just those."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self.table, self.columns = table, list(columns)
        self.width = len(table.names) or len(columns)
        self.fewest_cells = self.width
        # A cell that is left out in the middle would shift the rest, so only remarks may be.
        while table.names and is_remark(table.names[self.fewest_cells - 1]):
            if self.fewest_cells - 1 in columns:
                break
            self.fewest_cells -= 1

    def without_comments(self, block: Block) -> Block:
        if not any("#" in line for line in block.lines):
            return block
        kept = []
        for index, line in enumerate(block.lines):
            if not is_comment(line):
                kept.append(index)
            elif 0 not in self.columns and self._could_be_a_row(line):
                raise error_at(
                    self.table.path,
                    block.numbers[index],
                    f"{line.strip()!r:.40} may be a comment, or a row whose label begins with #: "
                    "delete the line, or the #",
                )
        ended = block.ended or kept[-1:] != [len(block.lines) - 1]
        return Block([block.numbers[i] for i in kept], [block.lines[i] for i in kept], ended)

    def _could_be_a_row(self, line: str) -> bool:
        cells = [cell.strip() for cell in line.replace("#", "").split(self.table.delimiter)]
        is_whole = self.table.delimiter != " " and len(cells) >= self.fewest_cells
        return holds_numbers(cells) or (is_whole and any(map(NUMBER.fullmatch, cells)))

    def rows(self, block: Block) -> Iterator[Row]:
        """Yield the rows of a block that has no comments, each with a cell for every column."""
        for line, cells in split_rows(self.table.path, block, self.table.delimiter):
            cells = self._without_remark(cells)
            count = len(trimmed(cells)) if len(cells) > self.width else len(cells)
            if count > self.width or len(cells) < self.fewest_cells:
                raise error_at(self.table.path, line, self._miscount(count))
            yield Row(line, cells[: self.width] + [""] * (self.width - len(cells)))

    def _without_remark(self, cells: list[str]) -> list[str]:
        """Cut a row at a # that follows its last cell."""
        last = self.width - 1
        for index in range(last, min(len(cells), self.width + 1)):
            found = _REMARK_AFTER_A_NUMBER.fullmatch(cells[index])
            if found and bool(found[1]) == (index == last):
                return [*cells[:index], found[1] or ""]
        return cells

    def _miscount(self, count: int) -> str:
        table = self.table
        if table.names:
            problem = f"it has {count} cells, and the header in line {table.header_line} has"
        else:
            problem = f"it has {count} cells, and a row without a header has"
        if count == 1:
            remedy = f"part its cells by {table.delimiter!r} or, if it is no row, put # before it"
        elif table.delimiter == " " and count < self.width:
            remedy = "where spaces part the cells, none may be empty, and a heading cannot have one"
        elif count < self.width:
            remedy = f"keep the {table.delimiter!r} of each empty cell"
        elif table.delimiter == ",":
            remedy = "give every column a heading, use a decimal point, and quote text with commas"
        else:
            remedy = "give every column a heading, row names too, and quote text with delimiters"
        return f"{problem} {self.width}: {remedy}"

    def decimal_mark(self, rows: Sequence[Row]) -> str:
        """Return the mark that these rows use, unless a comma could also mark thousands."""
        cells = [(line, row[c]) for line, row in rows for c in self.columns if c < len(row)]
        commas = [(line, cell) for line, cell in cells if "," in cell and NUMBER.fullmatch(cell)]
        if not commas:
            return "."
        points = any("." in cell and NUMBER.fullmatch(cell) for _, cell in cells)
        if points or all(_GROUPED.fullmatch(cell) for _, cell in commas):
            line, cell = commas[0]
            problem = f"the comma in {cell:.40} may mark decimals or thousands: use a decimal point"
            raise error_at(self.table.path, line, problem)
        return ","

    def numbers(self, rows: Sequence[Row], decimal_mark: str, gaps: bool = False) -> Floats:
        """Return (rows, columns). An empty cell is NaN; with `gaps`, so is `NA` or `#REF!`."""
        other_mark = "," if decimal_mark == "." else "."

        def number(line: int, column: int, cell: str) -> float:
            if NUMBER.fullmatch(cell) and other_mark not in cell:
                return float(cell.replace(",", "."))
            if not cell or (gaps and (_GAP.fullmatch(cell) or SPREADSHEET_ERROR.fullmatch(cell))):
                return math.nan
            raise error_at(self.table.path, line, self._no_number(column, cell))

        values = [[number(line, c, cells[c]) for c in self.columns] for line, cells in rows]
        return np.array(values).reshape(len(rows), len(self.columns))

    def _no_number(self, column: int, cell: str) -> str:
        problem = f"{cell!r:.40} is not a number"
        if NUMBER.fullmatch(cell):
            return f"{problem} like those before it: use one decimal mark, and none for thousands"
        if (found := NUMBER.match(cell)) and headings.is_unit(cell[found.end() :]):
            return f"{problem}: a unit belongs in the column's heading, as in x (m)"
        name = self.table.names[column] if self.table.names else column + 1
        return f"{problem}, in the column {name!r:.40}"
