"""Tables of numbers in text files. The manual states the rules by which they are read.

`lines` splits a file into lines and cells, `header` finds where its table begins, and `rows`
reads each row below that or names it in an error. `long` does the same for a log of any length.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pydantic_core

from symtrack_ros.files import replacing
from symtrack_ros.geometry import Floats


def write_table(path: Path, header: Sequence[str], blocks: Iterable[Floats]) -> None:
    """Write each number in the fewest digits that read back as it."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(",".join(header).encode() + b"\n")
        for block in blocks:  # JSON's writer is several times as fast as NumPy's
            file.write(pydantic_core.to_json(block.tolist())[2:-2].replace(b"],[", b"\n") + b"\n")
