"""Reported means and intervals, against exact answers."""

import math

import numpy as np
import pytest
from helpers import quick

import fastndp
from fastndp.core.sampling import Sampler, Window
from fastndp.core.selection import Race


def start(p, rng, state):
    state[0] = 0


def queue_step(p, post, rng, state):
    state[0] = max(post[0] + (1 if rng.random() < p.load / (1 + p.load) else -1), 0)
    return post[0], False


def queue(load):
    """Its mean length is load / (1 - load)."""
    return fastndp.Model(state_size=1, start=start, step=queue_step, params={"load": load})


def idle(state):
    return 0


def coverage(model, truth, runs, **sizes):
    policy = fastndp.Policy.from_parts(model, "idle", model.candidates())
    found = [fastndp.evaluate(model, policy, seed=seed, **sizes) for seed in range(runs)]
    return np.mean([low < truth < high for low, high in (each.interval() for each in found)])


@pytest.mark.parametrize(("load", "runs"), [(0.3, 300), (0.95, 150)])
def test_intervals_cover_on_fast_and_slow_queues(load, runs):
    assert 0.9 < coverage(queue(load), load / (1 - load), runs, paths=40, steps=1000) < 0.99


def test_many_short_paths_of_a_slow_queue_are_not_flattered_by_their_start():
    result = fastndp.evaluate(queue(0.95), idle, paths=4000, steps=500)
    assert abs(result.mean - 19) < 3.5 * result.se < 1.2 and result.window.warmup > 5000


def test_a_system_that_does_not_settle_is_an_error_unless_discounted():
    with pytest.raises(fastndp.RunError, match="does not settle"):
        fastndp.evaluate(queue(1.05), idle)
    assert fastndp.evaluate(queue(1.05), idle, discount=0.9).mean < 30


def lognormal_step(p, post, rng, state):
    state[0] = 0
    return rng.lognormal(0, 2), True


def test_intervals_cover_under_a_heavy_tail():
    model = fastndp.Model(state_size=1, start=start, step=lognormal_step, episodic=True)
    assert coverage(model, math.exp(2), 200) > 0.9


def disaster(p, post, event, state):
    state[0] = 0
    return 1e10 if event else 1.0, False


def test_a_rare_and_dear_event_counts():
    model = fastndp.Model(state_size=1, start=start, transition=disaster, events=[1 - 1e-9, 1e-9])
    assert fastndp.evaluate(model, idle).mean == pytest.approx(11)


def hurry_or_wait(p, state, menu):
    for hurry in range(2):
        menu.add(hurry, p.fare * hurry)[0] = hurry


def maybe_end(p, post, rng, state):
    state[0] = 0
    ended = rng.random() < p.chances[int(post[0])]
    return p.daily + p.prize * ended, ended


def errand(chances, fare=9.0, daily=1.0, prize=0.0):
    """A policy costs (daily + its fare) / its chance of ending + prize."""
    params = {"chances": np.array(chances, float), "fare": fare, "daily": daily, "prize": prize}
    return fastndp.Model(
        state_size=1, start=start, candidates=hurry_or_wait, step=maybe_end, episodic=True,
        params=params,
    )  # fmt: skip


def hurry(state):
    return 1


@pytest.mark.parametrize("slow", [1e-4, 0])
def test_training_never_prefers_not_finishing(slow):
    """Within 100 steps, waiting looks ten times cheaper."""
    run = fastndp.train(
        errand([slow, 5e-3]).with_baseline(hurry), **quick(evaluation={"paths": 400})
    )
    assert run.policy([0]) == 1


def test_long_episodes_are_played_out():
    result = fastndp.evaluate(errand([5e-5, 1]), idle, paths=400)
    assert result.bound is None and abs(result.mean - 20_000) < 3.5 * result.se


@pytest.mark.parametrize(("daily", "bound"), [(1.0, "lower"), (-1.0, "upper")])
def test_a_cut_off_mean_is_a_bound_and_says_which(daily, bound, caplog):
    model = errand([1e-2, 1], fare=0.0, daily=daily)
    pair = fastndp.compare(model, idle, hurry, steps=50)
    low, high = pair.first.interval()
    assert pair.first.bound == bound and low < 100 * daily < high and bound in caplog.text
    assert (pair.saving is None) == (bound == "lower")


def test_without_even_a_bound_there_is_an_error():
    with pytest.raises(fastndp.RunError, match="no known sign"):
        fastndp.evaluate(errand([1e-2, 1], prize=-500.0), idle, steps=50)


def test_a_policy_that_never_finishes_is_a_failure():
    with pytest.raises(fastndp.RunError, match="never finishes"):
        fastndp.evaluate(errand([0, 1]), idle)
    with pytest.raises(fastndp.RunError, match="never finishes"):
        fastndp.train(errand([0, 0]), **quick())


def by_level(p, state, menu):
    menu.add(0, 0.0)[0] = p.levels[0]


def noisy_bowl(p, post, rng, state):
    state[0] = 0
    for _ in range(int(post[0])):  # so that no two levels share their luck
        rng.random()
    return 10 + 0.3 * abs(post[0] - 7) + 5 * rng.normal(), True


BOWL = fastndp.Model(
    state_size=1, start=start, step=noisy_bowl, baseline=by_level, max_levels=[12], episodic=True
)


@pytest.mark.parametrize("seed", range(6))
def test_an_episodic_baseline_is_tuned_on_enough_episodes(seed):
    assert fastndp.baseline(BOWL, seed=seed).parameters.tolist() == [7]


def test_a_race_samples_until_three_per_cent_is_clear():
    """On 200 episodes, the worse of the two looks better more than one time in four."""
    sampler = Sampler(BOWL, fastndp.baseline(BOWL, [7]))
    contenders = [(sampler, np.array([level])) for level in (8.0, 7.0)]
    winners = [Race(key, 200, Window(10), 1e6).winner(contenders) for key in range(40)]
    assert winners == [1] * 40
