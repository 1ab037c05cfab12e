"""SAC, its replay buffer, and the study: compiled, on Gymnasium, and from pixels."""

import functools
import json

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from symtrack_ros.cli.main import main
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.interop.gymnasium_world import GymnasiumWorld
from symtrack_ros.learning import trainer
from symtrack_ros.learning.offpolicy.adam import Adam
from symtrack_ros.learning.offpolicy.hosted import Hosted
from symtrack_ros.learning.offpolicy.loop import Schedule
from symtrack_ros.learning.offpolicy.problem import Recipe
from symtrack_ros.learning.offpolicy.replay import ReplayBuffer, Transitions
from symtrack_ros.learning.offpolicy.sac import Sac, SacSettings
from symtrack_ros.learning.offpolicy.sight import PixelSettings, Sight
from symtrack_ros.learning.offpolicy.tracking import Tracking
from symtrack_ros.research import time_reversal
from symtrack_ros.research.benchmarks import find_benchmark
from symtrack_ros.research.reporting import half_width
from symtrack_ros.research.time_reversal_report import table
from symtrack_ros.symmetry.reversal import Feasibility, Reversal
from symtrack_ros.vehicles.state import REST, Reference

SIDE = 9


class Walk(gymnasium.Env):
    """A dot that moves at the speed that it is told, so backwards the action changes sign.

    It is paid for arriving near the middle. It falls off either end, or stops after 12 steps.
    """

    action_space = gymnasium.spaces.Box(-0.3, 0.3, (1,))

    def __init__(self, pixels):
        self.pixels = pixels
        image = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 1), np.uint8)
        self.observation_space = image if pixels else gymnasium.spaces.Box(-2.0, 2.0, (1,))

    def observe(self):
        row = 255 * np.exp(-((np.linspace(-1, 1, SIDE) - self.x) ** 2) / 0.2)
        return np.tile(row[:, None], (SIDE, 1, 1)).astype(np.uint8) if self.pixels else [self.x]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.age = self.np_random.choice([-0.8, 0.8]), 0
        return self.observe(), {}

    def step(self, action):
        self.x, self.age = self.x + action[0], self.age + 1
        return self.observe(), 1 - abs(self.x), abs(self.x) > 1, self.age == 12, {}


def place(observation):
    """Of the dot. The logarithm of an image's row is a parabola about it."""
    if observation.ndim == 1:
        return observation[0]
    row, across = observation[0, :, 0].astype(float), np.linspace(-1, 1, SIDE)
    bend, slope, _ = np.polyfit(across, np.log(row + 0.5), 2, w=row)
    return -slope / (2 * bend)


def walk(pixels=False, action=np.negative):
    def reward(before, action, after):
        return 1 - abs(place(after))

    reversal = Reversal(lambda state: state, action)
    return Hosted(lambda: GymnasiumWorld(Walk(pixels), reversal, reward, lambda env: None))


def trained(pixels):
    schedule = Schedule(1400, batch=32, warm_up=400)
    recipe = Recipe(schedule, SacSettings((32,), 0.8, 3e-3), PixelSettings(3, 4, (2,), 8))
    run = walk(pixels).run(recipe, True, 0)
    while run.step < schedule.steps:
        run.advance()
    return run


@pytest.mark.parametrize("pixels", [False, True])
def test_it_learns_and_every_transition_in_its_buffer_is_true(pixels):
    run = trained(pixels)
    assert run.evaluate() > 10  # of at most 11.3; standing still gives 2.4
    (_, (rows, count), _), frames = run.snapshot
    assert len(rows) == 2 * 1400
    held = jax.device_get(Transitions.of(rows[:count], 1))
    if pixels:
        places = np.array([place(frame) for frame in frames])
        before, after = (places[each[-1].astype(int)] for each in (held.observation, held.after))
        np.testing.assert_array_equal(held.observation[1:], held.after[:-1])
        assert (frames.dtype, np.sum(held.after[-1] > held.observation[-1])) == (np.uint8, 1400)
        assert 1400 < len(frames) < 1400 * 1.2  # one for each step, and for each episode
    else:
        before, after = held.observation[0], held.after[0]
    assert count > 1400 * (1.7 if pixels else 1.9)
    np.testing.assert_allclose(after - before, 0.3 * held.action[0], atol=0.02)
    np.testing.assert_allclose(held.reward, 1 - abs(after), atol=0.02)
    # Only a fall is terminal, and nothing starts from one.
    clear = abs(abs(after) - 1) > 0.02
    np.testing.assert_array_equal(held.continues[clear], abs(after[clear]) < 1)
    assert held.continues.min() == 0
    assert abs(before).max() < 1.02


