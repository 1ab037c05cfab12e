"""Tunes plain DQN on CartPole, on other seeds than the study's. All variants get its best."""

import itertools

import numpy as np

from bench.common import Rows
from symtrack_ros.research.discovery import SCHEDULE, SETTINGS, train

TRIALS = [  # updates per transition, rate, C, and transitions of exploration
    *itertools.product([1], (3e-3, 1e-2, 3e-2), (5, 25, 100), (1000, 5000)),
    (4, 3e-3, 5, 1000),
    (4, 1e-2, 5, 1000),
    (8, 3e-3, 5, 1000),
]


def run() -> Rows:
    rows = []
    for updates, rate, every, exploring in TRIALS:
        schedule = SCHEDULE._replace(steps=40_000, updates=updates)
        settings = SETTINGS._replace(rate=rate, target_every=every, exploring=exploring)
        row = {"updates": updates, "rate": rate, "C": every, "exploring": exploring}
        for variant in "dqn", "ours":
            runs = (train(schedule, settings, variant, seed) for seed in range(100, 112))
            row[variant] = float(np.mean([each.record["row"]["steps"] for each in runs]))
        rows.append(row)
    return sorted(rows, key=lambda row: row["dqn"])
