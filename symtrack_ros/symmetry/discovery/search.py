"""From transitions to the finite group of the symmetries that hold on held-out ones."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from symtrack_ros.errors import SymtrackError
from symtrack_ros.symmetry.discovery.candidates import candidates
from symtrack_ros.symmetry.discovery.model import Check, Model, Samples
from symtrack_ros.symmetry.discovery.polynomial import Floats
from symtrack_ros.symmetry.finite import FiniteGroup, find

MOST_STATES, MOST_ACTIONS = 32, 16
FEWEST = 200  # transitions
_SAME = 0.12  # in whitened coordinates
_WORTH_CHECKING = 3.0  # misfit, in units of the tolerance and the model's error


class Discovery(NamedTuple):
    group: FiniteGroup  # each matrix has L and then K on its diagonal
    states: int
    checks: list[Check]  # of each element
    doubt: str  # why there may be more, or ""

    @property
    def state_maps(self) -> Floats:
        return self.group.matrices[:, : self.states, : self.states]

    @property
    def action_maps(self) -> Floats:
        return self.group.matrices[:, self.states :, self.states :]

    @property
    def verdict(self) -> str:
        return "found" if self.group.order > 1 else "undetermined" if self.doubt else "trivial"

    def as_json(self) -> dict[str, Any]:
        parts = zip(self.state_maps, self.action_maps, self.checks, strict=True)
        elements = [
            {"state": state.tolist(), "action": (action.round() + 0.0).tolist()} | check._asdict()
            for state, action, check in parts
        ]
        head = {"order": self.group.order, "verdict": self.verdict, "doubt": self.doubt}
        return head | {"elements": elements} | self.group.structure()


def _trivial(size: int) -> FiniteGroup:
    return FiniteGroup.of(np.eye(size)[None])


def _until_broken(model: Model, matrices: Iterable[Floats]) -> list[Check]:
    checks, size = list[Check](), model.size
    for each in matrices:
        checks.append(model.check(each[:size, :size], each[size:, size:]))
        if checks[-1].verdict == "broken":
            break
    return checks


def discover(samples: Samples, seed: int = 0) -> Discovery:
    """Every element of the result, products included, has passed the check."""
    (count, states), actions = samples.state.shape, samples.action.shape[1]
    if states > MOST_STATES or actions > MOST_ACTIONS:
        raise SymtrackError(
            f"discovery takes at most {MOST_STATES} entries of state and {MOST_ACTIONS} of action, "
            f"and not {states} and {actions}"
        )
    if not all(np.isfinite(each).all() for each in samples):
        raise SymtrackError("a state, an action or a reward is not finite")
    checks = [Check("holds", 0.0, 0.0)]
    if count < FEWEST or not samples.state.any() or not (model := Model(samples)).is_usable:
        doubt = f"no model of the motion could be learned from {count} transitions"
        return Discovery(_trivial(states + actions), states, checks, doubt)

    size, doubts = model.size, 0
    group, generators = _trivial(size + actions), list[Floats]()
    for guess, action_map in candidates(model, samples.discrete, np.random.default_rng(seed)):
        if not model.is_checkable(guess) or _has(group, guess, action_map):
            continue
        state_map, misfit = model.polished(guess, action_map)
        if misfit > _WORTH_CHECKING or _has(group, state_map, action_map):
            continue
        # Closing the group first takes most of the estimate's error out of L.
        grown = [*generators, block_diag(state_map, action_map)]
        larger = FiniteGroup.generated(np.array(grown), _SAME)
        judged = _until_broken(model, larger.matrices if larger else grown[-1:])
        verdicts = {each.verdict for each in judged}
        if larger and verdicts == {"holds"}:  # with no group, it is one of a continuous family
            group, generators, checks = larger, grown, judged
        doubts += "undetermined" in verdicts and "broken" not in verdicts

    # Directions that the data never take are left as they are.
    white = block_diag(model.to_white, np.eye(actions))
    matrices = (
        np.eye(states + actions)
        + np.linalg.pinv(white) @ (group.matrices - np.eye(len(white))) @ white
    )
    doubt = f"{count} transitions neither confirm nor rule out {doubts} of the candidates" * bool(
        doubts
    )
    if not (doubt or model.is_settled):
        doubt = f"{count} transitions are too few to rule out more"
    return Discovery(group._replace(matrices=matrices), states, checks, doubt)


def _has(group: FiniteGroup, state_map: Floats, action_map: Floats) -> bool:
    return bool(find(group.matrices, block_diag(state_map, action_map)[None], _SAME)[0] >= 0)
