import json
import random

import numba
import numpy as np
import pytest
from helpers import ROOT, STAFFING, assignments, command, quick, staffing

import fastndp


def start(p, rng, state):
    state[0], state[1] = 0, 0


def candidates(p, state, menu):
    for action in range(3):
        post = menu.add(action, action)
        post[0], post[1] = state[0], action


def step(p, post, rng, state):
    state[0], state[1] = rng.integers(4), post[1]
    return post[0] * SCALE, False


SCALE = 1


def model(**changes):
    parts = {"start": start, "candidates": candidates, "step": step, "state_size": 2}
    return fastndp.Model(**{**parts, **changes})


@numba.njit
def jitted_helper(array):
    array[2] = 1


def none_listed(p, state, menu):
    pass


def half_filled(p, state, menu):
    menu.add(0)[0] = 1


def too_wide(p, state, menu):
    menu.add(0)[:] = np.zeros(3)


def overrun_in_helper(p, state, menu):
    jitted_helper(menu.add(0))


def changes_state(p, state, menu):
    menu.add(0)[:] = state
    state[0] += 1


def nan_cost(p, post, rng, state):
    state[:] = 0
    return np.nan, False


def cost_only(p, post, rng, state):
    return 1.0


def ends(p, post, rng, state):
    return 1, True


def own_randomness(p, post, rng, state):
    state[:] = random.random()
    return 0, False


def not_numba(p, post, rng, state):
    return json.loads("1"), False


def short_odds(p, post, listed):
    listed.add(0.9, 0)[:] = post


def nan_summary(p, post, out):
    out[1] = np.nan


def late_overrun(p, post, rng, state):
    state[0], state[1] = post[0] + 1, 0
    state[int(post[0] > 1000) * 10**6] += 0
    return 0, False


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"candidates": none_listed}, r"candidates\(\) listed no candidates"),
        ({"candidates": half_filled}, r"left post\[1\] unset"),
        ({"candidates": too_wide}, "a state has 2 numbers"),
        ({"candidates": overrun_in_helper}, "beyond the end of an array"),
        ({"candidates": changes_state}, "changed its input"),
        ({"max_candidates": 2}, "more than max_candidates"),
        ({"controlled": [0]}, r"post\[1\], which is not in"),
        ({"state_size": 1}, "beyond the end"),
        ({"step": nan_cost}, r"step\(\) returned a cost that is NaN"),
        ({"step": cost_only}, r"must return \(cost, ended\)"),
        ({"step": ends}, "episodic=True"),
        ({"step": own_randomness}, "from rng"),
        ({"step": not_numba}, "Numba cannot compile step"),
        ({"step": start}, "p, post, rng, state"),
        ({"outcomes": short_odds}, r"sum to 0\.9, not 1"),
        ({"summaries": {"s": fastndp.Summary(nan_summary, 2)}}, r"summary 's' left out\[1\]"),
        ({"stat_size": 2}, "did you mean 'state_size'"),
        ({"params": {"rate": np.nan}}, r"model\.rate"),
    ],
)
def test_mistakes_are_named(changes, words):
    with pytest.raises(fastndp.InputError, match=words):
        fastndp.train(model(**changes), **quick())


def test_an_overrun_that_the_checker_misses_is_an_error_too():
    with pytest.raises(fastndp.RunError, match="out of bounds"):
        fastndp.train(model(step=late_overrun), **quick())


def test_an_edited_constant_takes_effect(monkeypatch):
    same = model()
    first = fastndp.train(same, **quick()).report
    monkeypatch.setitem(globals(), "SCALE", 10)
    assert fastndp.train(same, **quick()).report["cost"] == pytest.approx(10 * first["cost"])
    assert first["baseline_cost"] is None and first["saving"] is None


def test_the_documented_example_learns_a_near_optimal_policy():
    assert STAFFING.read_text() in (ROOT / "docs" / "your-model.md").read_text()
    own = staffing()
    run, best = fastndp.train(own), fastndp.solve(own)
    assert fastndp.exact_cost(own, run.policy) < 1.01 * best.cost
    assert best.cost < 0.95 * fastndp.exact_cost(own, run.baseline)


def stock(p, post, out):
    out[0] = post.sum()
    out[1] = out[0] ** 2 / 30


def test_own_features_on_a_built_in_model(tmp_path):
    own = fastndp.LostSales().with_summaries(stock=fastndp.Summary(stock, 2))
    run = fastndp.train(own, out=tmp_path, **quick(features={"kind": "custom", "on": "stock"}))
    assert run.value([1, 2, 3, 4, 5]) == pytest.approx(run.value_weights @ [1, 15, 7.5])
    assert fastndp.load(tmp_path, own).policy([1, 2, 3, 4]) == run.policy([1, 2, 3, 4])
    assert not fastndp.load(tmp_path, own).is_edited


@pytest.mark.parametrize("kind", ["rbf", "linear", "custom"])
def test_a_run_refuses_a_summary_of_another_size(kind, tmp_path):
    def sized(size):
        return fastndp.LostSales().with_summaries(stock=fastndp.Summary(stock, size))

    fastndp.train(sized(2), out=tmp_path, **quick(features={"kind": kind, "on": "stock"}))
    with pytest.raises(fastndp.InputError, match="size"):
        fastndp.load(tmp_path, sized(3)).value([1, 2, 3, 4, 5])
    assert fastndp.load(tmp_path, sized(3)).is_edited


def test_the_command_line_follows_edits_and_never_runs_a_folders_code(tmp_path):
    file, out = tmp_path / "mon modèle.py", tmp_path / "run"
    file.write_text(STAFFING.read_text())
    own = ["--model", f"{file}:model", "--json"]
    trained = command(
        "train", *own, "--out", out, "--set", "model.servers=7", *assignments(quick(features="rbf"))
    )
    cost = json.loads(trained.stdout)["cost"]
    without = command("evaluate", out)
    assert without.returncode == 2 and "--model" in without.stderr
    assert len(fastndp.load(out).weights) == 64 and len(fastndp.load(out).plot(out)) == 3
    assert json.loads(command("evaluate", out, *own).stdout)["cost"] == cost
    file.write_text(STAFFING.read_text().replace("wage=3.0", "wage=9.0"))
    assert json.loads(command("evaluate", out, *own).stdout)["cost"] > cost
    resumed = command("resume", out, *own, "--transitions", 5000)
    assert resumed.returncode == 2 and "changed" in resumed.stderr
