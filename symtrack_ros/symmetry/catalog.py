"""The reductions that each kind of vehicle has, by name. A plug-in adds its own."""

from symtrack_ros.errors import SymtrackError
from symtrack_ros.symmetry import particle, rigid
from symtrack_ros.symmetry.reduction import Reduction
from symtrack_ros.vehicles import Vehicle

REDUCTIONS: dict[str, dict[str, Reduction]] = {
    "particle": {
        "unreduced": particle.UNREDUCED,
        "position": particle.POSITION,
        "position-velocity": particle.POSITION_VELOCITY,
        "reduced": particle.FULL,
    },
    "free_flyer": {"reduced": rigid.SE3},
    "multirotor": {"reduced": rigid.SE2_R},
}


def reductions_of(vehicle: Vehicle) -> dict[str, Reduction]:
    return {"unreduced": rigid.UNREDUCED} | REDUCTIONS.get(vehicle.kind, {})


def find_reduction(vehicle: Vehicle, name: str) -> Reduction:
    known = reductions_of(vehicle)
    if name not in known:
        raise SymtrackError(
            f"a {vehicle.kind} has no reduction '{name:.60}': choose from {', '.join(known)}"
        )
    return known[name]
