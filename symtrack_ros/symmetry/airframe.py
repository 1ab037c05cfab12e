"""The airframe's own finite symmetry: the rotations and mirrors that map it onto itself."""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import Floats
from symtrack_ros.symmetry.finite import planar
from symtrack_ros.vehicles.multirotor import Multirotor

# Relative. Measured airframes are never exact, and training randomises far more than this.
TOLERANCE = 0.02


class Symmetry(NamedTuple):
    matrix: Floats  # (3, 3), on body vectors; it keeps the z axis
    rotors: tuple[int, ...]  # rotor i lands on rotor `rotors[i]`

    @property
    def axial_matrix(self) -> Floats:
        """The action on rates and torques, which a mirror also negates."""
        return np.asarray(self.matrix * np.sign(np.linalg.det(self.matrix)))


def trivial_group(vehicle: Multirotor) -> list[Symmetry]:
    return [Symmetry(np.eye(3), tuple(range(len(vehicle.rotors))))]


def airframe_group(vehicle: Multirotor) -> list[Symmetry]:
    """The largest cyclic or dihedral group that the vehicle has, identity first.

    Candidates are exact groups, so the result is closed however roughly the file was measured.
    """
    positions = np.array([complex(*rotor.position[:2]) for rotor in vehicle.rotors])
    outermost = positions[np.abs(positions).argmax()]
    # A mirror swaps the outermost rotor with another, so its line bisects the two.
    mirrors = np.angle(outermost) + np.angle(positions)  # twice the line's angle
    best = trivial_group(vehicle)
    for folds in range(1, len(positions) + 1):
        turns = 2 * np.pi * np.arange(folds) / folds
        rotations = [_match(vehicle, _planar(angle, 1.0)) for angle in turns]
        if not all(rotations):
            continue
        for reflections in ([], *([_planar(m + angle, -1.0) for angle in turns] for m in mirrors)):
            group = rotations + [_match(vehicle, matrix) for matrix in reflections]
            if all(group) and len(group) > len(best):
                best = [element for element in group if element]
    return best


def _planar(angle: float, determinant: float) -> Floats:
    matrix = np.eye(3)
    matrix[:2, :2] = planar(angle, determinant)
    return matrix


def _match(vehicle: Multirotor, matrix: Floats) -> Symmetry | None:
    """The symmetry with that matrix, if the vehicle has it."""
    diagonals = vehicle.drag, vehicle.quadratic_drag, vehicle.angular_drag, vehicle.rate_gain
    for tensor in (np.array(vehicle.inertia), *(np.diag(d) for d in diagonals if d)):
        scale = np.sqrt(np.outer(tensor.diagonal(), tensor.diagonal()))
        if (np.abs(matrix @ tensor @ matrix.T - tensor) > TOLERANCE * scale + 1e-15).any():
            return None
    # A rotor's height does not change its wrench, so coaxial pairs swap under a mirror.
    positions = np.array([rotor.position[:2] for rotor in vehicle.rotors])
    spins = np.sign(vehicle.allocation()[3])
    gaps = np.linalg.norm((positions @ matrix[:2, :2].T)[:, None] - positions, axis=-1)
    gaps[spins[:, None] * np.sign(np.linalg.det(matrix)) != spins] = np.inf
    targets = gaps.argmin(axis=1)
    close = gaps.min(axis=1).max() <= TOLERANCE * np.abs(positions).max()
    one_to_one = len(set(targets)) == len(targets)
    return Symmetry(matrix, tuple(targets.tolist())) if close and one_to_one else None
