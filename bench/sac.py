"""Our SAC beside Stable-Baselines3's, with the same task, network, batch and updates."""

import functools
import os
import time
from collections.abc import Callable

import numpy as np

from bench.common import Rows, in_processes

PENDULUM, PARTICLE = "Pendulum-v1", "symtrack/Particle-v0"
WARM_UP = 200
# Task, units in each of two layers, batch, and steps in each timing.
CASES = [
    (PARTICLE, 64, 128, 600),
    (PENDULUM, 64, 128, 600),
    (PENDULUM, 256, 128, 400),
    (PENDULUM, 256, 256, 200),
    (PENDULUM, 1024, 128, 200),
]
REPEATS = 3  # the fastest counts
SEEDS, STEPS = 15, 8000  # for the returns
Learner = tuple[Callable[[int], object], Callable[[np.ndarray], np.ndarray]]  # learn, and act


def _ours(task: str, width: int, batch: int, seed: int) -> Learner:
    """Compiled on our own task, and a step at a time on any other."""
    from symtrack_ros.interop.gymnasium_world import GymnasiumWorld
    from symtrack_ros.learning.mdp import paper
    from symtrack_ros.learning.offpolicy.hosted import Hosted
    from symtrack_ros.learning.offpolicy.loop import BLOCK, Schedule
    from symtrack_ros.learning.offpolicy.problem import Recipe
    from symtrack_ros.learning.offpolicy.sac import SacSettings
    from symtrack_ros.learning.offpolicy.tracking import Tracking

    # The peer has one learning rate, for the temperature too.
    settings = SacSettings((width,) * 2, temperature_rate=1e-3, temperature_mean_decay=0.9)
    hosted = Hosted(functools.partial(GymnasiumWorld, task))
    problem = Tracking(paper.PARTICLE) if task == PARTICLE else hosted
    run = problem.run(Recipe(Schedule(STEPS, batch=batch, warm_up=WARM_UP), settings), False, seed)

    def learn(steps: int) -> int:
        for _ in range(steps // BLOCK):
            run.advance()
        return run.step

    return learn, lambda seen: 2.0 * run.act(seen)  # N m, the pendulum's most


def _theirs(task: str, width: int, batch: int, seed: int) -> Learner:
    import torch
    from stable_baselines3 import SAC

    import symtrack_ros.interop.gymnasium  # noqa: F401

    torch.set_num_threads(1)
    model = SAC(
        "MlpPolicy",
        task,
        learning_rate=1e-3,
        buffer_size=STEPS,
        learning_starts=WARM_UP,
        batch_size=batch,
        tau=0.01,
        ent_coef="auto_0.1",
        policy_kwargs={"net_arch": [width] * 2},
        seed=seed,
        device="cpu",
    )
    learn = functools.partial(model.learn, reset_num_timesteps=False)
    return learn, lambda seen: model.predict(seen, deterministic=True)[0]


def _speed(make: Callable[..., Learner], task: str, width: int, batch: int, steps: int) -> list:
    """Steps per second on one core: by the clock, and by the processor's time."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    learn, _ = make(task, width, batch, 0)
    learn(2 * WARM_UP)
    times = [(time.perf_counter(), time.process_time())]
    for _ in range(REPEATS):
        learn(steps)
        times.append((time.perf_counter(), time.process_time()))
    return (steps / np.diff(times, axis=0).min(axis=0)).tolist()


def _returns(make: Callable[..., Learner]) -> list[float]:
    """Each seed's mean over the same 20 episodes."""
    import gymnasium

    env, returns = gymnasium.make(PENDULUM), np.zeros((SEEDS, 20))
    for seed in range(SEEDS):
        learn, act = make(PENDULUM, 64, 128, seed)
        learn(STEPS)
        for episode in range(returns.shape[1]):
            seen, over = env.reset(seed=1000 + episode)[0], False
            while not over:
                seen, reward, _, over, _ = env.step(act(seen))
                returns[seed, episode] += reward
    return returns.mean(axis=1).tolist()


def run() -> Rows:
    from symtrack_ros.research.reporting import half_width

    rows = []
    for case in CASES:
        ours, theirs = in_processes(_speed, [(_ours, *case), (_theirs, *case)], workers=1)
        rows.append(
            {
                "task": case[0],
                "network": f"2 x {case[1]}",
                "batch": case[2],
                "ours, steps/s": ours[0],
                "SB3": theirs[0],
                "ratio": ours[0] / theirs[0],
                "ratio by CPU time": ours[1] / theirs[1],
            }
        )
    ours, theirs = in_processes(_returns, [(_ours,), (_theirs,)], workers=1)
    for name, returns in ("our return", ours), ("SB3's return", theirs):
        rows[1][name] = f"{np.mean(returns):.1f} ± {half_width(returns):.1f}"
    return rows
