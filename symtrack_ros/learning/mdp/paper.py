"""The tracking paper's three tasks. docs/symmetry.md says how they differ from the authors'."""

import math

from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning.mdp.task import Curves, References, Start, Task, default_task
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.costs import Costs, Errors
from symtrack_ros.vehicles.description import load_vehicle

_IDEAL = {"delay": 0.0, "control_rate": 20}
_BODY = {"inertia": (0.1, 0.1, 0.2), **_IDEAL}
# Actions from 0 to 1 give 0.25 N each, and 0.8 N m about every axis: an arm of 3.2 m.
_THRUST, _ARM = 0.25, 3.2
_ROTORS = [
    {"position": (x * _ARM, y * _ARM, 0), "spin": "cw" if x else "ccw"}
    for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1))
]

PARTICLE = Task(
    Vehicle.model_validate(
        {"kind": "particle", "name": "particle", "mass": 1.0, "max_force": 1.0, **_IDEAL}
    ),
    Costs(position=0.01, velocity=0.01, attitude=0.0, rate=0.0, effort=1e-4),
    references="random",
    duration=100.0,
    start=Start(math.sqrt(0.5), math.sqrt(0.5)),
    action_spread=(1.0,) * 3,
    reference_start=Start(math.sqrt(3), math.sqrt(0.5)),
    curves=Curves(amplitude=(0.0, 5.0), frequency=(0.01, 0.05)),
    evaluation_start=Start(math.sqrt(0.5), math.sqrt(0.5)),
    arena=6.0,
    top_speed=2.5,
    typical=Errors(1.0, 0.7, 0.5, 0.7),
    lost=Errors(20.0, 10.0, math.inf, math.inf),
    reach=20.0,
    response_time=1.0,
)

_TUMBLED = Start(
    math.sqrt(5e-5), math.sqrt(5e-5), math.sqrt(5e-6), angle=(math.radians(91), math.pi)
)
ASTROBEE = PARTICLE._replace(
    vehicle=Vehicle.model_validate(
        {"kind": "free_flyer", "name": "paper astrobee", "mass": 0.5, **_BODY}
        | {"max_force": 1.0, "max_torque": 1.0}
    ),
    costs=Costs(position=0.01, velocity=0.001, attitude=10.0, rate=0.05, effort=1e-3),
    start=_TUMBLED,
    action_spread=(0.25,) * 3 + (0.1,) * 3,
    reference_start=Start(math.sqrt(3), 0.0),
    curves=Curves(amplitude=(0.0, 5.0), frequency=(0.01, 0.05), rate=2.5),
    evaluation_start=_TUMBLED._replace(
        position=math.sqrt(0.05), velocity=math.sqrt(0.05), relative=True
    ),
    lost=Errors(10.0, 10.0, math.inf, 25.0),
)

_TILTED = Start(math.sqrt(0.5), math.sqrt(0.5), rate=0.05, euler=math.radians(30))
QUADROTOR = PARTICLE._replace(
    vehicle=Vehicle.model_validate(
        {"kind": "multirotor", "name": "paper quadrotor", "mass": 0.067, "rotors": _ROTORS, **_BODY}
        | {"max_thrust": _THRUST, "torque_per_thrust": _ARM, "motor_time_constant": 0.0}
    ),
    costs=Costs(
        position=0.02,
        velocity=0.001,
        attitude=0.6,
        rate=1e-4,
        effort=5e-4,
        action_units=(_THRUST,) * 4,
    ),
    start=_TILTED,
    action_spread=(0.001 * _THRUST,) * 4,
    reference_start=Start(math.sqrt(3), 0.0),
    curves=Curves(amplitude=(1.0, 4.0), frequency=(0.01, 0.055)),
    evaluation_start=_TILTED,
    lost=Errors(15.0, 10.0, math.pi / 2, 10.0),
)

TASKS = {"particle": PARTICLE, "astrobee": ASTROBEE, "quadrotor": QUADROTOR}


def find_task(name: str, references: References | None = None) -> Task:
    """One of the paper's, or the default task of a vehicle."""
    try:
        task = TASKS.get(name.lower()) or default_task(load_vehicle(name))
    except SymtrackError as error:
        raise SymtrackError(f"the task is not one of {', '.join(TASKS)}, and {error}") from None
    return task._replace(references=references or task.references)
