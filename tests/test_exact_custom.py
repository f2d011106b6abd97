"""Exact solving of users' models."""

import numpy as np
import pytest

import fastndp
from fastndp import InputError, Model, RunError, exact_cost, solve

METHODS = ["auto", "value", "policy", "modified"]


# A descent to 0 in units of p.unit. Walking drops 1 or 2 units; the lift drops 3, for a fare.
def start(p, rng, state):
    state[0] = p.unit * (p.top - rng.integers(p.starts))


def candidates(p, state, menu):
    post = menu.add(0, 0.0)
    post[0], post[1] = state[0], 0
    post = menu.add(1, p.fare)
    post[0], post[1] = state[0], 1


def walk(p, state, menu):
    post = menu.add(0, 0.0)
    post[0], post[1] = state[0], 0


def land(p, post, drop, state):
    state[0] = post[0] - p.unit * (p.lift if post[1] else drop)
    if p.loops and state[0] < p.unit / 2:
        state[0] = p.unit * p.top
    return (0.0 if post[1] else p.effort), state[0] < p.unit / 2


def step(p, post, rng, state):
    return land(p, post, 1 + rng.integers(2), state)


def outcomes(p, post, listed):
    scratch = np.zeros(1)
    for drop in (1, 2):
        cost, ended = land(p, post, drop, scratch)
        listed.add(p.half, cost, ended)[0] = scratch[0]


def descent(expectation=None, lists=True, **changes):
    params = {"unit": 1.0, "top": 12, "starts": 1, "fare": 5.0, "effort": 3.0, "lift": 3}
    params |= {"half": 0.5, "loops": False, **changes}
    return Model(
        start=start, candidates=candidates, step=step, baseline=walk, state_size=1, post_size=2,
        outcomes=outcomes if lists else None, expectation=expectation, params=params,
        episodic=not params["loops"], max_candidates=2, max_outcomes=2,
    )  # fmt: skip


def plain_values(top=12, fare=5.0, effort=3.0, discount=1.0):
    values = [0.0] * 3
    for _ in range(top):
        walking = effort + discount * (values[-1] + values[-2]) / 2
        values.append(min(walking, fare + discount * values[-3]))
    return np.array(values[2:])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("discount", [None, 0.9])
@pytest.mark.parametrize("effort", [3.0, -1.0, 0.0])
def test_episodes(method, discount, effort):
    solution = solve(descent(effort=effort), discount=discount, method=method)
    expected = plain_values(effort=effort, discount=discount or 1)[
        solution.states[:, 0].astype(int)
    ]
    assert np.abs(solution.values - expected).max() <= solution.error_bound + 1e-14 < 1e-6
    assert solution.criterion == ("discounted" if discount else "total")


def test_cost_of_a_baseline():
    model = descent()
    assert exact_cost(model, fastndp.baseline(model)) == pytest.approx(plain_values(fare=1e9)[-1])


def test_fractional_states_that_differ_by_rounding_are_one():
    model = descent(unit=0.1)
    solution = solve(model)
    assert solution.state_count == 12
    mean, se = fastndp.evaluate(model, solution.policy)
    assert abs(mean - plain_values()[-1]) <= 4 * se + 1e-9


def test_a_random_start_counts_in_the_bound():
    model, values = descent(starts=4), plain_values()
    solution = solve(model)
    assert 1e-6 < abs(solution.cost - values[-4:].mean()) < solution.error_bound < 0.05
    assert solve(model, start=[10]).cost == pytest.approx(values[10])


def test_states_that_the_start_never_reaches():
    policy, values = solve(descent(top=3, fare=5.9)).policy, plain_values(40, 5.9)
    lifts = 5.9 + values[1:-3] < 3 + (values[3:-1] + values[2:-2]) / 2
    assert 0 < lifts.sum() < len(lifts)
    assert (policy(np.arange(4, 41)[:, None]) == lifts).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_policy_that_never_ends(method):
    # A lift that goes nowhere is the first greedy choice, since a day on it is cheaper.
    solution = solve(descent(lift=0, fare=1.0), method=method)
    assert solution.cost == pytest.approx(plain_values(fare=1e9)[-1])
    for fare in (0.0, -1.0):
        with pytest.raises(RunError, match="never to end"):
            solve(descent(lift=0, fare=fare), method=method)


def test_endless_states_and_bad_outcomes_are_refused():
    with pytest.raises(InputError, match=r"at least .* states"):
        solve(descent(lift=-1), max_states=10_000)
    with pytest.raises(InputError, match=r"at least .* states would take"):
        solve(descent(lift=-1), memory=1e6)
    with pytest.raises(InputError, match="sum to"):
        solve(descent(half=0.4))


class Descent:
    """The same step on whole arrays. State 0 stands for the end, or for the top of a loop."""

    state_shape, post_shape = (13,), (13, 2)

    def __init__(self, loops, weight=0.5):
        self.loops, self.weight = loops, weight

    def __call__(self, values):
        below = np.concatenate([np.full(4, values[12] if self.loops else 0), values[1:]])
        walking = 3 + self.weight * (below[2:-1] + below[1:-2])
        return np.column_stack([walking, below[:-3]])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("loops", "discount"), [(False, None), (True, None), (True, 0.99)])
def test_own_expectation_step(method, loops, discount):
    listed, own = descent(loops=loops), descent(Descent(loops), lists=False, loops=loops)
    solution = solve(own, discount=discount, method=method)
    assert solution.cost == pytest.approx(solve(listed, discount=discount).cost)
    assert exact_cost(own, solution.policy, discount) == pytest.approx(solution.cost)
    with pytest.raises(InputError, match=r"outside expectation.state_shape"):
        solution.policy([20])


def test_mistakes_in_an_expectation_step_are_named():
    with pytest.raises(InputError, match=r"probabilities sum to between 0.8"):
        solve(descent(Descent(True, 0.4), loops=True))
    with pytest.raises(InputError, match="NaN"):
        solve(descent(Descent(True, np.nan), loops=True))
    narrow = Descent(False)
    narrow.post_shape = (13, 1)
    with pytest.raises(InputError, match=r"outside expectation.post_shape"):
        solve(descent(narrow))


def at_the_fork(p, rng, state):
    state[0] = 0


def fork(p, post, event, state):
    state[0] = post[0] or 1 + event
    return 10 * post[0], False


def test_the_cost_of_a_policy_with_two_recurrent_classes():
    model = Model(state_size=1, start=at_the_fork, transition=fork, events=[0.25, 0.75])
    assert exact_cost(model, lambda state: 0) == pytest.approx(17.5)
