import json

import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from support import changed, save

from symtrack_ros.assets import locate, shipped
from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning import export, network
from symtrack_ros.symmetry.airframe import airframe_group

SHIPPED = locate("policy", "crazyflie")


def test_onnx_agrees_with_jax(tmp_path, rng):
    info = load_policy(SHIPPED).info
    weights = network.random_weights(rng, network.representations(airframe_group(info.vehicle), 48))
    weights = network.in_units(weights._replace(last=rng.normal(0, 0.1, weights.last.shape)))
    export.write_policy(tmp_path / "p.onnx", weights, info)
    onnx.checker.check_model(tmp_path / "p.onnx", full_check=True)
    inputs = (rng.normal(size=(100, len(info.features))) * network.INPUT_SIZES[:-1]).astype("f")
    expected = network.forward(network.Weights(*map(jnp.asarray, weights)), list(inputs.T))
    (actual,) = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(None, {"features": inputs})
    np.testing.assert_allclose(actual.T, expected, atol=1e-5)
    np.testing.assert_allclose(
        load_policy(tmp_path / "p.onnx").network(inputs[0]), actual[0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("score", "problem"),
    [
        ({"lost_share": 0.8, "position_median_m": None}, "lost 80% of its flights"),
        ({"lost_share": 0.06, "position_median_m": 0.004}, "lost 6% of its flights"),
        ({"lost_share": 0.0, "position_median_m": 0.3}, "median error of 0.3 m"),
    ],
)
def test_a_policy_names_a_fallback_that_failed_in_training(score, problem):
    info = load_policy(SHIPPED).info
    assert (
        problem in info.model_copy(update={"evaluation": {"geometric": score}}).fallback_problem()
    )


def test_shipped_fallbacks_and_unscored_ones_have_no_problem():
    infos = [load_policy(name).info for name in shipped("policy")]
    infos.append(infos[0].model_copy(update={"evaluation": {}}))
    assert [info.fallback_problem() for info in infos] == [""] * len(infos)


def edit_metadata(change):
    def damage(model):
        data = json.loads(model.metadata_props[0].value)
        change(data)
        model.metadata_props[0].value = json.dumps(data)

    return damage


def scale_weights(factor):
    def damage(model):
        tensor = model.graph.initializer[2]
        tensor.raw_data = (np.frombuffer(tensor.raw_data, "f") * np.float32(factor)).tobytes()

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda model: model.ClearField("metadata_props"), "not a symtrack policy"),
        (lambda model: setattr(model.metadata_props[0], "value", "{"), "metadata cannot be read"),
        (lambda model: setattr(model.metadata_props[0], "value", "[" * 9999), "cannot be read"),
        (scale_weights(1.05), "no longer gives the outputs"),
        (scale_weights(np.nan), "damaged"),
        (edit_metadata(lambda data: data["vehicle"].update(mass=0.031)), "no longer gives"),
        (
            edit_metadata(lambda data: data["estimator"]["velocity"].update(rate_z=0.9)),
            "no longer gives",
        ),
        (edit_metadata(lambda data: data["features"].reverse()), "features"),
        (edit_metadata(lambda data: data["channels"].reverse()), "channels"),
        (edit_metadata(lambda data: data.pop("check")), "check: Field required"),
        (edit_metadata(lambda data: data.update(format_version=99)), "upgrade symtrack"),
    ],
)
def test_damage_is_named(tmp_path, refused, damage, cause):
    model = onnx.load(SHIPPED)
    damage(model)
    onnx.save(model, tmp_path / "p.onnx")
    assert cause in refused(
        "fly", "hover", "--policy", tmp_path / "p.onnx", "--out", tmp_path / "o"
    )
    assert not (tmp_path / "o").exists()


def test_a_changed_limit_is_noticed_though_no_check_reaches_it(tmp_path):
    model = onnx.load(locate("policy", "astrobee"))
    edit_metadata(lambda data: data["vehicle"].update(max_speed=2.0))(model)
    onnx.save(model, tmp_path / "p.onnx")
    with pytest.raises(SymtrackError, match="metadata has changed"):
        load_policy(tmp_path / "p.onnx")


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"not a network",
        SHIPPED.read_bytes()[:9000],
        SHIPPED.read_bytes().replace(b"written_by", b"written\xffby"),
    ],
    ids=len,
)
def test_files_that_are_not_onnx(tmp_path, data):
    (tmp_path / "p.onnx").write_bytes(data)
    with pytest.raises(SymtrackError, match="damaged or is not ONNX"):
        load_policy(tmp_path / "p.onnx")


def test_a_policy_for_another_vehicle_is_refused(tmp_path, refused):
    heavier = save(tmp_path / "v.yaml", changed("crazyflie", mass=0.04))
    line = refused("fly", "hover", "--policy", "crazyflie", "--vehicle", heavier, "--out", tmp_path)
    assert "another vehicle" in line
    assert "differs in mass" in line
    load_policy("crazyflie").require_vehicle(changed("crazyflie", name="only renamed"))


def test_cuda_is_used_or_refused_but_never_silently_replaced():
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        assert load_policy("crazyflie", "cuda").info.action == "rotors"
    else:
        with pytest.raises(SymtrackError, match="onnxruntime-gpu"):
            load_policy("crazyflie", "cuda")
