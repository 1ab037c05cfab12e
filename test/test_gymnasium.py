"""The Gymnasium environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import symtrack_ros.interop.gymnasium  # noqa: F401, as it registers the environments
from symtrack_ros.errors import SymtrackError


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options", "features"),
    [
        ("Particle", {}, 6),
        ("Astrobee", {"reduction": "unreduced"}, 42),
        ("Quadrotor", {"references": "planned"}, 25),
        ("Tracking", {"vehicle": "particle", "reduction": "position"}, 12),
    ],
)
def test_the_checker_passes(name, options, features):
    env = gymnasium.make(f"symtrack/{name}-v0", **options)
    check_env(env.unwrapped)
    assert env.observation_space.shape == (features,)


def test_an_episode_is_truncated_on_time_and_bad_actions_are_refused():
    env = gymnasium.make("symtrack/Particle-v0")
    features, _ = env.reset(seed=1)
    lost, truncated, steps = False, False, 0
    while not (lost or truncated):
        action = np.clip(-3 * (features[:3] + 1.5 * features[3:]), -1, 1)
        features, reward, lost, truncated, info = env.step(action)
        steps += 1
    assert (lost, truncated, 300 < steps <= 2000) == (False, True, True)
    assert reward == pytest.approx(1 - 2 * info["position_error"], abs=0.02)
    with pytest.raises(SymtrackError, match="3 finite numbers"):
        env.step(np.float32([0, np.nan, 0]))
    with pytest.raises(SymtrackError, match="needs a vehicle"):
        gymnasium.make("symtrack/Tracking-v0")
