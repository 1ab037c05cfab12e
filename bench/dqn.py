"""Tunes plain DQN on CartPole, on seeds that the study does not use. Every variant gets its best."""

import itertools

import numpy as np

from bench.common import OUT, Rows
from symtrack_ros.studies.discovery import SCHEDULE, SETTINGS, train


def run() -> Rows:
    rows, schedule = [], SCHEDULE._replace(steps=40_000)
    for rate, every, exploring in itertools.product((3e-3, 1e-2, 3e-2), (5, 25, 100), (1000, 5000)):
        settings = SETTINGS._replace(rate=rate, target_every=every, exploring=exploring)
        runs = (train("dqn", seed, schedule, settings, OUT, bool) for seed in range(100, 112))
        steps = np.mean([each.record["row"]["steps"] for each in runs])
        rows.append({"rate": rate, "C": every, "exploring": exploring, "steps": float(steps)})
    return sorted(rows, key=lambda row: row["steps"])
