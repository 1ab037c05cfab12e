import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from support import blocks, changed, contents, ring, save, symtrack

from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning import compiler, scenarios, trainer
from symtrack_ros.learning.laws import GeometricLaw
from symtrack_ros.learning.scenario import load_scenario
from symtrack_ros.learning.settings import Settings
from symtrack_ros.vehicles.description import load_vehicle

CRAZYFLIE = load_vehicle("crazyflie")
SHORT = Settings(steps=120)


def weights(path):
    return [tensor.raw_data for tensor in onnx.load(path).graph.initializer]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "policy.onnx"
    trainer.train(CRAZYFLIE, out, SHORT)
    return out


def test_a_run_leaves_a_policy_that_describes_itself_and_a_curve(uninterrupted):
    assert {file.name for file in uninterrupted.parent.iterdir()} == {
        "policy.onnx",
        "policy.learning.png",
    }
    info = load_policy(uninterrupted).info
    assert (info.vehicle, info.symmetry_order, info.training["steps"]) == (CRAZYFLIE, 4, 120)
    for law in "network", "geometric":
        assert info.evaluation[law]["position_median_m"] < 0.007


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Long enough to be interrupted."""
    out = tmp_path_factory.mktemp("whole") / "policy.onnx"
    trainer.train(CRAZYFLIE, out)
    return out


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_resumes_to_the_same_policy(whole, tmp_path, number, status):
    out = tmp_path / "policy.onnx"
    command = [sys.executable, "-m", "symtrack_ros", "train", "crazyflie", "--out", out]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not trainer.checkpoint_path(out).exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == status
    assert not out.exists()
    reports = []
    trainer.train(CRAZYFLIE, out, on_step=reports.append)
    assert reports[0].step > 1
    assert weights(out) == weights(whole)
    assert not trainer.checkpoint_path(out).exists()


def test_a_checkpoint_serves_only_its_own_run(tmp_path):
    out = tmp_path / "policy.onnx"
    with pytest.raises(trainer.Interrupted):
        trainer.train(CRAZYFLIE, out, SHORT, should_stop=lambda: True)
    with pytest.raises(SymtrackError, match="differs in vehicle"):
        trainer.train(changed(CRAZYFLIE, mass=0.031), out, SHORT)
    trainer.checkpoint_path(out).write_bytes(trainer.checkpoint_path(out).read_bytes()[:500])
    with pytest.raises(SymtrackError, match="damaged"):
        trainer.train(CRAZYFLIE, out, SHORT)


def test_a_run_that_did_not_learn_says_so_and_writes_no_policy(tmp_path):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = symtrack("train", "crazyflie", "--out", tmp_path / "p.onnx", "--steps", 1, env=env)
    assert result.returncode == 1
    assert "did not learn" in result.stderr
    assert "Traceback" not in result.stderr
    assert "learning.rollout" in result.stderr
    assert not any(x in result.stderr for x in ("learning.mdp", "offpolicy", "scipy.stats"))
    assert not (tmp_path / "p.onnx").exists()


def test_a_run_that_misses_its_bar_is_kept(tmp_path):
    out, reports = tmp_path / "p.onnx", []
    with pytest.raises(SymtrackError, match="over max_error"):
        trainer.train(CRAZYFLIE, out, Settings(steps=60, max_error=1e-4))
    trainer.train(CRAZYFLIE, out, Settings(steps=60), on_step=reports.append)
    assert out.exists()
    assert reports == []


def test_a_scenario_file_changes_the_run_and_is_recorded(uninterrupted, tmp_path):
    smooth = save(tmp_path / "smooth.yaml", {"cost": {"chatter": 0.5}})
    trainer.train(CRAZYFLIE, tmp_path / "p.onnx", Settings(steps=120, scenario=str(smooth)))
    usual, calm = (load_policy(each).info for each in (uninterrupted, tmp_path / "p.onnx"))
    assert calm.training["scenario"] == {"cost": {"chatter": 0.5}}
    assert "scenario" not in usual.training
    assert calm.evaluation["network"]["chatter"] < 0.7 * usual.evaluation["network"]["chatter"]


def test_the_manuals_scenario_is_what_is_drawn(rng, tmp_path):
    (tmp_path / "s.yaml").write_text(blocks("train.md#changing-the-scenario", "yaml")[0])
    scenario = load_scenario(str(tmp_path / "s.yaml"))
    masses = scenarios.plants(rng, CRAZYFLIE, 2000, scenario).model.mass / CRAZYFLIE.mass
    assert (masses.min(), masses.max()) == pytest.approx((1 / 1.5, 1.5), rel=0.01)
    wind, _ = scenarios.weather(rng, 2000, np.zeros(1), scenario)
    assert 7.0 < wind.norm().max() < 9.0 + 3.6


@pytest.mark.parametrize(
    ("vehicle", "changes", "cause"),
    [
        ("crazyflie", {"weather": {"wnid": 9}}, "wind"),
        ("crazyflie", {"references": {"frequency": [4, 1]}}, "least value first"),
        ("crazyflie", {"starts": {"far_share": 15}}, "far_share"),
        ("astrobee", {"weather": {"wind": 1}}, "for the multirotor recipe"),
    ],
)
def test_a_wrong_scenario_is_refused(tmp_path, refused, vehicle, changes, cause):
    options = "--out", tmp_path / "p.onnx", "--scenario", save(tmp_path / "s.yaml", changes)
    assert cause in refused("train", vehicle, *options)


def test_a_good_network_with_a_fallback_that_crashes_is_not_written(
    uninterrupted, tmp_path, monkeypatch, refused
):
    shutil.copytree(uninterrupted.parent, tmp_path, dirs_exist_ok=True)
    before, sound = contents(tmp_path), GeometricLaw.initial_factors
    monkeypatch.setattr(GeometricLaw, "initial_factors", lambda law: 30 * sound(law))
    options = "--out", tmp_path / "policy.onnx", "--steps", 40, "--max-error", 9, "--force"
    line = refused("train", "crazyflie", *options)
    assert "geometric controller, which flies every take-off and landing, lost" in line
    assert "motor_time_constant" in line
    after = contents(tmp_path)
    assert after.items() > before.items()
    assert after.keys() - before.keys() == {"policy.checkpoint.npz", "policy.checkpoint.png"}


def test_a_policy_that_appears_during_training_is_not_replaced(tmp_path):
    out = tmp_path / "policy.onnx"
    with pytest.raises(SymtrackError, match="exists already"):
        trainer.train(CRAZYFLIE, out, Settings(steps=40), on_step=lambda _: out.write_text("mine"))
    assert out.read_text() == "mine"
    assert trainer.checkpoint_path(out).exists()


def test_a_policy_is_not_replaced_unasked(uninterrupted, refused):
    assert "--force" in refused("train", "crazyflie", "--out", uninterrupted)


@pytest.mark.slow
def test_another_mass_and_seed_compile_nothing(uninterrupted, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # another worker adds to the shared one
    symtrack("train", "crazyflie", "--out", tmp_path / "first.onnx", "--steps", 1)

    def cached():
        return {file for file in compiler.cache_directory().rglob("*") if file.is_file()}

    before, vehicle = cached(), save(tmp_path / "v.yaml", changed(CRAZYFLIE, mass=0.034))
    result = symtrack("train", vehicle, "--out", tmp_path / "p.onnx", "--steps", 120, "--seed", 5)
    assert result.returncode == 0, result.stderr
    assert "position RMSE" in result.stdout
    assert len(before) >= 4
    assert cached() == before
    assert weights(tmp_path / "p.onnx") != weights(uninterrupted)


@pytest.mark.slow
def test_seeds_train_side_by_side_on_a_hexarotor_with_rate_commands(tmp_path):
    settings = Settings(steps=150, seed=3, seeds=2, action="rates")
    best, other = trainer.train(ring(6, motor_time_constant=0.04), tmp_path / "p.onnx", settings)
    assert {best.path.name, other.path.name} == {"p-seed3.onnx", "p-seed4.onnx"}
    assert weights(tmp_path / "p.onnx") == weights(best.path) != weights(other.path)
    assert load_policy(other.path).info.training["seed"] == other.seed
    assert best.scores["network"].position_rmse_m <= other.scores["network"].position_rmse_m < 0.015


@pytest.mark.slow
def test_both_laws_learn_behind_a_very_stiff_rate_loop(tmp_path):
    vehicle = ring(6, motor_time_constant=0.01, torque_per_thrust=0.016, rate_gain=[170, 170, 40])
    settings = Settings(steps=100, seeds=2, action="rates")  # the shapes above, already compiled
    for result in trainer.train(vehicle, tmp_path / "p.onnx", settings):
        assert not result.failure
        assert result.scores["geometric"].position_median_m < 0.01


@pytest.mark.parametrize(
    "vehicle", [CRAZYFLIE, ring(8, max_thrust=2.4)], ids=["crazyflie", "weak octa"]
)
def test_training_references_are_varied_and_flyable(rng, vehicle):
    state, thrusts = scenarios.references(rng, vehicle, 200, 0.01 * np.arange(800))
    assert 0 < np.min(thrusts) < np.max(thrusts) < vehicle.max_thrust
    peaks = state.velocity.norm().reshape(200, -1).max(axis=1)
    assert peaks.min() < 0.01
    assert peaks.max() > 2.0
