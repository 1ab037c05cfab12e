"""A vehicle that cannot be steered opens, and is then refused wherever it would be used."""

import numpy as np
import pytest
from scipy.optimize import linprog
from support import changed, planned, ring, save

from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning import export, network
from symtrack_ros.nodes.graphs.hardware import HardwareOptions, hardware
from symtrack_ros.nodes.graphs.lone import TrainingOptions, training
from symtrack_ros.nodes.parameters import Connection
from symtrack_ros.symmetry.airframe import trivial_group
from symtrack_ros.vehicles.description import load_vehicle

PAIRED_SPINS = ["cw", "cw", "ccw", "ccw", "cw", "ccw"]


def rebuilt(count, without=None, spins=None, shift=(0, 0, 0), stretch=(1, 1, 1), **changes):
    """Return a ring of rotors with one of them left out, with other spins, or moved."""
    rotors = [
        {
            "position": (np.multiply(rotor.position, stretch) + shift).tolist(),
            "spin": spins[index] if spins else rotor.spin,
        }
        for index, rotor in enumerate(ring(count).rotors)
        if index != without
    ]
    return ring(count, rotors=rotors, **{"max_thrust": 10} | changes)


def scaled(vehicle, size):
    """Return a vehicle of the same shape and density, `size` times as long."""
    rotors = [
        {"position": np.multiply(rotor.position, size).tolist(), "spin": rotor.spin}
        for rotor in vehicle.rotors
    ]
    return changed(
        vehicle,
        rotors=rotors,
        mass=vehicle.mass * size**3,
        inertia=np.multiply(vehicle.inertia, size**5).tolist(),
        max_thrust=vehicle.max_thrust * size**3,
        torque_per_thrust=vehicle.torque_per_thrust * size,
    )


# The rotor opposite the missing one is all but stopped.
FIVE_ROTORS = rebuilt(6, without=1, shift=(0, 0.002, 0))
UNSTEERABLE = {
    "a hexarotor less one": (FIVE_ROTORS, "rotor 4 hovers at"),
    "the same, larger": (scaled(FIVE_ROTORS, 5), "rotor 4 hovers at"),
    "balanced at the edge": (rebuilt(4, shift=(0.17, 0, 0)), "centre of mass is well inside"),
    "nearly in a line": (rebuilt(4, stretch=(1, 0.02, 1)), "in roll"),
    "nearly in a row": (rebuilt(6, stretch=(0.02, 1, 1)), "in pitch"),
    "no reaction torque": (ring(4, torque_per_thrust=1e-4), "in yaw"),
    "narrow, with little to spare": (rebuilt(4, stretch=(1, 0.2, 1), max_thrust=4.1), "to spare"),
    "no sideways force": (changed("astrobee", max_force=[0.8, 1e-4, 0.5]), "in y: max_force"),
    "no pitch torque": (changed("astrobee", max_torque=[0.1, 1e-9, 0.1]), "in pitch: max_torque"),
    "no torque at all": (changed("astrobee", max_torque=1e-9), "in roll: max_torque"),
    "a flat particle": (changed("particle", max_force=[1, 1, 1e-9]), "in z: max_force"),
}
SOUND = {
    "five on a ring": rebuilt(5),
    "an octorotor less one": rebuilt(8, without=2),
    "a hexarotor that is built to lose one": rebuilt(6, without=0, spins=PAIRED_SPINS),
    "nose-heavy": rebuilt(4, shift=(-0.09, 0, 0)),
    "narrow": rebuilt(4, stretch=(1, 0.25, 1)),
    "heavily laden": ring(4, max_thrust=4.2, torque_per_thrust=0.012),
    "of 12 g": scaled(ring(4), 0.2),
    "of 500 kg": scaled(ring(16, torque_per_thrust=0.008), 7),
    "a satellite": changed("astrobee", mass=500, inertia=[90] * 3, max_force=[200, 1, 1]),
}


@pytest.mark.parametrize("name", UNSTEERABLE)
def test_it_opens_but_is_neither_planned_nor_trained(tmp_path, refused, name):
    vehicle, cause = UNSTEERABLE[name]
    path = save(tmp_path / "vehicle.yaml", vehicle)
    assert load_vehicle(path) == vehicle
    assert cause in refused("plan", "hover", "--vehicle", path)
    assert cause in refused("train", path, "--out", tmp_path / "policy.onnx")
    assert cause in refused("study", "paper", "--task", path, "--out", tmp_path / "study")
    with pytest.raises(SymtrackError, match=cause):
        training(TrainingOptions(vehicle=str(path), out=str(tmp_path / "policy.onnx")))
    with pytest.raises(SymtrackError, match=cause):
        planned(vehicle, hold=1)
    assert list(tmp_path.iterdir()) == [path]


def test_a_policy_for_it_opens_but_is_not_flown(tmp_path, refused, rng):
    vehicle, _ = UNSTEERABLE["balanced at the edge"]
    info = load_policy("crazyflie-rates").info.model_copy(update={"vehicle": vehicle})
    weights = network.random_weights(rng, network.representations(trivial_group(vehicle), 4))
    path = tmp_path / "policy.onnx"
    export.write_policy(path, weights, info)
    assert load_policy(path).info.vehicle == vehicle
    fly = "fly", "hover", "--policy", path, "--out", tmp_path / "flight"
    assert "cannot be steered" in refused(*fly)
    assert "cannot be steered" in refused(*fly, "--autopilot", "px4")
    link = {"policy": str(path), "autopilot": "px4", "link": "udpin:127.0.0.1:14540"}
    with pytest.raises(SymtrackError, match="cannot be steered"):
        hardware(HardwareOptions(**link, record=False))
    with pytest.raises(SymtrackError, match="cannot be steered"):
        Connection(**link).load_policy()  # as preflight and the supervisor do
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", SOUND)
def test_an_unusual_but_sound_vehicle_is_accepted(name):
    SOUND[name].require_flyable()
    assert planned(SOUND[name], hold=1).duration == 1


def least_yaw_torque(vehicle):
    """Return the torque in the weaker direction, by the best allocation that there is."""
    allocation, hover = vehicle.allocation(), [vehicle.weight, 0, 0]
    return min(
        -linprog(
            sign * allocation[3], A_eq=allocation[:3], b_eq=hover, bounds=(0, vehicle.max_thrust)
        ).fun
        for sign in (1, -1)
    )


def test_no_other_allocation_would_steer_the_hexarotor_less_one():
    assert least_yaw_torque(FIVE_ROTORS) < 0.02 * least_yaw_torque(rebuilt(6))
    assert least_yaw_torque(SOUND["an octorotor less one"]) > 0.5 * least_yaw_torque(rebuilt(8))
