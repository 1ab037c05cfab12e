"""Reads the columns of a long table, which a program wrote and a loss of power may have cut.

NumPy's parser reads each block of regular rows. Any other block goes to `RowReader`, which is
about ten times slower, and gives the same numbers or names the line.
"""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats, Indices
from symtrack_ros.tables.header import HEAD_LINES, Table, is_comment
from symtrack_ros.tables.lines import LONGEST_LINE, Block, split_rows
from symtrack_ros.tables.rows import RowReader

_QUOTED = re.compile(r'"[^"]*"')
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_USUAL_GAPS = "", " ", "NA", "#N/A", "null", "None"
_GAP = "nAn"  # NumPy reads it as NaN, and no file spells it so


class Columns(NamedTuple):
    values: dict[int, Floats]  # by the column's place
    lines: Indices  # of each row in the file
    losses: list[str]  # a sentence for each way in which a part of the file is lost


def read_columns(table: Table, columns: Sequence[int], most_rows: int) -> Columns:
    path, reader = table.path, RowReader(table, columns)
    too_long = SymtrackError(f"{path}: over the limit of {most_rows:,} rows")
    if _is_clearly_longer(table, most_rows):
        raise too_long
    # Unlike a list of arrays, these grow in place, so a long log is never held twice.
    parts, lines = [bytearray() for _ in columns], bytearray()
    damaged: list[int] = []
    losses, decimal_mark, count = [], "", 0
    for block in table.body:
        if not block.ended and block.lines and _is_cut(reader, block):
            losses.append(f"was cut short; its last line, {block.numbers[-1]}, was left out")
            block = Block(block.numbers[:-1], block.lines[:-1])
        block = reader.without_comments(_without_damage(block, damaged))
        if not block.lines:
            continue
        if not decimal_mark:
            first = Block(block.numbers[:HEAD_LINES], block.lines[:HEAD_LINES])
            decimal_mark = reader.decimal_mark(list(split_rows(path, first, table.delimiter)))
        numbers, values = _read_block(reader, block, decimal_mark)
        if (count := count + len(numbers)) > most_rows:
            raise too_long
        lines += np.array(numbers, np.intp).data
        for part, column in zip(parts, values, strict=True):
            part += np.where(np.isfinite(column), column, np.nan).data
    if damaged:
        losses.append(
            f"has damaged stretches, which were left out: {len(damaged)} lines, "
            f"from line {damaged[0]} on"
        )
    by_place = {column: np.frombuffer(part) for column, part in zip(columns, parts, strict=True)}
    return Columns(by_place, np.frombuffer(lines, np.intp), losses)


def _read_block(
    reader: RowReader, block: Block, decimal_mark: str
) -> tuple[Sequence[int], list[Floats]]:
    """Return each row's line, and each column's values."""
    lines, delimiter = block.lines, reader.table.delimiter
    if decimal_mark != delimiter:
        if decimal_mark == ",":
            lines = "\n".join(lines).translate(_SWAPPED_MARKS).split("\n")
        with contextlib.suppress(ValueError):
            return block.numbers, _parse_regular(reader, lines)
        with contextlib.suppress(ValueError):
            return block.numbers, _parse_regular(reader, _with_nan_in_gaps(lines, delimiter))
    rows = list(reader.rows(block))
    return [row.line for row in rows], list(reader.numbers(rows, decimal_mark, gaps=True).T)


def _parse_regular(reader: RowReader, lines: list[str]) -> list[Floats]:
    """Raise ValueError unless each line is one row, with a cell for every heading and no more."""
    delimiter = None if reader.table.delimiter == " " else reader.table.delimiter
    kinds = ["U1"] * reader.width  # of a column that is not read, one character is kept
    first_cells = _QUOTED.sub("text", lines[0]).split(delimiter)
    if trailing_delimiter := len(first_cells) == reader.width + 1:
        kinds.append("U4")
    for column in reader.columns:
        kinds[column] = "f8"
    fields = np.dtype([(str(column), kind) for column, kind in enumerate(kinds)])
    rows = np.loadtxt(lines, fields, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
    if len(rows) != len(lines):
        raise ValueError("a quoted cell has a line break")
    if trailing_delimiter and not np.isin(rows[str(reader.width)], ["", " ", _GAP]).all():
        raise ValueError("a cell has no heading")
    return [rows[str(column)] for column in reader.columns]


def _with_nan_in_gaps(lines: list[str], delimiter: str) -> list[str]:
    between_lines = f"{delimiter}\n{delimiter}"
    text = delimiter + between_lines.join(lines) + delimiter
    for gap in _USUAL_GAPS:
        if gap in text and (delimiter != " " or gap.strip()):
            for _ in range(2):  # two gaps in a row share a delimiter
                text = text.replace(delimiter + gap + delimiter, delimiter + _GAP + delimiter)
    return text[1:-1].split(between_lines)


def _without_damage(block: Block, damaged: list[int]) -> Block:
    """Leave out lines with zero bytes, which can join the halves of two rows, and list them."""
    if not any("\0" in line for line in block.lines):
        return block
    numbered = list(zip(block.numbers, block.lines, strict=True))
    damaged += [number for number, line in numbered if "\0" in line]
    kept = [(number, line) for number, line in numbered if "\0" not in line]
    return Block([number for number, _ in kept], [line for _, line in kept])


def _is_cut(reader: RowReader, block: Block) -> bool:
    """Return whether a last line with no line end lacks cells, or a part of its last number."""
    table, last = reader.table, block.lines[-1].strip(" ")
    if "\0" in last or is_comment(last):
        return "\0" in last
    delimiter = None if table.delimiter == " " else table.delimiter
    cells = last.split(delimiter)
    if len(cells) < reader.fewest_cells:
        return True
    if reader.width - 1 not in reader.columns or len(cells) > reader.width:
        return False
    earlier = table.head.lines[:-1] + block.lines[-HEAD_LINES:-1]
    lengths = [len(line.split(delimiter)[-1].strip("- ")) for line in earlier]
    return len(cells[-1].strip("- ")) < min(lengths, default=0) or last[-1] in "-+.eE"


def _is_clearly_longer(table: Table, most_rows: int) -> bool:
    """Return whether the file has too many rows, in a tenth of the time that parsing takes."""
    usual_length = sum(map(len, table.head.lines)) / max(len(table.head.lines), 1)
    if table.path.stat().st_size < usual_length * most_rows / 2:
        return False
    return _count_lines(table.path) > most_rows + HEAD_LINES


def _count_lines(path: Path) -> int:
    """Count the lines that are not empty."""
    count = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20) + file.readline(LONGEST_LINE):
            codes = np.frombuffer(block, np.uint8)
            ends = (codes == ord("\n")) | (codes == ord("\r"))
            count += int(np.count_nonzero(ends[1:] > ends[:-1]))
    return count
