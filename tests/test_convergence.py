import numpy as np
import pytest
from helpers import assert_same_run, before_learning, quick

import fastndp
from fastndp.core.simulation import run_to
from fastndp.reproduction import experiment
from fastndp.reproduction.text import describe
from fastndp.training.convergence import fixed_point_distance
from fastndp.values.features.base import encode_rows

PLAIN = quick(search={"generations": 0})


def plain_sums(learning, discount=0.99, decay=0.8):
    log, size = learning.sim.log, learning.training.value.size
    phis = np.insert(encode_rows(learning.training.value.term.encode, log.posts, size - 1), 0, 1, 1)
    a, b, trace = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for now, ahead, cost in zip(phis, phis[1:], log.costs, strict=False):
        trace = discount * decay * trace + now
        a, b = a + np.outer(trace, discount * ahead - now), b + trace * cost
    return a, b, phis[:-1].T @ phis[:-1]


@pytest.mark.parametrize("transitions", [301, 303])  # some terms are held back
@pytest.mark.parametrize(
    ("learner", "start"),
    [({}, 0.1), ({"kind": "block-lspe", "trace_decay": 0.8, "fading": 0, "block": 70}, 0)],
)
def test_a_learner_reports_its_sums(learner, start, transitions):
    learning = before_learning("paper", quick(learner=learner), transitions)
    run_to(learning.sim, transitions)
    (a, b, gram), found = plain_sums(learning), learning.learner.system()
    for ours, theirs in zip(found, (a, b, gram + start * np.eye(64)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-8)


def test_the_penalty_is_a_ridge_that_grows_with_the_data():
    count = 2 * 64 * 16 + 2  # each weight has had its turn twice
    learning = before_learning("paper", quick(learner={"penalty": 0.003}), count)
    run_to(learning.sim, count)
    (a, _, gram), found = plain_sums(learning), learning.learner.system()
    ridge = np.diag([0] + [0.003 * (count - 2)] * 63)
    np.testing.assert_allclose(found.a, a - ridge, atol=1e-7)
    np.testing.assert_allclose(found.gram, gram + ridge + 0.1 * np.eye(64), atol=1e-6)


def test_the_distance_is_that_of_the_values():
    rng = np.random.default_rng(0)
    phi, a, fixed = rng.normal(size=(50, 4)), rng.normal(size=(4, 4)), rng.normal(size=4)
    weights = fixed + rng.normal(size=4) / 10
    expected = np.linalg.norm(phi @ (weights - fixed)) / np.linalg.norm(phi @ weights)
    assert fixed_point_distance((a, -a @ fixed, phi.T @ phi), weights) == pytest.approx(expected)


def test_a_row_is_what_two_shorter_runs_differ_by():
    run = fastndp.train("paper", **PLAIN)
    times = run.convergence["transitions"]
    assert times.tolist() == [2222, 2469, 2743]
    before, after = (fastndp.train("paper", **{**PLAIN, "transitions": t}) for t in times[1:])
    states, posts = run.record.pilot_states[:200], run.record.pilot_posts[:200]
    expected = {
        "values": after.value(posts),
        "values_moved": np.std(after.value(posts) - before.value(posts)) / after.value(posts).std(),
        "decisions_changed": (after.policy(states) != before.policy(states)).any(axis=1).mean(),
        "weights_moved": np.linalg.norm((after.weights - before.weights)[1:])
        / np.linalg.norm(after.weights[1:]),
    }
    for name, value in expected.items():
        assert run.convergence[name][-1] == pytest.approx(value) and np.all(value)
    assert 0 < run.convergence["fixed_point_distance"][-1] < 0.05


def test_td_has_no_fixed_point_to_measure(tmp_path):
    run = fastndp.train("paper", **PLAIN, learner="td")
    assert np.isnan(run.convergence["fixed_point_distance"]).all()
    assert tmp_path / "convergence.png" in run.plot(tmp_path, optimum=False)


def test_an_interrupted_experiment_goes_on_to_the_same_results(tmp_path, monkeypatch):
    options = {"seeds": [3, 5], "ours": False, "log": True}
    monkeypatch.setattr(experiment, "_draw", lambda *_: [])
    whole = fastndp.reproduce(tmp_path / "whole", PLAIN, threads=2, **options)
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(experiment, "validate", lambda *_: 1 / 0)
        fastndp.reproduce(tmp_path / "cut", PLAIN, threads=1, **options)
    with pytest.raises(fastndp.InputError, match="its setting of transitions differs"):
        fastndp.reproduce(tmp_path / "cut", {**PLAIN, "transitions": 2000}, **options)
    assert fastndp.reproduce(tmp_path / "cut", PLAIN, threads=1, **options) == whole
    monkeypatch.setattr(experiment, "begin", lambda *_, **__: 1 / 0)
    assert fastndp.reproduce(tmp_path / "cut", PLAIN, **options) == whole

    alone = fastndp.train("paper-epsilon", **PLAIN, seed=5)
    assert_same_run(fastndp.load(tmp_path / "cut" / "seed-5" / "paper-epsilon"), alone)
    costs = [each["table"][2]["cost"] for each in whole["seeds"]]
    assert costs[1] == pytest.approx(alone.report["cost"])
    assert whole["table"][2]["cost"] == pytest.approx(np.mean(costs))
    assert "true on 0 of 2 seeds" in describe(whole) and "ours" not in whole
