"""The supervisor's states."""

import enum


class Phase(enum.Enum):
    """Each value is what the status topic says, and then a detail."""

    DISARMED = "disarmed", ""
    ARMING = "disarmed", "arming"
    READY = "ready", ""
    SPINNING_UP = "takeoff", "spinning up"
    CLIMBING = "takeoff", ""
    HOLDING = "hold", ""
    TRACKING = "track", ""
    DESCENDING = "land", ""
    DISARMING = "land", "disarming"
    RELEASED = "released", ""
    STOPPED = "emergency_stop", ""


FLYING = Phase.CLIMBING, Phase.HOLDING, Phase.TRACKING, Phase.DESCENDING
COMMANDING = *FLYING, Phase.READY, Phase.SPINNING_UP
