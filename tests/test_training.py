import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same_run, before_learning, logged, quick
from threadpoolctl import threadpool_limits

import fastndp
from fastndp.core import simulation
from fastndp.training.linear import LinearLearning
from fastndp.training.search import _Search


def test_default_retailer_training_beats_the_published_policies():
    report = fastndp.train("retailer", transitions=300_000, search={"generations": 25}).report
    assert report["saving"] > 0.125 and report["policy"] == "learned"
    assert report["after_search_cost"] < report["before_search_cost"]


def test_default_lost_sales_training_is_all_but_optimal():
    model = fastndp.LostSales(lead_time=2, demand="geometric", shortage_cost=19)
    assert fastndp.exact_cost(model, fastndp.train(model).policy) < 20.890555 * 1.001


@pytest.mark.parametrize("target", ["retailer", "lost-sales", "paper"])
def test_bits_depend_on_the_seed_alone(target, monkeypatch):
    first = fastndp.train(target, threads=1, **quick())
    monkeypatch.setattr(simulation, "_CHUNK_SECONDS", 1e-5)
    with threadpool_limits(2):
        assert_same_run(first, fastndp.train(target, threads=3, **quick()))
    assert (fastndp.train(target, seed=2, **quick()).weights != first.weights).any()


@pytest.mark.parametrize(
    "model",
    [fastndp.Retailer(special_delivery_cost=2), fastndp.LostSales(), fastndp.Machines(machines=3)],
)
def test_the_unit_of_cost_changes_no_decision(model):
    dearer = model.with_keys({k: 1024 * v for k, v in model.keys().items() if k.endswith("cost")})
    settings = quick(transitions=20_000, search={"generations": 5}, validation={"fall_back": False})
    first, second = fastndp.train(model, **settings), fastndp.train(dearer, **settings)
    assert second.report["cost"] == 1024 * first.report["cost"]
    assert (
        logged(model, first.policy, 2000).posts == logged(dearer, second.policy, 2000).posts
    ).all()


def test_the_baseline_is_returned_when_it_is_not_beaten(caplog):
    settings = quick(features="linear", search={"generations": 0})
    run = fastndp.train("lost-sales", **settings)
    assert run.report["returned"] == "baseline" and run.policy is run.baseline
    assert run.report["saving"] == 0
    assert "baseline" in caplog.text and "baseline" in repr(run)


@pytest.mark.parametrize("damage", [-1.0, np.nan])
def test_a_collapse_is_noticed_and_recovered_from(damage, monkeypatch):
    observe, done = LinearLearning._observe, []

    def sabotage(self):
        if self.sim.time == 20_000 and not done:
            done.append(True)
            self.sim.learning.weights[:] *= damage
            self.learner.update.data.b[:] *= damage
        observe(self)

    monkeypatch.setattr(LinearLearning, "_observe", sabotage)
    checks = {"every": 10_000, "paths": 10, "steps": 500}
    run = fastndp.train("lost-sales", **quick(transitions=60_000, validation=checks))
    assert run.report["recoveries"] >= 1
    assert run.checks["cost"][-1] < 6.95


def test_divergence_stops_the_run_and_keeps_the_last_checkpoint(tmp_path):
    settings = quick(transitions=10**9, features="linear", learner={"kind": "td", "step": 5})
    with pytest.raises(fastndp.DivergedError, match=r"lower learner\.step"):
        fastndp.train("lost-sales", out=tmp_path, **settings)
    assert np.isfinite(fastndp.load(tmp_path).record.first_weights).all()


def test_a_sweep_treats_all_learners_alike():
    grid, settings = {"learner.kind": ["block-lspe", "td", "lstd"]}, quick(features="quadratic")
    with ThreadPoolExecutor(1) as pool:
        rows = fastndp.sweep("lost-sales", grid, seeds=1, executor=pool, **settings).rows
    assert [row["learner"] for row in rows] == grid["learner.kind"]
    assert all(
        row["stages"].endswith("restarts, keeping the best, search, fall-back") for row in rows
    )


