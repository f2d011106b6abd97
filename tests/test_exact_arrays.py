import numpy as np
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse

from fastndp import InputError, RunError, solve_arrays

METHODS = ["auto", "value", "policy", "modified"]


def random_problem(seed, states=30, actions=4, density=0.2):
    rng = np.random.default_rng(seed)
    shape = (states, actions, states)
    odds = rng.random(shape) * (rng.random(shape) < density)
    odds[np.arange(states), :, (np.arange(states) + 1) % states] += 0.1
    return rng.normal(1, 3, shape[:2]), odds / odds.sum(axis=2, keepdims=True)


def average_cost(costs, chain):
    system = np.eye(len(costs)) - chain
    system[:, 0] = 1
    return np.linalg.solve(system, costs)[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("discount", [0.0, 0.5, 0.95, 0.999])
def test_agrees_with_quantecon(method, discount):
    for seed in range(4):
        costs, moves = random_problem(seed, density=(0.03, 0.3)[seed % 2])
        theirs = DiscreteDP(-costs, moves, discount).solve("policy_iteration")
        ours = solve_arrays(costs, moves, discount=discount, method=method)
        assert np.abs(ours.values + theirs.v).max() <= ours.error_bound + 1e-9
        assert ours.error_bound <= 1e-8 * abs(ours.cost)
        assert (ours.policy == theirs.sigma).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tolerance", [1e-2, 1e-10])
def test_average_cost_is_within_its_bound(method, tolerance):
    for seed in range(4):
        costs, moves = random_problem(seed)
        best = np.arange(30), DiscreteDP(-costs, moves, 1 - 1e-7).solve("policy_iteration").sigma
        ours = solve_arrays(costs, moves, method=method, tolerance=tolerance)
        assert abs(ours.cost - average_cost(costs[best], moves[best])) <= ours.error_bound + 1e-14
        assert ours.error_bound <= tolerance * abs(ours.cost)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("discount", [None, 0.999])
def test_zero_costs(method, discount):
    ours = solve_arrays(np.zeros((30, 4)), random_problem(0)[1], discount=discount, method=method)
    assert ours.cost == ours.error_bound == 0
    assert not ours.values.any()


def test_every_form_of_input_gives_one_answer():
    costs, moves = random_problem(1)
    costs[3, 1], moves[3, 1] = np.inf, 0
    expected = solve_arrays(costs, moves, discount=0.9)
    flat = moves.reshape(-1, 30)
    for form in (flat, sparse.coo_matrix(flat), [sparse.csc_array(moves[:, a]) for a in range(4)]):
        found = solve_arrays(costs, form, discount=0.9)
        np.testing.assert_allclose(found.values, expected.values, atol=1e-6)
        assert (found.policy == expected.policy).all()
    order = np.random.default_rng(0).permutation(120)
    found = solve_arrays(
        costs.ravel()[order],
        sparse.csr_array(flat[order]),
        states=order // 4,
        discount=0.9,
        start=5,
    )
    assert found.cost == pytest.approx(expected.values[5])
    assert (order[found.policy] % 4 == expected.policy).all()


def test_chain_walk():
    left, right = np.eye(4)[[0, 0, 1, 2]], np.eye(4)[[1, 2, 3, 3]]
    moves = np.stack([0.9 * left + 0.1 * right, 0.1 * left + 0.9 * right], axis=1)
    found = solve_arrays(-np.outer([0, 1, 1, 0], [1, 1]), moves, discount=0.9)
    assert found.policy.tolist() == [1, 1, 0, 0]
    np.testing.assert_allclose(found.values, [-8.1, -9.1, -9.1, -8.1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("period", [2, 7])
def test_periodic_chains(method, period):
    cycle, costs = np.roll(np.eye(period), 1, axis=1), np.arange(period) ** 2.0
    assert solve_arrays(costs, cycle, method=method).cost == pytest.approx(costs.mean())
    expected = np.linalg.solve(np.eye(period) - 0.999 * cycle, costs)
    found = solve_arrays(costs, cycle, discount=0.999, method=method)
    np.testing.assert_allclose(found.values, expected, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_multichain_problems(method):
    with pytest.raises(RunError, match="multichain"):
        solve_arrays([1.0, 2.0], np.eye(2), method=method)
    found = solve_arrays([1.0, 2.0], np.eye(2), method=method, discount=0.99)
    np.testing.assert_allclose(found.values, [100, 200], rtol=1e-7)
    # Staying put is multichain, but paying once to move is better.
    moves = np.stack([np.eye(2), np.eye(2)[::-1]], axis=1)
    found = solve_arrays([[2.0, 100.0], [1.0, 100.0]], moves, method=method)
    assert (found.cost, found.policy.tolist()) == (pytest.approx(1), [1, 0])


def test_a_slowly_mixing_queue_is_solved_in_few_sweeps():
    size = 2000
    places = np.arange(size)

    def walk(up):
        steps = (np.minimum(places + 1, size - 1), np.maximum(places - 1, 0))
        more, fewer = (
            sparse.csr_array((np.ones(size), (places, to)), (size, size)) for to in steps
        )
        return up * more + (1 - up) * fewer

    costs = np.add.outer(places / size, [0, 5.0])
    found = solve_arrays(costs, [walk(0.5), walk(0.45)], tolerance=1e-7)
    chain = np.where(found.policy[:, None], walk(0.45).toarray(), walk(0.5).toarray())
    assert found.cost == pytest.approx(average_cost(costs[places, found.policy], chain), rel=1e-6)
    assert found.sweeps < 500


def test_an_unfinished_solve_is_an_error():
    with pytest.raises(RunError, match="no convergence in 3 sweeps"):
        solve_arrays(*random_problem(0), discount=0.999, max_sweeps=3)
    with pytest.raises(RunError, match="rounding"):
        solve_arrays([1.0, 2.0], np.eye(2), discount=1 - 1e-9, tolerance=1e-12)


HALVES = np.full((2, 1, 2), 0.5)


@pytest.mark.parametrize(
    ("costs", "moves", "settings", "message"),
    [
        ([[np.nan], [1]], HALVES, {}, "costs: must not hold NaN"),
        ([[np.inf], [1]], HALVES, {}, "state 0 has no action"),
        ([[1], [1]], [[[0.5, 0.5]], [[0.5, 0.4]]], {}, r"row \[1, 0\] sums to 0.9"),
        ([[1], [1]], [[[1.5, -0.5]], [[0.5, 0.5]]], {}, "negative"),
        ([[1], [1]], [[[np.nan, 1]], [[0.5, 0.5]]], {}, "NaN"),
        ([[1], [1]], sparse.csr_array(([1.0, 1.0], [0, 9], [0, 1, 2]), (2, 2)), {}, "out of range"),
        ([[1, 1], [1, 1]], HALVES, {}, "transitions: needs a row"),
        ([[1], ["a"]], HALVES, {}, "real numbers"),
        ([1, 1], np.eye(2), {"states": [0, 2]}, "states: must run"),
        ([[1], [1]], HALVES, {"discount": 1}, "discount"),
        ([[1], [1]], HALVES, {"discount": np.nan}, "discount"),
        ([[1], [1]], HALVES, {"start": 2}, "start"),
        ([[1], [1]], HALVES, {"tolerence": 0.1}, "did you mean 'tolerance'"),
    ],
)
def test_bad_input_is_named(costs, moves, settings, message):
    with pytest.raises(InputError, match=message):
        solve_arrays(costs, moves, **settings)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("discount", [0.9, None])
@pytest.mark.parametrize("prohibitive", [1e6, 1e15, 1e30])
def test_a_prohibitive_cost_changes_no_answer(prohibitive, discount, method):
    costs, moves = random_problem(3)
    costs[::3, 1] = np.inf
    expected = solve_arrays(costs, moves, discount=discount).cost
    found = solve_arrays(np.minimum(costs, prohibitive), moves, discount=discount, method=method)
    assert found.cost == pytest.approx(expected, rel=1e-7)


def test_a_state_of_prohibitive_costs_that_need_not_be_entered():
    moves = np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]])
    assert solve_arrays([[1, 0], [1e15, 1e15]], moves, discount=0.9).cost == pytest.approx(10)


def test_a_list_of_dense_matrices_is_by_action_or_else_ambiguous():
    costs, moves = random_problem(4, states=5)
    by_action = solve_arrays(costs, list(moves.swapaxes(0, 1)))
    assert by_action.cost == pytest.approx(solve_arrays(costs, moves).cost)
    costs, moves = random_problem(4, states=4)
    with pytest.raises(InputError, match="ambiguous"):
        solve_arrays(costs, list(moves.swapaxes(0, 1)))


def test_single_precision_rows():
    costs, moves = random_problem(5)
    single = solve_arrays(np.float32(costs), np.float32(moves))
    assert single.cost == pytest.approx(solve_arrays(costs, moves).cost, rel=1e-5)
