"""Our PPO beside Stable-Baselines3's, with the same MDP, network, batch and epochs."""

import os
import timeit

from bench.common import Rows, in_processes

SHAPES = {
    "the paper's": {"vehicles": 16, "horizon": 512, "epochs": 5, "minibatches": 4},
    "the study's": {"vehicles": 256, "horizon": 32, "epochs": 2, "minibatches": 8},
}
CASES = [("the paper's", (64,) * 3), ("the paper's", (128,) * 6), ("the study's", (64,) * 2)]
REPEATS = 3  # the fastest counts


def _ours(shape: dict, hidden: tuple[int, ...]) -> dict:
    """Steps per second on one core, and what they would be with nothing but matrix products."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    from concurrent.futures import ThreadPoolExecutor

    import jax

    from symtrack_ros.learning.mdp.environment import Environment
    from symtrack_ros.learning.mdp.paper import QUADROTOR
    from symtrack_ros.learning.mdp.ppo import Ppo, PpoSettings
    from symtrack_ros.learning.mdp.run import ROUND, CompiledLearner, MdpRun

    learner = Ppo(Environment(QUADROTOR), PpoSettings(hidden=hidden, **shape))
    run = MdpRun(CompiledLearner(learner), range(1), ThreadPoolExecutor())
    for _ in range(REPEATS):
        run.step()
    speed = ROUND * learner.samples / min(each.seconds for (each,) in run.history)

    width, rows = hidden[0], learner.samples // shape["minibatches"]
    product = jax.jit(lambda x, w: jax.lax.fori_loop(0, 100, lambda _, x: x @ w, x))
    arguments = jax.numpy.ones((rows, width)), jax.numpy.eye(width)
    seconds = min(timeit.repeat(lambda: product(*arguments).block_until_ready(), number=1))
    per_weight = seconds / (100 * rows * width**2)
    weights = 2 * (learner.environment.features * width + (len(hidden) - 1) * width**2)
    # One pass to act and judge, then three per epoch: forwards, and back to inputs and weights.
    return {"speed": speed, "bound": 1 / (per_weight * weights * (1 + 3 * shape["epochs"]))}


def _theirs(shape: dict, hidden: tuple[int, ...], batched: bool) -> dict:
    """On our compiled batch, or as it is usually run: on a list of Gymnasium environments."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    from symtrack_ros.interop.stable_baselines import TrackingVecEnv

    torch.set_num_threads(1)
    samples = shape["vehicles"] * shape["horizon"]
    model = PPO(
        "MlpPolicy",
        (TrackingVecEnv if batched else make_vec_env)("symtrack/Quadrotor-v0", shape["vehicles"]),
        n_steps=shape["horizon"],
        batch_size=samples // shape["minibatches"],
        n_epochs=shape["epochs"],
        policy_kwargs={"net_arch": list(hidden)},
        device="cpu",
    ).learn(samples)
    seconds = min(timeit.repeat(lambda: model.learn(3 * samples), number=1, repeat=REPEATS))
    return {"speed": 3 * samples / seconds}


def run() -> Rows:
    rows = []
    for name, hidden in CASES:
        (ours,) = in_processes(_ours, [(SHAPES[name], hidden)])
        jobs = [(SHAPES[name], hidden, batched) for batched in (True, False)]
        batched, listed = (each["speed"] for each in in_processes(_theirs, jobs, workers=1))
        rows.append(
            {
                "batch": name,
                "network": f"{len(hidden)} x {hidden[0]}",
                "ours, k steps/s": ours["speed"] / 1e3,
                "SB3 on our batch": batched / 1e3,
                "ratio": ours["speed"] / batched,
                "SB3 on make_vec_env": listed / 1e3,
                "ratio to that": ours["speed"] / listed,
                "matrix products alone, k steps/s": ours["bound"] / 1e3,
            }
        )
    return rows
