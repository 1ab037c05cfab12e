"""Reckons the attitude from the rates that were commanded since it was last measured.

The autopilot's gyro makes it deliver those. The tracker's own prediction also carries on the torque
that it last estimated, which is mostly noise where rates are derived, and soon goes astray.
"""

from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Vec3


class Reckoning:
    def __init__(self, period: float, lag: float) -> None:
        """`lag` is the time (s) from a command to the rate that it asks for."""
        self.attitude = IDENTITY  # at which the vehicle would settle if it were commanded no more
        self._period, self._lag = period, max(lag, period)
        self._owed = ZERO  # rad that have been commanded, and not yet turned

    def measure(self, attitude: Quaternion) -> None:
        self.attitude = attitude.turned(self._owed)

    def command(self, rate: Vec3) -> None:
        self._owed += (rate - self._owed * (1.0 / self._lag)) * self._period
        self.attitude = self.attitude.turned(rate * self._period)
