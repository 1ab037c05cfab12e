"""The examples in docs/ run."""

import re
from pathlib import Path

import pytest

from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.plan import plan_mission
from symtrack_ros.vehicles.description import load_vehicle

DOCS = Path(__file__).resolve().parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def test_the_simulator_example():
    (code,), names = blocks("vehicles.md", "python"), {}
    exec(code, names)
    assert names["states"].shape == (100, 13, 1024)
    assert names["states"][-1, 2].min() > 0.3


def test_the_rotorpy_example():
    (code,), names = blocks("training.md", "python"), {}
    exec(code, names)
    assert names["result"]["time"][-1] == pytest.approx(2, abs=0.02)


def test_the_file_examples(tmp_path):
    path = tmp_path / "example.yaml"
    path.write_text(blocks("vehicles.md", "yaml")[0])
    vehicle = load_vehicle(path)
    assert vehicle == load_vehicle("crazyflie")
    for text in blocks("missions.md", "yaml"):
        path.write_text(text)
        assert plan_mission(load_mission(path), vehicle).duration > 1
