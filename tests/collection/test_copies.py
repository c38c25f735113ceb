"""Copies of an environment that cannot stand in for each other."""

import numpy as np
import pytest
from awkward import Casual, Diary, OneBoard, Rewired, Sampler, Steering
from environments import Counter, Ladder, Lottery, Signal
from helpers import collect, plan_of, play

from keras_pg.collection.episodes import success_of
from keras_pg.collection.pools.processes import Child
from keras_pg.errors import UsageError
from keras_pg.training.plan import make_plan


def test_a_world_drawn_in_init_is_the_same_in_every_copy_process_and_run():
    source, child = plan_of(Rewired).task.source, Child()
    elsewhere = child.submit(lambda: source.make().world).result()
    child.close(kill=True)
    assert source.make().world == elsewhere == plan_of(Rewired, seed=5).task.source.make().world
    assert Rewired().world != Rewired().world, "outside a run, nothing is held still"


def test_copies_that_disturb_each_other_get_a_process_each():
    alone, pair = make_plan({"env": OneBoard}), make_plan({"env": OneBoard, "workers": 2})
    assert (alone.config.num_envs, alone.config.rollout_steps, pair.config.num_envs) == (1, 2048, 2)
    assert "disturb each other" in alone.notes[0]
    with pytest.raises(UsageError, match="--num-envs 1, or as many --workers"):
        plan_of(OneBoard)


def test_copies_that_walk_through_data_take_turns_and_are_scored_on_all_of_it():
    plan = plan_of(Diary)
    assert collect(plan)[0].rollout.rewards.ravel()[:30].tolist() == list(range(30))
    assert play(plan, 30).score()["return_mean"] == 14.5


def test_spaces_and_private_generators_repeat_and_differ_between_copies():
    one, again, other = (
        collect(plan_of(Sampler, seed=seed))[0].rollout.inputs["numbers"] for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(one, again)
    assert len(np.unique([one, other])) == 2 * one.size


def test_an_environment_with_no_randomness_is_one_back_test():
    fixed, drawn = play(plan_of(Ladder), 100), play(plan_of(Ladder), 100, stochastic=True)
    assert (len(fixed.episodes), fixed.back_test) == (1, True)
    for played in (drawn, play(plan_of(Lottery), 100)):
        assert (len(played.episodes), played.back_test) == (100, False)


@pytest.mark.parametrize("ending", [{"max_episode_steps": 64}, {"env_kwargs": {"length": 64}}])
def test_restarts_spread_the_copies_over_an_episode(ending):
    last = collect(plan_of(Counter, steps=1000, **ending), iterations=9)[-1].rollout
    assert sorted(last.inputs["numbers"][0, :, 0]) == [0, 16, 32, 48]


def test_head_starts_spread_them_over_a_long_one_and_are_counted():
    first, second = collect(plan_of(Counter, env_kwargs={"length": 400}), iterations=2)
    assert second.rollout.inputs["numbers"][0, :, 0].tolist() == [300, 200, 100, 0]
    assert first.steps == 64 + 400 + 300 + 200 + 100


@pytest.mark.parametrize("form", ["bare", "objects", "nested"])
def test_a_reading_in_a_casual_form_is_taken(form):
    [collected] = collect(plan_of(Casual, env_kwargs={"form": form}))
    assert set(collected.rollout.inputs["numbers"].ravel()) == {0.5}


def test_the_probe_never_plays_exactly_zero_and_finds_nothing_in_an_ordinary_environment():
    assert plan_of(Steering).notes == plan_of(Signal).notes == ()


@pytest.mark.parametrize(
    ("reported", "share"),
    [(True, 1), (0.3, 0.3), ("False", 0), ([True, False], 0), (np.nan, None), ("maybe", None)],
)
def test_success_counts_for_what_it_says(reported, share):
    assert success_of({"success": reported}) == share
