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
    TOUCHING_DOWN = "land", "touching down"
    DISARMING = "land", "disarming"
    HANDED_OVER = "released", "the autopilot is landing it"
    SINKING = "released", "sinking without odometry"
    RELEASED = "released", ""
    STOPPED = "emergency_stop", ""


LANDING = frozenset({Phase.DESCENDING, Phase.TOUCHING_DOWN})
FLYING = LANDING | {Phase.CLIMBING, Phase.HOLDING, Phase.TRACKING}
COMMANDING = FLYING | {Phase.READY, Phase.SPINNING_UP}
LET_GO = frozenset({Phase.HANDED_OVER, Phase.RELEASED})  # it sends no setpoints
