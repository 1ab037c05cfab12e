"""Reversed transitions against the dynamics, and the measure of their feasibility."""

import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import changed, random_state

from symtrack_ros.geometry.layout import flatten
from symtrack_ros.learning.mdp.paper import ASTROBEE, PARTICLE, QUADROTOR
from symtrack_ros.learning.mdp.task import default_task
from symtrack_ros.learning.offpolicy.hosted import Hosted
from symtrack_ros.learning.offpolicy.tracking import Tracking
from symtrack_ros.research.benchmarks import NAMED, find_benchmark
from symtrack_ros.research.control_suite import ControlSuiteWorld
from symtrack_ros.research.manipulator import MANIPULATORS, PERIOD, Manipulator
from symtrack_ros.symmetry.reversal import FRAMES, RIGID, Feasibility, decide, negating
from symtrack_ros.vehicles.description import load_vehicle

COUNT = 64
STILL_AIR = dict.fromkeys(("drag", "quadratic_drag", "angular_drag"), (0, 0, 0))
LOSSLESS = changed("crazyflie", **STILL_AIR, translational_lift=0, motor_time_constant=0)


def test_each_reversal_is_an_involution(rng):
    for reversal, state in (
        (RIGID, random_state(rng)),
        (FRAMES, (3, 4, 5)),
        (negating(3, [2]), rng.normal(size=(3, 3))),
    ):
        assert not np.array_equal(flatten(reversal.state(state)), flatten(state))
        np.testing.assert_array_equal(
            flatten(reversal.state(reversal.state(state))), flatten(state)
        )


def test_rare_errors_count_and_units_do_not(rng):
    start, end = rng.normal(size=(2, 2, 1000)) * [[1e3], [1e-2]]
    reached = end.copy()
    assert Feasibility.of(start, end, reached) == (0, 0, 0)
    reached[1, :30] += 1e-2
    measured = Feasibility.of(start, end, reached)
    assert measured == pytest.approx((0, 0.5**0.5, 0.03), rel=0.1)
    assert not measured.holds
    assert not Feasibility.of(start, end, np.nan * end).holds


def test_tsda_is_used_only_where_it_holds_unless_forced():
    cases = Feasibility(0, 0, 0), Feasibility(0, 0.5, 0.1), None
    used = {how: [decide(how, case)[0] for case in cases] for how in ("auto", "force", "off")}
    assert used == {"auto": [True, False, False], "force": [True] * 3, "off": [False] * 3}


def backwards(problem):
    """The third step of random actions, reversed, against the dynamics. Nothing is compiled."""
    rng, after = np.random.default_rng(0), problem.exact.start(jax.random.key(0), COUNT)
    spread = np.c_[list(problem.task.action_spread)][: problem.exact.widths[1]]
    for _ in range(3):
        before, action = after, jnp.array(rng.uniform(-1, 1, (problem.sizes[1], COUNT)))
        drawn = jnp.array(spread * rng.uniform(-1, 1, (len(spread), COUNT))), ()
        after, _ = problem.step(before, action, drawn)
    back = problem.reverse(before, action, after)
    reached, reward = problem.step(back.start, back.action, drawn)
    kept = np.array(back.kept)
    assert kept.mean() > 0.5
    seen = [np.array(problem.observe(batch))[:, kept] for batch in (back.start, back.end, reached)]
    return Feasibility.of(*seen), np.abs(reward - back.reward)[kept].max()


@pytest.mark.parametrize(
    ("task", "reduction"),
    [
        (PARTICLE, "unreduced"),
        (PARTICLE, "reduced"),
        (PARTICLE._replace(references="planned"), "reduced"),  # whose h changes the effort
        (ASTROBEE, "reduced"),
        (QUADROTOR, "reduced"),
        (default_task(load_vehicle("astrobee")), "reduced"),  # a delay, a governor, turning curves
        (default_task(LOSSLESS), "reduced"),
    ],
)
def test_a_reversed_tracking_step_is_a_step_of_the_same_mdp(task, reduction):
    measured, reward_error = backwards(Tracking(task, reduction))
    assert measured.holds
    assert measured.median < 2e-3
    assert reward_error < 1e-4


@pytest.mark.parametrize("loss", ["drag", "motor_time_constant"])
def test_drag_and_rotor_lag_are_flagged(loss):
    vehicle = changed(LOSSLESS, **{loss: getattr(load_vehicle("crazyflie"), loss)})
    assert not backwards(Tracking(default_task(vehicle, "random")))[0].holds


def test_one_link_swings_as_scipy_says():
    along = np.linspace(-0.045, 1.045, 100_001)  # the capsule as a pile of discs
    squares = 0.045**2 - (along - along.clip(0, 1)) ** 2
    inertia = 2.0 * np.average(along**2 + squares / 4, weights=squares)
    swing = solve_ivp(
        lambda t, y: [y[1], (1.5 + 2.0 * 9.81 * 0.5 * np.sin(y[0])) / inertia],
        (0, PERIOD),
        [2.0, 3.0],
        rtol=1e-9,
    )
    after, _ = jax.jit(Manipulator((2.0,), (3.0,)).step)(np.c_[[0, 0, 2.0, 3.0]], np.c_[0.5])
    np.testing.assert_allclose(after[2:, 0], swing.y[:, -1], atol=1e-5)


