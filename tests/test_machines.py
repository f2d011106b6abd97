import itertools

import numpy as np
import pytest

import fastndp
from fastndp import InputError, Machines
from fastndp.core.simulation import new_log, new_simulation, run_to
from fastndp_kernels.engine.outcomes import new_outcomes
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.structs import run_closure

LINE = Machines(machines=3, failure_working=0.2, failure_idle=0.1, demand_probability=0.7)


def all_states(model):
    axes = [range(model.buffer + 1)] * model.machines + [range(2)] * model.machines
    return np.array(list(itertools.product(*axes)), float)


def after_moves(model, state, works):
    """The stocks after the action, from the definition; None if it is not permitted."""
    stocks, up = np.split(state, 2)
    moved = stocks + works - np.append(works[1:], 0)
    fed = np.append(True, stocks[:-1] > 0)
    permitted = all(u and f for u, f, w in zip(up, fed, works, strict=True) if w)
    return moved if permitted and moved.max() <= model.buffer else None


def menu_of(model, state):
    menu = model.layout.menu()
    run_closure(model.candidates(), state, menu)
    return menu


@pytest.mark.parametrize("model", [LINE, Machines(machines=4, buffer=1), Machines(machines=1)])
def test_candidates_are_the_permitted_actions(model):
    size = model.machines
    for state in all_states(model):
        expected = {}
        for works in itertools.product(range(2), repeat=size):
            if (moved := after_moves(model, state, np.array(works))) is not None:
                expected[works] = [*moved, *(state[size:] + works)]
        menu = menu_of(model, state)
        posts = menu.posts[: menu.count]
        actions = model.translation().actions(np.tile(state, (len(posts), 1)), posts, posts[:, :0])
        assert dict(zip(map(tuple, actions), posts.tolist(), strict=True)) == expected
        fullest = max(expected, key=sum)
        menu = menu_of(model.with_keys({"controls": "release"}), state)
        releases = {(0, *fullest[1:]), fullest}
        assert menu.posts[: menu.count].tolist() == [expected[each] for each in sorted(releases)]


def test_noise_and_baseline_stay_feasible():
    flip, rng, policy = LINE.noises(None)["flags"](), Stream(state=1), LINE.baseline([1, 9, 2])
    changed = 0
    for state in all_states(LINE):
        assert after_moves(LINE, state, policy(state)) is not None
        menu = menu_of(LINE, state)
        post = menu.posts[0].copy()
        run_closure(flip, state, post, 30.0, rng)
        assert post.tolist() in menu.posts[: menu.count].tolist()
        changed += (post != menu.posts[0]).any()
    assert changed > 20


def test_steps_follow_the_listed_outcomes():
    post, (function, most) = np.array([1.0, 2, 1, 0, 1, 2]), LINE.outcomes()
    listed, step = new_outcomes(6, most), LINE.dynamics().step
    run_closure(function, post, listed)
    rows = np.column_stack([listed.states, listed.costs]).tolist()
    counts, rng, state = np.zeros(most), Stream(state=1), np.zeros(6)
    for _ in range(5000):
        cost, _ = run_closure(step, post, rng, state)
        counts[rows.index([*state, cost])] += 1
    expected = 5000 * listed.probabilities
    assert np.sum((counts - expected) ** 2 / expected) < 40  # chi-squared, 15 degrees of freedom
    training = LINE.mean_dynamics()
    cost, _ = run_closure(training.step, post, rng, state)
    assert cost == pytest.approx(listed.probabilities @ listed.costs)


def test_policies_meet_the_same_demands_and_failures():
    model, logs, demands = LINE.with_keys({"failure_idle": 0.2}), [], []
    for levels in ([1, 1, 1], [2, 0, 2]):
        logs.append(new_log(model, 500))
        sim = new_simulation(model, model.baseline(levels), 3, log=logs[-1])
        run_to(sim, 500)
        demands.append(sim.dynamics.tally[2])
    assert demands[0] == demands[1]
    assert (logs[0].states[:, 3:] == logs[1].states[:, 3:]).all()
    assert (logs[0].states[:, :3] != logs[1].states[:, :3]).any()


