"""Splits a text file into numbered lines, and lines into cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from symtrack_ros.errors import SymtrackError

DELIMITERS = "\t;|, "  # in the order in which they are tried, as a comma may be a decimal mark
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
LONGEST_LINE = 1 << 18  # characters
_BLOCK = 1 << 20  # characters that are read at once
_MOST_LINES_IN_A_CELL = 100
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf)", re.IGNORECASE)
_PADDING = re.compile(r'(?<=[^\W\d])\0{1,63}(?=[\t;|, "\n])')  # of a label of fixed width


class Block(NamedTuple):
    """Lines that are not empty, without their line ends."""

    numbers: Sequence[int]  # of each line in the file
    lines: list[str]
    ended: bool = True  # whether the last line had a line end


class Row(NamedTuple):
    line: int  # where it begins in the file
    cells: list[str]


def error_at(path: Path, line: int, problem: str) -> SymtrackError:
    return SymtrackError(f"{path}, line {line}: {problem}")


def read_blocks(path: Path, content: IO[bytes]) -> Iterator[Block]:
    """Yield a file's lines in blocks. A line of nothing but delimiters counts as empty."""
    first = 1
    with io.TextIOWrapper(content, encoding="utf-8-sig") as file:
        while text := _read_whole_lines(path, file):
            if "\0" in text:
                text = re.sub("\0+", "\0", _PADDING.sub("", text))
            lines = text.replace("\N{MINUS SIGN}", "-").split("\n")
            if len(longest := max(lines, key=len)) >= LONGEST_LINE:
                problem = f"it is over the limit of {LONGEST_LINE >> 10} KiB for a line"
                raise error_at(path, first + lines.index(longest), problem)
            filled = [index for index, line in enumerate(lines) if line.strip('\t;|, "')]
            if filled:
                ended = filled[-1] < len(lines) - 1
                yield Block([first + i for i in filled], [lines[i] for i in filled], ended)
            first += len(lines) - 1


def _read_whole_lines(path: Path, file: IO[str]) -> str:
    try:
        text = file.read(_BLOCK) + (rest := file.readline(LONGEST_LINE))
        while "\0" in rest and not rest.endswith("\n"):  # a power cut can leave any number of zeros
            rest = file.readline(LONGEST_LINE)
            text += rest.lstrip("\0")
        if '"' in text and text.count('"') % 2:  # a quoted cell may go on in the next line
            for _ in range(_MOST_LINES_IN_A_CELL):
                text += (rest := file.readline(LONGEST_LINE))
                if '"' in rest:
                    break
    except UnicodeDecodeError:
        raise SymtrackError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    return text


def split_rows(path: Path, block: Block, delimiter: str) -> Iterator[Row]:
    """Yield each row's cells, as the standard CSV reader parts them, without outer spaces."""
    lines = block.lines
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            end = reader.line_num
            if end > start + 1 and _hides_a_row(cells, delimiter):
                # The quotes were ditto marks or inches, so each line is a row of its own.
                for index in range(start, end):
                    alone = Block([block.numbers[index]], [lines[index]])
                    yield from split_rows(path, alone, delimiter)
            else:
                yield Row(block.numbers[start], [cell.strip() for cell in cells])
            start = end
    except csv.Error as error:
        raise error_at(path, block.numbers[start], f"it is not valid CSV: {error}") from None


def _hides_a_row(cells: list[str], delimiter: str) -> bool:
    inner_lines = (line for cell in cells if "\n" in cell for line in cell.split("\n"))
    return any(holds_numbers(line.split(delimiter)) for line in inner_lines)


def holds_numbers(cells: Sequence[str]) -> bool:
    """Return whether there are at least the three numbers of a position."""
    bare = (cell.partition("#")[0].strip(' "') for cell in cells)
    return sum(bool(NUMBER.fullmatch(cell) or _NOT_FINITE.fullmatch(cell)) for cell in bare) >= 3


def trimmed(cells: list[str]) -> list[str]:
    """Return the cells up to the last that is not empty."""
    count = len(cells)
    while count and not cells[count - 1]:
        count -= 1
    return cells[:count]