def test_a_wrong_involution_is_flagged_and_a_missing_one_refused():
    assert walk().feasibility().holds
    assert not walk(action=np.positive).feasibility().holds
    plain = Hosted(lambda: GymnasiumWorld("CartPole-v1"))
    assert plain.feasibility() is None
    with pytest.raises(SymtrackError, match="needs the environment's reversal"):
        plain.run(Recipe(Schedule(2000)), True, 0)


def test_discrete_spaces_are_flattened():
    world = GymnasiumWorld("CliffWalking-v1")
    world.reset(0)
    world.step(np.array([0.9, 0.1, -1, 0]))  # up, from square 36
    assert (world.actions, world.observe().tolist()) == (4, np.eye(48)[24].tolist())


def test_the_buffer_skips_what_is_not_kept_and_forgets_the_oldest():
    add, bits = jax.jit(ReplayBuffer.added), np.arange(12, dtype=np.uint32)
    rows, kept = np.arange(1.0, 7)[:, None] * np.ones(5), np.array([True, False, True])
    replay = add(ReplayBuffer.empty(3, 1, 1), rows[:3], kept)
    assert set(replay.sample(bits)[:, 0].tolist()) == {1, 3}
    assert set(add(replay, rows[3:], kept).sample(bits)[:, 0].tolist()) == {3, 4, 6}


def test_adam_moves_at_its_rate_under_a_steady_gradient_of_any_size():
    weights, descend = np.zeros(3, np.float32), jax.jit(Adam.descend)
    adam = Adam.of(weights)
    for _ in range(5):
        weights, adam = descend(adam, weights, np.array([1e-3, -1.0, 1e3]), 0.1, 0.5)
    np.testing.assert_allclose(weights, [-0.5, 0.5, -0.5], rtol=1e-3)


def test_the_actors_density_is_that_of_its_samples():
    sac, noise = Sac(Sight(1), 1, Schedule(2000), SacSettings(())), np.linspace(-3, 3, 601)
    actor = jax.eval_shape(sac.begin, jax.random.key(0)).actor
    actor = actor._replace(layers=[jnp.array([[0.0, 0.4], [0.0, 0.7]])])
    (action,), log_density = jax.jit(sac.sample)(actor, np.zeros((1, 601)), noise[None])
    expected = stats.norm.pdf(noise) / np.gradient(action, noise)
    np.testing.assert_allclose(np.exp(log_density)[1:-1], expected[1:-1], rtol=2e-3)


def test_intervals_are_scipys(rng):
    first, second = rng.normal(size=5), 3 * rng.normal(size=7)
    for ours, test in (
        (half_width(first), stats.ttest_1samp(first, 0)),
        (half_width(first, second), stats.ttest_ind(first, second, equal_var=False)),
    ):
        assert 2 * ours == pytest.approx(np.ptp(test.confidence_interval()))


ARM, STEPS = "manipulator-3-over", 8000


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    out = tmp_path_factory.mktemp("reversal")
    options = f"--task {ARM} --seeds 1 --steps {STEPS} --variants sac+tsda"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("symtrack_ros.research.benchmarks.MANIPULATOR_SOLVED", 0.0)
        assert main(["study", "time-reversal", *options.split(), "--out", str(out)]) == 0
    return out


