"""Files as each release wrote them. They are never regenerated: new versions are added."""

import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import symtrack

from symtrack_ros.control.policy import load_policy
from symtrack_ros.learning import trainer
from symtrack_ros.learning.mdp.run import CompiledLearner, MdpRun, learner_for
from symtrack_ros.learning.settings import Settings
from symtrack_ros.logs.evaluation import evaluate
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.symmetry.group_file import read_group
from symtrack_ros.vehicles.description import load_vehicle

RELEASED = Path(__file__).parent / "released"


def test_version_1_policy_vehicle_and_mission():
    vehicle = load_vehicle(RELEASED / "vehicle-v1.yaml")
    load_policy(RELEASED / "policy-v1.onnx").require_vehicle(vehicle)  # loading replays it
    assert plan_mission(load_mission(RELEASED / "mission-v1.yaml"), vehicle).duration == 1


def test_version_1_bag(tmp_path):
    with tarfile.open(RELEASED / "bag-v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    metrics = evaluate(tmp_path / "bag", tmp_path)
    assert metrics["samples"] == 151
    assert metrics["position_rmse_m"] == pytest.approx(0.002875, abs=1e-6)
    result = symtrack("replay", tmp_path / "bag")
    assert "does not name its policy" in result.stderr


def test_version_1_bag_that_names_its_policy(tmp_path):
    with tarfile.open(RELEASED / "bag-v1-setup.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert evaluate(tmp_path / "bag", tmp_path)["position_rmse_m"] == pytest.approx(27e-4, abs=1e-4)
    policy = RELEASED / "policy-v1.onnx"
    assert symtrack("replay", tmp_path, "--policy", policy, "--tolerance", 1e-4).returncode == 0


def test_version_1_symmetry():
    group = read_group(RELEASED / "symmetry-v1.json", load_vehicle(RELEASED / "vehicle-v1.yaml"))
    diagonals = {each.rotors: each.matrix.diagonal() for each in group}
    assert group[0].rotors == (0, 1, 2, 3)
    expected = {(0, 1, 2, 3): [1, 1, 1], (2, 3, 0, 1): [-1, -1, 1]}
    expected |= {(1, 0, 3, 2): [1, -1, 1], (3, 2, 1, 0): [-1, 1, 1]}
    assert {key: np.round(each, 4).tolist() for key, each in diagonals.items()} == expected


def test_version_1_checkpoint(tmp_path):
    out, reports = tmp_path / "policy.onnx", []
    shutil.copy(RELEASED / "checkpoint-v1.npz", trainer.checkpoint_path(out))
    vehicle = load_vehicle(RELEASED / "vehicle-v1.yaml")
    trainer.train(vehicle, out, Settings(steps=60), on_step=reports.append)
    assert [report.step for report in reports] == list(range(51, 61))


@pytest.mark.parametrize("kind", ["free_flyer", "particle", "multirotor"])
def test_version_2_policy(kind):
    assert load_policy(RELEASED / f"policy-v2-{kind}.onnx").info.vehicle.kind == kind


def test_version_1_free_flyer_and_its_mission():
    vehicle = load_vehicle(RELEASED / "vehicle-v1-free_flyer.yaml")
    load_policy(RELEASED / "policy-v2-free_flyer.onnx").require_vehicle(vehicle)
    plan = plan_mission(load_mission(RELEASED / "mission-v1-attitudes.yaml"), vehicle)
    expected = Rotation.from_euler("xyz", [1.0, -0.8, 0.0])
    assert Rotation.from_quat(plan.outline()[-1, 3:7]).approx_equal(expected)


@pytest.mark.parametrize("learner", ["gradient", "ppo", "sac"])
def test_version_1_checkpoint_on_the_mdp(learner):
    vehicle, sizes = load_vehicle("particle"), {"steps": 40, "vehicles": 16}
    if learner == "sac":
        sizes = {"steps": 24, "vehicles": 20, "tsda": "off"}
    settings = Settings(learner=learner, hidden=4, **sizes).for_vehicle(vehicle)
    run = MdpRun(CompiledLearner(learner_for(vehicle, settings)), range(1), ThreadPoolExecutor())
    run.restore(RELEASED / f"checkpoint-v1-{learner}.npz")
    assert (len(run.history), run.actors()[0][0].shape) == (1, (4, 7))