def test_the_manipulator_moves_and_is_rewarded_as_in_mujoco(rng):
    mujoco, rewards = pytest.importorskip("mujoco"), pytest.importorskip("dm_control.utils.rewards")
    arm, bodies, motors = MANIPULATORS["manipulator-4-intermediate"], "", ""
    for link in reversed(range(4)):
        geom = f'<geom type="capsule" fromto="0 0 0 0 0 1" size=".045" mass="{arm.masses[link]}"/>'
        bodies = f'<body pos="0 0 1"><joint name="j{link}" axis="0 1 0"/>{geom}{bodies}</body>'
        motors = f'<motor joint="j{link}" gear="{arm.torques[link]}"/>{motors}'
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><option timestep="0.001" integrator="RK4"><flag contact="disable"/></option>'
        f"<worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>"
    )
    data, step = mujoco.MjData(model), jax.jit(arm.step)
    for _ in range(10):
        data.qpos, data.qvel, data.ctrl = rng.uniform(-1, 1, (3, 4)) * [[3], [5], [1]]
        batch = np.r_[0, 0, data.qpos.cumsum(), data.qvel.cumsum()][:, None]
        after, reward = step(batch, data.ctrl[:, None].copy())
        mujoco.mj_step(model, data, 10)
        angles = data.qpos.cumsum()
        seen = np.r_[np.cos(angles), np.sin(angles), data.qvel / 5]
        np.testing.assert_allclose(arm.observe(after)[:, 0], seen, atol=1e-4)
        gentle = rewards.tolerance(data.ctrl, margin=1, value_at_margin=0, sigmoid="quadratic")
        slow = rewards.tolerance(data.qvel, margin=5)
        expected = np.mean(1 + np.cos(angles)) / 2 * (4 + gentle.min()) / 5 * (1 + slow.min()) / 2
        assert reward[0] == pytest.approx(expected, abs=1e-4)


def test_the_manipulator_is_reversible_and_its_reward_is_recomputed():
    arm = MANIPULATORS["manipulator-3-over"]
    back, reached, reward = jax.jit(arm.probe)(jax.random.key(0))
    assert Feasibility.of(*map(arm.observe, (back.start, back.end, reached))).high < 1e-3
    np.testing.assert_allclose(back.reward, reward, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "needs", "holds"),
    [
        ("cartpole", "dm_control", True),
        ("cartpole-friction", "dm_control", False),
        ("lunar-lander", "Box2D pygame", False),
    ],
)
def test_other_simulators_are_measured(name, needs, holds, monkeypatch):
    monkeypatch.setattr("symtrack_ros.learning.offpolicy.hosted._PROBES", 200)
    skip_without(*needs.split())
    assert find_benchmark(name).problem().feasibility().holds == holds


def skip_without(*modules):
    """Without importing them, as dm_control would then look for a display."""
    if not all(map(importlib.util.find_spec, modules)):
        pytest.skip("the control extra is not installed")


@pytest.mark.parametrize("floor", [False, True])
def test_contact_alone_is_flagged(floor, monkeypatch):
    monkeypatch.setattr("symtrack_ros.learning.offpolicy.hosted._PROBES", 40)
    skip_without("dm_control")
    world = ControlSuiteWorld("walker", "stand", friction=0.0)
    model = world.physics.model
    model.opt.integrator, model.jnt_limited[:] = 1, 0  # Runge-Kutta
    model.actuator_gear[:] *= 0.01
    model.geom_contype[:] *= floor
    assert Hosted(lambda: world).feasibility().holds != floor


def test_dm_control_pays_a_reversed_step_what_was_predicted():
    skip_without("dm_control")
    world, push = ControlSuiteWorld("cartpole", "swingup", 0.0, repeat=8), np.array([0.7])
    world.reset(0)
    step = [world.step(push, reverse=True) for _ in range(6)][-1]
    world.turn_back()
    assert world.step(push).reward == pytest.approx(step.reversed_reward, rel=1e-6)
    assert step.reward != pytest.approx(step.reversed_reward, rel=1e-2)


def test_the_landers_reward_is_gymnasiums(rng):
    skip_without("Box2D", "pygame")
    from symtrack_ros.research.lunar_lander import lunar_lander, reward

    world, steps = lunar_lander(), 0
    world.reset(0)
    while True:
        before, action = world.state(), rng.uniform(-1, 1, 2).astype(np.float32)
        if (step := world.step(action)).terminated:
            break
        assert reward(before, action, world.state()) == pytest.approx(step.reward, abs=1e-3)
        steps += 1
    assert steps > 50


def test_every_task_has_both_presets_and_the_papers_is_its_appendix():
    for name in (*NAMED, "particle", "astrobee", "quadrotor"):
        find_benchmark(name).recipe.schedule.check()
        schedule, sac, pixels = find_benchmark(name, "paper").recipe
        schedule.check()
        assert (schedule.batch, schedule.updates, schedule.evaluate_every) == (128, 2, 4000)
        assert sac[:9] == ((1024, 1024), 0.99, 1e-3, 0.01, 0.05, (-10, 2), 0.1, 1e-4, 0.5)
        assert (schedule.episodes, pixels.frames) == (10, 3)