@pytest.mark.parametrize(
    ("levels", "cost"),
    [
        ((1, 2), 3.677889),
        ((1, 1, 2), 5.012415),
        ((1, 1, 1, 2), 6.233205),
        ((1, 1, 1, 1, 2), 7.366904),
    ],
)
def test_tuning_finds_the_best_thresholds(levels, cost):
    model = Machines(machines=len(levels))
    policy = fastndp.baseline(model, steps=100_000)
    assert tuple(policy.parameters) == levels
    assert fastndp.exact_cost(model, policy) == pytest.approx(cost, abs=1e-6)


def plain_pairs(model, stocks, up):
    terms = [
        np.ravel(np.outer(np.arange(model.buffer + 1) == stock, [1, chance]))[1:]
        for stock, chance in zip(stocks, up, strict=True)
    ]
    blocks = [
        [own, *(np.outer(own, other).ravel() for other in terms[:i])] for i, own in enumerate(terms)
    ]
    return np.concatenate(list(itertools.chain(*blocks)))


def plain_echelons(model, stocks, up):
    size, result = model.machines, []

    def indicator(part):
        top = min(model.buffer * len(part), size + 2 * model.buffer)
        return np.arange(top + 1) == min(part.sum(), top)

    for i in reversed(range(size)):
        clear, down = up[i + 1 :].prod(), 1 - up[i]
        after, before = indicator(stocks[i:]), indicator(stocks[:i])
        linear = [stocks[i], stocks[i] * (1 - clear), stocks[:i].sum() * down, down]
        result += [after, clear * down * after, clear * down * before, linear]
    return np.concatenate(result)


@pytest.mark.parametrize(("name", "plain"), [("pairs", plain_pairs), ("echelons", plain_echelons)])
@pytest.mark.parametrize(("size", "buffer"), [(1, 1), (3, 2), (6, 3)])
def test_features_and_their_scores(name, plain, size, buffer):
    model, rng = Machines(machines=size, buffer=buffer), np.random.default_rng(1)
    view, chances = model.summary(name), np.array([0.3, 0.99, 0.95])
    weights = rng.normal(size=view.size)
    for _ in range(20):
        state = np.append(rng.integers(buffer + 1, size=size), rng.random(size) < 0.8)
        menu = menu_of(model, state.astype(float))
        posts = menu.posts[: menu.count]
        expected = np.array([plain(model, p[:size], chances[p[size:].astype(int)]) for p in posts])
        encoded = np.zeros_like(expected)
        for post, out in zip(posts, encoded, strict=True):
            run_closure(view.encode, post, out)
        np.testing.assert_allclose(encoded, expected, atol=1e-12)
        run_closure(view.score, menu, weights)
        np.testing.assert_allclose(menu.scores[: menu.count], expected @ weights, atol=1e-10)


@pytest.mark.parametrize("state", [[3, 0, 0, 1, 1, 1], [0, 0, 0, 2, 1, 1], [0.5, 0, 0, 1, 1, 1]])
def test_impossible_states_are_refused(state):
    with pytest.raises(InputError, match="state"):
        LINE.baseline([1, 1, 2])(state)


@pytest.mark.parametrize("post", [[3, 0, 0, 1, 1, 1], [0, 0, 0, 3, 1, 1]])
def test_impossible_posts_are_refused(post):
    with pytest.raises(InputError, match="state"):
        LINE.require_posts(np.array([post], float))


def test_default_training_nears_the_optimum():
    model = Machines(machines=4)
    run = fastndp.train(model, seed=1, progress=False)
    assert fastndp.exact_cost(model, run.policy) < 1.01 * 5.846302


def test_the_unit_of_cost_changes_no_decision():
    short = {"transitions": 20_000, "search": {"generations": 3}, "baseline": {"steps": 5000}}
    small = {"validation": {"steps": 2000}, "evaluation": {"paths": 2}, "progress": False}
    dear = LINE.with_keys({"holding_cost": 1024, "shortage_cost": 40 * 1024})
    first, second = (fastndp.train(model, **short, **small) for model in (LINE, dear))
    assert (1024 * first.weights == second.weights).all()
    assert (first.policy(all_states(LINE)) == second.policy(all_states(LINE))).all()
