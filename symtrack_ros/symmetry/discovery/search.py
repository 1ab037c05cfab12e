"""From transitions to the finite group of the symmetries that hold on held-out ones."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.symmetry.discovery.candidates import Incomplete, candidates
from symtrack_ros.symmetry.discovery.model import CandidateTest, Samples, TransitionModel
from symtrack_ros.symmetry.finite import FiniteGroup, find
from symtrack_ros.threads import on_one_thread

MOST_STATES, MOST_ACTIONS = 32, 16
FEWEST = 200  # transitions
_EXACT = CandidateTest("holds", 0.0, 0.0)
_SAME = 0.12  # in whitened coordinates
_WORTH_CHECKING = 3.0  # misfit, in units of the tolerance and the model's error


class Discovery(NamedTuple):
    group: FiniteGroup  # each matrix has L and then K on its diagonal
    states: int
    checks: list[CandidateTest]  # of each element
    doubt: str  # why there may be more, or ""

    @property
    def state_maps(self) -> Floats:
        return self.group.matrices[:, : self.states, : self.states]

    @property
    def action_maps(self) -> Floats:
        return self.group.matrices[:, self.states :, self.states :]

    @property
    def verdict(self) -> str:
        return self.group.verdict(bool(self.doubt))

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


class _Search:
    """The group so far, in the model's coordinates."""

    def __init__(self, model: TransitionModel, actions: int) -> None:
        self.group, self.checks = _trivial(model.size + actions), [_EXACT]
        self._model, self._generators, self._unsettled = model, list[Floats](), list[Floats]()

    def _has(self, element: Floats, same: float = _SAME) -> bool:
        return bool(find(self.group.matrices, element[None], same)[0] >= 0)

    def consider(self, guess: Floats, action_map: Floats) -> None:
        model, size = self._model, self._model.size
        if not model.is_checkable(guess) or self._has(block_diag(guess, action_map)):
            return
        state_map, misfit = model.polished(guess, action_map)
        if misfit > _WORTH_CHECKING or self._has(element := block_diag(state_map, action_map)):
            return
        # Closing the group first takes most of the estimate's error out of L.
        larger, checks = FiniteGroup.generated(np.array([*self._generators, element]), _SAME), []
        for each in larger.matrices if larger else [element]:
            checks.append(model.check(each[:size, :size], each[size:, size:]))
            if checks[-1].verdict == "broken":
                return
        if larger and all(each.verdict == "holds" for each in checks):
            self.group, self.checks = larger, checks
            self._generators.append(element)
        else:
            self._unsettled.append(element)

    def doubt(self, count: int) -> str:
        if left := sum(not self._has(each, 3 * _SAME) for each in self._unsettled):
            return (
                f"{count} transitions neither rule out {left} more maps nor close them into a group"
            )
        if not self._model.is_settled:
            return f"{count} transitions are too few to rule out more"
        if self.group.order == 1 and self._model.offset > 0.7:
            return "the states lie far from the origin, and only maps that keep it are sought"
        return ""


@on_one_thread()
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
    if (
        count < FEWEST
        or not samples.state.any()
        or not (model := TransitionModel(samples)).is_usable
    ):
        doubt = f"no model of the motion could be learned from {count} transitions"
        return Discovery(_trivial(states + actions), states, [_EXACT], doubt)

    search = _Search(model, actions)
    try:
        for guess, action_map in candidates(model, samples.discrete, np.random.default_rng(seed)):
            search.consider(guess, action_map)
        doubt = search.doubt(count)
    except Incomplete as reason:
        doubt = search.doubt(count) or str(reason)
    group = search.group
    # Directions that the data never take are left as they are.
    white = block_diag(model.to_white, np.eye(actions))
    matrices = (
        np.eye(states + actions)
        + np.linalg.pinv(white) @ (group.matrices - np.eye(len(white))) @ white
    )
    return Discovery(group._replace(matrices=matrices), states, search.checks, doubt)
