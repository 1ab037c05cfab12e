"""The JAX simulator against physics, SciPy, RotorPy and PyBullet."""

import importlib

import numpy as np
import pytest
from rotorpy.vehicles.multirotor import Multirotor
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation
from support import REST, changed, random_state, ring

from symtrack_ros.geometry import ZERO, Vec3
from symtrack_ros.learning import scenarios
from symtrack_ros.learning.simulator import Simulator
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.rotors import Model, Surroundings, Wrench, move

TILTED_INERTIA = [[0.02, 0.002, -0.003], [0.002, 0.025, 0.001], [-0.003, 0.001, 0.036]]


def simulate(vehicle, start, first, commands, **options):
    """(steps, 13) from the compiled simulator."""
    simulator = Simulator(vehicle, **options)
    fleet = simulator.start(np.array(start.columns())[:, None], np.array(first)[:, None])
    return np.array(simulator.run(fleet, np.array(commands)[..., None])[1])[..., 0]


def wobble(rng, hover, size, steps=100):
    times = 0.01 * np.arange(steps)[:, None]
    return hover + size * np.cos(rng.uniform(10, 25, len(hover)) * times)


def assert_close(ours, theirs, position, attitude):
    ours, theirs = np.array(ours, float), np.array(theirs)
    assert np.ptp(theirs[:, :3], axis=0).max() > 100 * position  # the flight went somewhere
    assert np.linalg.norm(ours[:, :3] - theirs[:, :3], axis=1).max() < position
    turn = Rotation.from_quat(ours[:, 3:7]).inv() * Rotation.from_quat(theirs[:, 3:7])
    assert turn.magnitude().max() < attitude


def test_the_integrator_is_second_order(rng):
    vehicle = ring(
        4, inertia=TILTED_INERTIA, quadratic_drag=[0.1, 0.2, 0.3], angular_drag=[0.01] * 3
    )
    start, inertia = random_state(rng, size=2.0), np.array(TILTED_INERTIA)
    torque, wind = np.array([0.05, -0.03, 0.02]), np.array([1.0, -2.0, 0.5])

    def newton_euler(_, y):
        q, v, w = y[3:7], y[7:10], y[10:]
        air = Rotation.from_quat(q).inv().apply(v - wind)
        drag = (vehicle.drag + np.multiply(vehicle.quadratic_drag, np.linalg.norm(air))) * air
        force = Rotation.from_quat(q).apply([0, 0, 20.0] - drag)
        dq = 0.5 * np.append(q[3] * w + np.cross(q[:3], w), -q[:3] @ w)
        dw = np.linalg.solve(inertia, torque - np.cross(w, inertia @ w) - 0.01 * w)
        return [*v, *dq, *(force / vehicle.mass - [0, 0, 9.81]), *dw]

    exact = solve_ivp(newton_euler, (0, 1), start.columns(), rtol=1e-11, atol=1e-12).y[:, -1]
    errors = []
    for steps in 50, 100, 200:
        state, model = start, Model.of(vehicle, 1 / steps)
        for _ in range(steps):
            state = move(model, state, Wrench(20.0, Vec3(*torque)), Surroundings(Vec3(*wind)))
        errors.append(np.abs(state.columns() - exact).max())
    assert errors[1] < 2e-3
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 2, atol=0.1)


def test_a_tumbling_body_keeps_its_angular_momentum():
    model = Model.of(ring(4, inertia=TILTED_INERTIA))
    state = REST._replace(rate=Vec3(1.0, 4.0, -2.0))
    before = model.inertia @ state.rate
    for _ in range(500):
        state = move(model, state, Wrench(0.0, ZERO), Surroundings())
    after = state.attitude.matrix() @ (model.inertia @ state.rate)
    assert (after - before).norm() < 1e-3 * before.norm()


