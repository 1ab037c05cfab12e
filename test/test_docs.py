"""The examples in docs/ run."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import symtrack

from bench.pages import PAGES, blocks, examples, sections
from symtrack_ros.cli.main import parser
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import read_yaml
from symtrack_ros.logs.csv_columns import ColumnMapping
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.vehicles.description import load_vehicle


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    """`python -m bench manual` runs the commands."""
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
        assert (target := page.parent / (name or page.name)).exists()
        assert not anchor or anchor in sections(target)
    for line in re.findall(r"(?:^|&& )symtrack (.*)", "".join(examples(text, "sh")), re.M):
        parser().parse_args(shlex.split(line.removesuffix("&"), comments=True))


def test_the_simulator_example():
    (code,), names = blocks("train.md#its-simulator", "python"), {}
    exec(code, names)
    assert names["states"].shape == (100, 13, 1024)
    assert names["states"][-1, 2].min() > 0.3


def test_the_rotorpy_example():
    (code,), names = blocks("train.md#using-a-policy-from-python", "python"), {}
    exec(code, names)
    assert names["result"]["time"][-1] == pytest.approx(2, abs=0.02)


def test_the_file_examples(tmp_path):
    path = tmp_path / "example.yaml"
    path.write_text(blocks("train.md", "yaml")[0])
    vehicle = load_vehicle(path)
    assert vehicle == load_vehicle("crazyflie")
    path.write_text(blocks("train.md", "yaml")[1])
    astrobee = load_vehicle(path)
    assert astrobee == load_vehicle("astrobee")
    path.write_text(blocks("logs.md", "yaml")[0])
    assert read_yaml(ColumnMapping, path).columns["z"] == "-altitude"
    for text in blocks("plan.md", "yaml"):
        path.write_text(text)
        flyer = astrobee if "roll" in text else vehicle
        assert plan_mission(load_mission(path), flyer).duration > 1


@pytest.mark.slow
def test_the_discovery_example():
    (code,), names = blocks("symmetry.md#using-a-group", "python"), {}
    exec(code, names)
    assert names["found"].group.order == 2
    assert names["run"].evaluate() > -500  # at random, about -1200


@pytest.mark.slow
def test_the_example_of_sac_on_another_environment():
    (code,), names = blocks("extending.md#sac-on-your-own-environment", "python"), {}
    exec(code, names)
    assert not names["tsda"]
    assert names["run"].evaluate() > -700  # at random, about -1200


def test_the_planner_examples():
    names = {}
    exec("".join(blocks("plan.md", "python")), names)
    assert names["arrivals"][-1] == 8
    assert names["halt"].duration < names["onward"].duration


def test_the_check_example():
    (code,) = blocks("symmetry.md#checking-a-reduction", "python")
    with pytest.raises(SymtrackError, match="does not reduce crazyflie"):
        exec(code, {})


@pytest.mark.slow
def test_the_stable_baselines_example_learns_and_flies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks("extending.md#gymnasium-torch-and-stable-baselines3", "python")
    exec(code, {})
    result = symtrack("fly", "tour", "--policy", "particle.onnx", "--out", "flight")
    assert result.returncode == 0, result.stderr
    assert json.loads(Path("flight/metrics.json").read_text())["position_rmse_m"] < 0.3


@pytest.mark.slow
def test_a_user_adds_a_vehicle_with_its_symmetry(tmp_path):
    (plugin, check, *_), (script,) = blocks("extending.md", "python"), blocks("extending.md", "sh")
    files = [plugin, *blocks("extending.md", "yaml")]
    for name, text in zip(("sled.py", "sled.yaml", "dock.yaml"), files, strict=True):
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert len(plugin.splitlines()) <= 60
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def shell(script, *arguments):
        command = ["bash", "-ec", script, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    result = shell(script + 'python -c "$0"', check)
    assert result.returncode == 0, result.stderr
    assert "Residuals(reward=" in result.stdout
    assert json.loads((tmp_path / "flight/metrics.json").read_text())["position_rmse_m"] < 0.005

    assert "SYMTRACK_PLUGINS" in shell("symtrack fly hover --policy sled.onnx").stderr
    climb = "SYMTRACK_PLUGINS=sled.py symtrack plan tour --vehicle sled.yaml --out t.csv"
    assert "cannot give: it moves in x, y, yaw" in shell(climb).stderr
    (tmp_path / "sled.py").write_text(re.sub('.*"reference_twist".*', "", plugin))
    assert "leave out something" in shell('SYMTRACK_PLUGINS=sled.py python -c "$0"', check).stderr