def test_a_study_writes_its_rows_table_and_curves(studied):
    (row,) = json.loads((studied / "results.json").read_text())
    curves = json.loads((studied / "runs/sac+tsda-seed0.json").read_text())["curves"]
    assert curves["steps"] == [4000, STEPS]
    assert (row["variant"], row["steps_to_solve"]) == ("sac+tsda", 4000)
    assert row["return"] == curves["return"][-1] > 100  # hanging gives about 5
    assert json.loads((studied / "feasibility.json").read_text())["holds"]
    assert "| sac+tsda | 1 of 1 | 4.0 |" in (studied / "table.md").read_text(encoding="utf-8")
    assert (studied / "learning.png").stat().st_size > 10_000


def test_an_interrupted_run_ends_as_an_unbroken_one(studied, tmp_path):
    arm, path = find_benchmark(ARM), tmp_path / "checkpoint.npz"
    recipe = arm.recipe._replace(schedule=arm.recipe.schedule._replace(steps=STEPS))
    job = functools.partial(time_reversal._train, arm._replace(recipe=recipe), "sac+tsda", 0, path)
    with pytest.raises(trainer.Interrupted):
        job(iter([False] * 25 + [True]).__next__)
    record, _ = job(iter([False] * 14).__next__)  # only what is left of its 40 blocks
    unbroken = json.loads((studied / "runs/sac+tsda-seed0.json").read_text())
    assert record["curves"] == unbroken["curves"]
    assert record["row"]["steps_to_solve"] is None


def test_the_table_counts_an_unsolved_run_as_its_whole_length():
    same = {"steps": 9000, "return": 1.0, "mean_return": 1.0, "seconds": 1.0}
    runs = {"sac": None, "sac+tsda": 4000}
    text = table({name: [{"row": same | {"steps_to_solve": at}}] * 2 for name, at in runs.items()})
    assert "| sac | 0 of 2 | 9.0 ± 0.0 |" in text
    assert "| difference |  | -5.0 ± 0.0 |" in text


@pytest.mark.slow
def test_a_policy_that_trained_with_tsda_flies_in_the_vehicles_own_loop(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(Tracking, "feasibility", lambda self: Feasibility(0, 0, 0))  # tested apart
    options = "particle --learner sac --steps 40 --hidden 32 --max-error 0.3"
    assert main(["train", *options.split(), "--out", str(tmp_path / "p.onnx")]) == 0
    assert "TSDA is on" in capsys.readouterr().out
    policy = load_policy(tmp_path / "p.onnx")
    assert (policy.info.group, policy.info.training["tsda"]) == ("TR3xR3", True)
    tracker, state = Tracker(policy), REST.from_tangent([1.0, -0.5, 0.5, *[0.0] * 9])
    for step in range(300):
        command = tracker.step_flat(0.05 * step, state.columns(), flatten(Reference(REST, [0] * 3)))
        state = policy.info.vehicle.move(state, command)
    assert state.position.norm() < 0.3


def test_refusals(tmp_path, refused):
    study = "study", "time-reversal", "--out", tmp_path / "out", "--task"
    assert "manipulator-3-over" in refused(*study, "manipulator")
    assert "Gymnasium cannot make" in refused(*study, "gym:Nothing-v0")
    assert "only a vehicle's task" in refused(
        *study, "manipulator-3-over", "--reduction", "reduced"
    )
    assert "multiple of 200" in refused(*study, "manipulator-3-over", "--steps", 4100)
    assert "could not be measured" in refused(*study, "gym:Pendulum-v1", "--variants", "sac+tsda")
    assert "needs the environment's" in refused(*study, "gym:Pendulum-v1", "--tsda", "force")
    assert "only for the study time" in refused("study", "paper", *study[2:4], "--tsda", "force")
    train = "train", "particle", "--out", tmp_path / "out/p.onnx"
    assert "choose the learner sac" in refused(*train, "--tsda", "force")
    assert "from 6 to 25000 steps" in refused(
        *train[:3], tmp_path / "p.onnx", "--learner=sac", "--steps=5"
    )
    assert not (tmp_path / "out").exists()