def test_the_value_is_the_learnt_one_whatever_the_search_did():
    settings = quick(validation={"keep_best": False, "fall_back": False})
    searched = fastndp.train("lost-sales", **settings)
    learnt = fastndp.train("lost-sales", **{**settings, "search": {"generations": 0}})
    assert (searched.weights != learnt.weights).any()
    assert searched.value([4, 5, 6, 5, 4]) == learnt.value([4, 5, 6, 5, 4])


def test_the_paper_preset_returns_its_last_weights():
    run = fastndp.train("paper", transitions=4096, baseline={"search": "pattern", "steps": 500})
    assert (run.weights == run.history["weights"][-1]).all() and len(run.weights) == 64
    assert "before_search_cost" not in run.report


def test_memory_does_not_grow_with_the_transitions():
    def peak(transitions):
        learning = before_learning("lost-sales", quick(transitions=transitions, features="linear"))
        gc.collect()
        tracemalloc.start()
        learning.run()
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2**21)  # compiles, and fuses the loop
    assert peak(2**21) < 1.2 * peak(2**17)


def test_rollout_improves_on_its_base():
    model = fastndp.LostSales(lead_time=2)
    base = fastndp.baseline(model, [13])
    policy = fastndp.rollout(model, base, horizon=8, samples=100)
    assert policy([3, 4]) == policy([[5, 5], [3, 4]])[1]
    assert fastndp.exact_cost(model, policy) < 0.8 * fastndp.exact_cost(model, base)
    run = fastndp.train(model, rollout={"horizon": 8, "samples": 200})
    assert run.report["policy"] == "rollout" and run.transitions == 0
    assert fastndp.exact_cost(model, run.policy) < fastndp.exact_cost(model, run.baseline)


def test_intervals_of_a_paired_difference_cover_the_exact_answer():
    model = fastndp.LostSales(lead_time=2)
    first, second = fastndp.baseline(model, [19]), fastndp.baseline(model, [17])
    exact = fastndp.exact_cost(model, first) - fastndp.exact_cost(model, second)
    results = [
        fastndp.compare(model, first, second, seed=s, paths=10, steps=500) for s in range(600)
    ]
    covered = [low < exact < high for low, high in (r.difference.interval() for r in results)]
    assert 0.925 < np.mean(covered) < 0.975
    assert np.mean([r.difference.se / np.hypot(r.first.se, r.second.se) for r in results]) < 0.7


def test_a_policy_is_refused_by_a_model_with_other_controls():
    policy = fastndp.baseline(fastndp.Retailer(), (250, 22))
    assert fastndp.evaluate(fastndp.Retailer(demand_mean=6), policy, paths=2).mean > 0
    for other in (fastndp.Retailer(stores=11), fastndp.LostSales()):
        with pytest.raises(fastndp.InputError, match="policy"):
            fastndp.evaluate(other, policy)


def test_a_search_can_keep_the_length_of_the_weights():
    search = {"generations": 1, "population": 4, "keep_length": True}
    training = fastndp.train("lost-sales", **quick(search=search)).training
    found = _Search(training)
    steps = np.random.default_rng(0).standard_normal((5, len(found.directions)))
    weights = found.centre + 3 * found.at_length(steps, 3) @ found.directions
    lengths = np.linalg.norm([found.centre, *weights] @ np.linalg.pinv(found.directions), axis=1)
    assert lengths == pytest.approx(lengths[0]) and not np.allclose(weights, found.centre)


def test_a_baseline_for_a_smaller_demand_serves_in_training():
    smaller = fastndp.baseline(fastndp.LostSales(), [28])
    report = fastndp.train(fastndp.LostSales(demand_mean=10), **quick(baseline=smaller)).report
    assert report["saving"] > 0.3
