import itertools
import math
from importlib import resources
from pathlib import Path

import gymnasium as gym
import pytest
from environments import Counter
from helpers import plan_of

from keras_pg.algorithms import ALGORITHMS
from keras_pg.errors import UsageError
from keras_pg.settings import layering as settings
from keras_pg.settings.config import Config
from keras_pg.settings.layering import merge, presets_of, read_layer, resolve, to_toml
from keras_pg.settings.schedule import Schedule
from keras_pg.training.plan import make_plan

CAR = "MountainCarContinuous-v0"
CLEAN = 'env = "CartPole-v1"\nsteps = 1000000\ngamma = 1.0\nhidden_sizes = [32]\n'


def read(content):
    Path("settings.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_layer(Path("settings.toml"))


def test_each_layer_overrides_the_one_before():
    assert resolve({}, "Unknown-v0").algo == "ppo"
    assert resolve({"algo": "a2c"}, None).epochs == 1 != Config().epochs
    preset = resolve({}, CAR)
    assert (preset.algo, preset.input_gain, preset.epochs) == ("reinforce-baseline", 3, 1)
    assert resolve({"algo": "a2c"}, CAR).max_kl == 0, "a preset belongs to one algorithm"
    given = resolve(merge({"gamma": 0.5, "seed": 3}, {"gamma": 0.25}), CAR)
    assert (given.gamma, given.seed, given.steps) == (0.25, 3, preset.steps)


def test_hidden_sizes_reach_the_critic_unless_the_same_layer_says_otherwise():
    lower = {"hidden_sizes": (4,), "critic_hidden_sizes": (9,)}
    assert resolve(lower, None).critic_hidden_sizes == (9,)
    assert resolve(merge(lower, {"hidden_sizes": ()}), None).critic_hidden_sizes == ()


def test_a_presets_many_selection_episodes_are_for_its_twin():
    counts = [plan_of(CAR, backend=b).config.selection_episodes for b in ("compiled", "gymnasium")]
    assert counts == [2000, 10]


def test_a_preset_without_a_twin_sets_its_own_selection_episodes(monkeypatch):
    monkeypatch.setattr(settings, "presets_of", lambda _: {"ppo": {"selection_episodes": 40}})
    asked = [{}, {"eval_episodes": 5}, {"eval_episodes": 5, "selection_episodes": 70}]
    counts = [plan_of("FrozenLake-v1", **given).config.selection_episodes for given in asked]
    assert counts == [40, 5, 70]


@pytest.mark.parametrize(
    ("given", "bonuses"),
    [
        ({}, [0.01, 0.005, 0]),
        ({"algo": "a2c"}, [0, 0, 0]),
        ({"entropy_bonus": 0.01}, [0.01, 0.005, 0]),
        ({"entropy_bonus": 0.2, "final_entropy_bonus": 0.1}, [0.2, 0.15, 0.1]),
    ],
)
def test_the_entropy_bonus_moves_linearly_to_its_final_value(given, bonuses):
    rates = [Schedule(100).dials(resolve(given, None), steps) for steps in (0, 50, 100)]
    assert [each.entropy_bonus for each in rates] == pytest.approx(bonuses)


def test_no_bonus_is_no_bonus_under_a_preset_too():
    assert resolve({"entropy_bonus": 0}, "Pendulum-v1").final_entropy_bonus == 0


def test_a_short_run_with_no_preset_takes_longer_steps():
    def rate(env, steps, **given):
        return make_plan({"env": env, "steps": steps, **given}).config.learning_rate

    assert [rate("FrozenLake-v1", n) for n in (10**7, 250_000, 1000)] == [4e-4, 6.3e-4, 8.9e-4]
    assert rate("CartPole-v1", 1000) == rate("CartPole-v1", 10**7)  # its algorithm has its own
    assert rate(CAR, 1000, rollout_steps=500) == rate(CAR, 10**7)  # and so has a preset


@pytest.mark.parametrize(("actions", "paid", "bonus"), [(7, 1, 0.01), (8, 1, 0), (8, 0, 0.01)])
def test_many_real_actions_get_less_noise_unless_the_reward_is_hidden(actions, paid, bonus):
    class Levers(Counter):
        def __init__(self):
            super().__init__()
            self.action_space = gym.spaces.Box(-1, 1, (actions,))

        def step(self, action):
            return self.buffer, paid, False, False, {}

    config = make_plan({"env": Levers}).config
    assert (config.entropy_bonus, config.initial_std) == (bonus, 0.5 if bonus else 0.3)


def test_every_preset_is_valid():
    ids = [
        file.name.removesuffix(".toml")
        for file in (resources.files("keras_pg.settings") / "presets").iterdir()
    ]
    for env_id in ids:
        assert env_id in gym.registry
        for algo in presets_of(env_id).keys() - {"algo"}:
            assert resolve({"algo": algo}, env_id).algo == algo
    for env_id in (CAR, "CartPole-v1"):
        assert presets_of(env_id).keys() == {"algo", *ALGORITHMS}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", '"1_000_000"'),
        CLEAN.replace("1.0", "1"),
        CLEAN.replace("[32]", "32"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert read(content) == {
        "env": "CartPole-v1",
        "steps": 10**6,
        "gamma": 1,
        "hidden_sizes": (32,),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gama = 0.9", "gama in settings.toml.*Did you mean gamma"),
        ("learning-rate = 0.1", "Did you mean learning_rate"),
        ("gamma = 2", "gamma in settings.toml cannot be 2.*less than or equal to 1"),
        ("gamma = nan", "gamma in settings.toml"),
        ("gamma = 0,9", "line 1"),
        ("steps = true", "steps in settings.toml"),
        ("steps = 1.5", "steps in settings.toml"),
        ('hidden_sizes = "64 64"', "hidden_sizes in settings.toml"),
        ('algo = "pp0"', "Did you mean ppo"),
        ("[ppo]\ngamma = 0.9", "ppo in settings.toml is not a setting"),
        (CLEAN.encode("utf-16"), "Save it again as UTF-8"),
    ],
)
def test_a_wrong_file_names_its_mistake(content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_saved_settings_read_back_the_same():
    config = plan_of("FrozenLake-v1", env_kwargs={"desc": None, "map_name": "8x8"}).config
    assert plan_of(**read(to_toml(config.portable()))).config == config


@pytest.mark.parametrize(
    "text", ["{'range': (0.7, inf)}", '{"range": (0.7, Infinity)}', {"range": (0.7, math.inf)}]
)
def test_keyword_arguments_keep_tuples_and_infinity_through_a_file(text):
    saved = to_toml(Config(env_kwargs=text).portable())
    assert read(saved)["env_kwargs"] == {"range": (0.7, math.inf)}


def test_a_file_of_one_algorithm_leaves_another_its_own_way_of_stepping():
    saved = read(
        to_toml(plan_of("Pendulum-v1", epochs=10, minibatches=8, gamma=0.5).config.portable())
    )
    config = make_plan(settings.override(saved, {"algo": "a2c"})).config
    assert (config.epochs, config.minibatches, config.gamma) == (1, 1, 0.5)


def test_a_line_added_to_saved_settings_is_a_setting():
    saved = to_toml(plan_of("CartPole-v1").config.portable())
    assert read(saved + "max_seconds = 5")["max_seconds"] == 5


def test_a_setting_that_plays_no_part_is_pointed_out():
    assert "--clip-range has no effect" in " ".join(
        plan_of("CartPole-v1", algo="a2c", clip_range=0.5).notes
    )
    assert plan_of("CartPole-v1", algo="ppo", clip_range=0.5).notes == ()


@pytest.mark.parametrize(("std", "last"), [("network", 0.25), ("fixed", 0.5), ("annealed", 0.001)])
def test_the_std_schedule(std, last):
    config = Config(std=std, initial_std=0.5, std_decay=0.5)
    ends = [math.exp(Schedule(100).log_std_offset(config, steps)) for steps in (0, 100)]
    assert ends == pytest.approx([0.5, last])


@pytest.mark.parametrize("taken", [400, 1000])
def test_an_extended_schedule_goes_on_from_where_it_stood_and_can_still_learn(taken):
    config, first = Config(steps=5000, learning_rate=1), Schedule(1000)
    longer = first.extended(taken, 5000)
    assert longer.progress(taken) == first.progress(taken)
    assert longer.dials(config, taken) == pytest.approx(first.dials(config, taken), abs=0.011)
    annealed = Config(std="annealed", initial_std=1)
    assert longer.log_std_offset(annealed, taken) == first.log_std_offset(annealed, taken)
    assert math.exp(longer.log_std_offset(annealed, 2500)) == pytest.approx(0.5, abs=0.001)
    assert longer.dials(config, 2500).learning_rate == pytest.approx(0.5)
    progress = [longer.progress(steps) for steps in range(taken, 5001, 100)]
    assert all(a <= b for a, b in itertools.pairwise(progress))
    assert progress[-1] == 1