@pytest.mark.parametrize("name", ["crazyflie", "hummingbird"])
@pytest.mark.parametrize("aero", [False, True])
def test_open_loop_agrees_with_rotorpy(rng, name, aero):
    """With aerodynamics they differ a little, as RotorPy's drag varies with rotor speed."""
    airless = dict.fromkeys(["drag", "quadratic_drag", "angular_drag"], (0, 0, 0))
    vehicle = load_vehicle(name)
    # RotorPy's drag acts at the rotors, so it also resists turning.
    damping = vehicle.rotors[0].position[0] ** 2 * np.array(vehicle.drag)[[2, 2, 0]] * [1, 1, 2]
    changes = {"angular_drag": damping.tolist()} if aero else airless | {"translational_lift": 0}
    vehicle = changed(vehicle, delay=0, **changes)
    params = importlib.import_module(f"rotorpy.vehicles.{name}_params").quad_params
    hover, wind = vehicle.hover_thrusts(), Vec3(1.0, -0.5, 0.0)
    start = random_state(rng, size=0.2)._replace(velocity=Vec3(2.0, 1.0, 0.0))
    commands = wobble(rng, hover, 0.05 * hover)
    state = dict(zip("xqvw", map(np.array, start), strict=True))
    state |= {"wind": np.array(wind), "rotor_speeds": np.sqrt(hover / params["k_eta"])}
    exact = {"rtol": 1e-8, "atol": 1e-9}
    plant, theirs = (
        Multirotor(params, state, "cmd_motor_thrusts", aero, integrator_kwargs=exact),
        [],
    )
    for command in commands:
        state = plant.step(state, {"cmd_motor_thrusts": command}, 0.01)
        theirs.append(np.concatenate([state[key] for key in "xqvw"]))
    ours = simulate(vehicle, start, hover, commands, wind=wind)
    assert_close(ours, theirs, *((0.01, 0.01) if aero else (5e-4, 5e-4)))


@pytest.mark.parametrize(
    ("vehicle", "action"),
    [
        (load_vehicle("crazyflie"), "rotors"),
        (load_vehicle("hummingbird"), "rotors"),
        (ring(6, inertia=TILTED_INERTIA), "rotors"),
        (ring(8, inertia=[0.03, 0.02, 0.01]), "rates"),
    ],
    ids=["crazyflie", "hummingbird", "tilted-hexa", "octa-rates"],
)
def test_open_loop_agrees_with_pybullet(rng, vehicle, action):
    start = random_state(rng, size=0.2)._replace(velocity=Vec3(2.0, 1.0, 0.0), rate=ZERO)
    wind = Vec3(1.0, -0.5, 0.0)
    bullet = BulletVehicle(vehicle, action, start, -20.0, wind, longest_step=5e-4)
    hover, theirs = np.array(bullet.command), []
    commands = wobble(rng, hover, 0.05 * hover + 0.1 * (hover == 0))
    for command in commands.tolist():
        bullet.step(command)
        theirs.append(bullet.state().columns())
    bullet.close()
    assert_close(
        simulate(vehicle, start, hover, commands, action=action, wind=wind), theirs, 3e-3, 3e-3
    )


def test_delay_lag_and_limits():
    def climb(**changes):
        vehicle = changed("crazyflie", drag=[0, 0, 0], **changes)
        states = simulate(vehicle, REST, vehicle.hover_thrusts(), np.full((30, 4), 99.0))
        return np.diff(states[:, 9], prepend=0) / 0.01 / (4 * 0.14375 / 0.03 - 9.81)

    np.testing.assert_allclose(
        climb(motor_time_constant=0, delay=0.02)[:4], [0, 0, 1, 1], atol=1e-4
    )
    lagging = climb(motor_time_constant=0.1, delay=0)
    low, high = np.sqrt([0.03 * 9.81 / 4, 0.14375])
    speed = high + (low - high) * np.exp(-(np.arange(30) + 0.5) / 10)
    np.testing.assert_allclose(lagging, (speed**2 - low**2) / (high**2 - low**2), atol=1e-3)


def test_randomised_vehicles_each_fly_differently(rng):
    vehicle = load_vehicle("crazyflie")
    simulator = Simulator(vehicle, true=scenarios.plants(rng, vehicle, 50))
    hover = np.tile(vehicle.hover_thrusts()[:, None], 50)
    fleet = simulator.step(
        simulator.start(np.tile(np.array(REST.columns())[:, None], 50), hover), hover
    )
    climbs = np.array(fleet[9]) / 0.01 / 9.81
    assert -0.25 < climbs.min() < -0.1
    assert 0.1 < climbs.max() < 0.33
