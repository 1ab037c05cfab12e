"""Policies from torch and Stable-Baselines3. Installing those takes gigabytes, so CI does not."""

import gymnasium
import numpy as np
import pytest

pytest.importorskip("stable_baselines3")

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.interop.stable_baselines import TrackingVecEnv
from symtrack_ros.interop.torch import export_policy

pytestmark = pytest.mark.slow
SPIN = np.tile(np.float32([1, 0, -1, 0]), (4, 1))  # turns the paper's quadrotor over


def test_a_vector_restarts_on_the_next_step_and_sb3s_on_the_same():
    vector, theirs = (
        gymnasium.make_vec("symtrack/Quadrotor-v0", 4),
        TrackingVecEnv("symtrack/Quadrotor-v0", 4),
    )
    theirs.seed(3)
    np.testing.assert_array_equal(vector.reset(seed=3)[0], theirs.reset())
    lost = np.zeros(4, bool)
    while not lost.any():
        last, rewards, lost, truncated, info = vector.step(SPIN)
        restarted, same_rewards, over, infos = theirs.step(SPIN)
        assert last in vector.observation_space
    lane = lost.argmax()
    assert (over.tolist(), same_rewards.tolist()) == (lost.tolist(), rewards.tolist())
    np.testing.assert_array_equal(infos[lane]["terminal_observation"], last[lane])
    assert infos[lane]["position_error"] == info["position_error"][lane]
    assert not infos[lane]["TimeLimit.truncated"]
    first, rewards, lost, truncated, _ = vector.step(SPIN)
    assert (rewards[lane], lost[lane], truncated[lane]) == (0, False, False)
    np.testing.assert_array_equal(first[lane], restarted[lane])


@pytest.mark.parametrize("learner", [PPO, SAC])
def test_an_export_predicts_as_stable_baselines_does(tmp_path, rng, learner):
    env = VecNormalize(TrackingVecEnv("symtrack/Quadrotor-v0", 4))
    options = {"n_steps": 32} if learner is PPO else {"buffer_size": 1000}
    model = learner("MlpPolicy", env, learning_rate=0.02, seed=0, **options).learn(128)
    model.save(tmp_path / "model")
    export_policy(learner.load(tmp_path / "model"), env, tmp_path / "p.onnx")
    network = load_policy(tmp_path / "p.onnx").network
    for features in rng.normal(0, 2, (10, 25)).astype("f"):
        expected, _ = model.predict(env.normalize_obs(features), deterministic=True)
        np.testing.assert_allclose(network(features), expected, atol=1e-4)


def test_a_torch_module_exports_or_is_refused(tmp_path):
    env, path = gymnasium.make("symtrack/Particle-v0"), tmp_path / "p.onnx"
    with pytest.raises(SymtrackError, match=r"must map \(batch, 6\) to \(batch, 3\)"):
        export_policy(torch.nn.Linear(5, 3), env, path)
    assert not list(tmp_path.iterdir())
    module = torch.nn.Sequential(
        torch.nn.Linear(6, 8), torch.nn.Dropout(), torch.nn.ELU(), torch.nn.Linear(8, 3)
    )
    export_policy(module, make_vec_env("symtrack/Particle-v0", 2), path)
    assert module.training
    expected = module.eval()(torch.ones(6)).tolist()
    np.testing.assert_allclose(load_policy(path).network([1.0] * 6), expected, atol=1e-6)
    with pytest.raises(SymtrackError, match="exists already"):
        export_policy(module, env, path)
