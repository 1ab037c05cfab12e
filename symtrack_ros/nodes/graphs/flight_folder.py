"""Where a simulated flight is recorded, and how it takes the place of an earlier one."""

import os
import time
from pathlib import Path

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import make_writable_folder, move_together
from symtrack_ros.logs.report_files import REPORT_SIGNATURES
from symtrack_ros.outputs import refuse_foreign_files, refuse_to_overwrite

_SIGNATURES = REPORT_SIGNATURES | {"rehearsal.json": rb'"mission_done": '}
_NAMES = "bag", *_SIGNATURES
_BAG_FILES = "bag.mcap", "metadata.yaml"


class FlightFolder:
    """A flight is recorded in `recording`, and belongs in `out` once it has succeeded.

    The two are the same folder, unless `out` holds an earlier flight. That one is then left alone
    until `finish`, so both flights survive if the new one fails or is killed.
    """

    def __init__(self, out: Path, force: bool) -> None:
        self.out = self.recording = out
        self._require_only_a_flight()
        earlier = [out / name for name in _NAMES if os.path.lexists(out / name)]
        for path in earlier:
            refuse_to_overwrite(path, force)
        make_writable_folder(out)
        if earlier:
            self.recording = out / f"unfinished-{time.strftime('%Y-%m-%d_%H-%M-%S')}-{os.getpid()}"

    def note(self) -> str:
        """Return a sentence that says where both flights are, or nothing if there is only one."""
        if self.recording == self.out:
            return ""
        return (
            f"The earlier flight stays in {self.out} unless this one succeeds, "
            f"and until then this one is in {self.recording}"
        )

    def finish(self) -> None:
        """Put the flight in the place of any earlier one, whose every file is then removed."""
        if self.recording != self.out:
            self._require_only_a_flight()  # files may have been added during the flight
            move_together({self.out / name: self.recording / name for name in _NAMES})
            self.recording.rmdir()

    def _require_only_a_flight(self) -> None:
        refuse_foreign_files(self.out, _SIGNATURES)
        bag = self.out / "bag"
        for path in sorted(bag.iterdir()) if bag.is_dir() else [bag]:
            if path.exists() and not (path.is_file() and path.name in _BAG_FILES):
                raise SymtrackError(
                    f"{path} is not from a flight, so it is never replaced: choose another folder"
                )
