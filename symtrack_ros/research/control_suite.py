"""Tasks of dm_control's suite as worlds for our off-policy learners, from states or from pixels."""

import ctypes.util
import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.geometry import Array
from symtrack_ros.learning.offpolicy.world import StepResult
from symtrack_ros.symmetry.reversal import Reversal, negating

_UNDRAWN = 4  # a group of geoms that MuJoCo hides
_FINER = 3  # a plain image is drawn this much larger and averaged, so thin parts move smoothly


class Camera(NamedTuple):
    pixels: int = 84  # along each side
    plain: bool = False  # only what moves, in grey on black, for an encoder too small for scenery
    view: int = 0  # which of the model's cameras


@functools.cache
def _suite() -> Any:
    """dm_control chooses how to render when it is imported, and by default wants a display."""
    require_modules("dm_control", extra="control")
    found = [name.lower() for name in ("EGL", "OSMesa") if ctypes.util.find_library(name)]
    for renderer in [os.environ["MUJOCO_GL"]] if "MUJOCO_GL" in os.environ else [*found, "off"]:
        os.environ["MUJOCO_GL"] = renderer
        try:
            return importlib.import_module("dm_control.suite")
        except Exception as error:  # a library without a driver; states need neither
            reason = error
    raise SymtrackError(f"dm_control does not load with MUJOCO_GL={renderer}: {reason}")


class ControlSuiteWorld:
    """`friction` multiplies the joints' damping. Each action is held for `repeat` steps.

    With `skip_impacts`, a step that touches a joint's stop or another body is not reversed.
    The task's observation must end in its velocities, and its actions must be within ±1.
    """

    def __init__(
        self,
        domain: str,
        task: str,
        friction: float = 1.0,
        repeat: int = 1,
        camera: Camera | None = None,
        skip_impacts: bool = False,
    ) -> None:
        self._skip_impacts = skip_impacts
        self._env, self._repeat, self._camera = _suite().load(domain, task), repeat, camera
        self.physics = self._env.physics
        self.physics.model.dof_damping[:] *= friction
        if camera and camera.plain:
            self.physics.model.geom_group[self.physics.model.geom_bodyid == 0] = _UNDRAWN
        self._scratch = self.physics.copy(share_model=True)
        self.actions: int = self.physics.model.nu
        momenta = range(-self.physics.model.nv, 0)
        self.reversal: Reversal | None = negating(len(self.state()), momenta)
        self.turn_back: Callable[[], None] | None = functools.partial(_turn_back, self.physics)

    def reset(self, seed: int) -> None:
        self._env.task.random.seed(seed)
        self._env.reset()

    def _reward_back(self, action: Array) -> float:
        """The task's own reward for arriving, under `action`, in the conjugate of this state."""
        now, scratch = self.physics.data, self._scratch.data
        scratch.qpos[:], scratch.qvel[:], scratch.ctrl[:] = now.qpos, now.qvel, action
        _turn_back(self._scratch)
        return self._env.task.get_reward(self._scratch)

    def step(self, action: Array, reverse: bool = False) -> StepResult:
        reward, backwards, constraints = 0.0, 0.0, self.physics.data.nefc
        for _ in range(self._repeat):
            backwards += self._reward_back(action) if reverse else 0.0
            result = self._env.step(action)
            reward, constraints = reward + result.reward, constraints + self.physics.data.nefc
            if result.last():
                break
        terminated = result.discount == 0
        kept = reverse and not (self._skip_impacts and constraints)
        truncated = result.last() and not terminated
        return StepResult(reward, terminated, truncated, backwards if kept else None)

    def state(self) -> Array:
        parts = self._env.task.get_observation(self.physics).values()
        return np.concatenate([*parts], axis=None, dtype=np.float32)

    def observe(self) -> Array:
        if not self._camera:
            return self.state()
        pixels, plain, view = self._camera
        side = pixels * (_FINER if plain else 1)
        flags = dict.fromkeys(("skybox", "shadow", "reflection"), False) if plain else None
        try:
            image = self.physics.render(side, side, camera_id=view, render_flag_overrides=flags)
        except Exception as error:  # each way of rendering has errors of its own
            raise SymtrackError(
                f"MuJoCo cannot render: install libegl1 or libosmesa6, or set MUJOCO_GL ({error})"
            ) from None
        if not plain:
            return image
        blocks = image.max(axis=2).reshape(pixels, _FINER, pixels, _FINER, 1)
        return blocks.mean(axis=(1, 3)).astype(np.uint8)

    def close(self) -> None:
        """Only the thread that rendered can free the renderer, and a finaliser may run in any."""
        self.physics.free()


def _turn_back(physics: Any) -> None:
    physics.data.qvel[:] *= -1.0
    physics.forward()
