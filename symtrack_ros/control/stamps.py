"""Tells a clock that has really jumped from stamps that are late, frozen or simply wrong."""

import math

LONGEST_STEP = 0.25  # s between stamps that follow one another
CONVINCING = 3  # stamps in a row on a new time line


class StampFilter:
    def __init__(self) -> None:
        self.latest = math.nan  # the last stamp accepted
        self._stray, self._strays = math.nan, 0

    def accept(self, stamp: float) -> bool:
        """Whether to use a message. A repeated stamp never is."""
        if not (math.isnan(self.latest) or 0 < stamp - self.latest <= LONGEST_STEP):
            self._strays = self._strays + 1 if 0 < stamp - self._stray <= LONGEST_STEP else 1
            self._stray = stamp
            if self._strays < CONVINCING:
                return False
        self.latest, self._strays = stamp, 0
        return True
