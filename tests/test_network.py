"""The neural value's kernels, against plain twins."""

import numpy as np
import pytest
from helpers import logged, quick, staffing
from test_declarations import SEASON

import fastndp
from fastndp.core.sampling import Window
from fastndp.methods import actors
from fastndp.methods.adam import Adam, Fit
from fastndp.runs.execution import plan
from fastndp.training.pipeline import prepare
from fastndp_kernels.lowlevel.arrays import round_up
from fastndp_kernels.values import network, neural


def plain_outputs(weights, inputs, width, depth, smoothness):
    """`inputs` end with a 1."""
    rows = weights[: network.weight_count(inputs.shape[1], width, depth)].reshape(-1, width)
    sums = inputs @ rows[-inputs.shape[1] :]
    for layer in range(depth):
        units = (sums + np.sqrt(sums**2 + smoothness)) / 2
        matrix = rows[2 + layer * (width + 1) :][: width + 1]
        sums = units @ matrix[:-1] + matrix[-1] if layer < depth - 1 else None
    return units @ rows[0] + units**2 @ rows[1]


@pytest.mark.parametrize("seed", range(12))
def test_outputs_and_gradients_match_the_twins(seed):
    rng = np.random.default_rng(seed)
    size, rows, depth = rng.integers(2, 12), rng.integers(1, 40), 1 + seed % 3
    shape = (32 * (1 + seed % 2), depth, rng.choice([0.05, 1.0]))
    own = network.new_network(size, *shape, batch=40)
    count = network.weight_count(size, *shape[:2])
    own.weights[:count] = rng.normal(0, 0.2, count)
    inputs = np.zeros((40, round_up(size, 4)), np.float32)
    inputs[:, :size], inputs[:, size - 1] = rng.normal(size=(40, size)), 1
    slopes, outputs = np.float32(rng.normal(size=rows)), np.zeros(rows, np.float32)
    gradient = network.new_gradient(own)
    network.forward(own, inputs, rows, outputs)
    network.backward(own, inputs, rows, slopes, gradient)

    def twin(weights):
        return plain_outputs(weights, inputs[:rows, :size].astype(float), *shape)

    weights = own.weights.astype(float)
    np.testing.assert_allclose(outputs, twin(weights), atol=2e-5)
    for at in rng.permutation(count)[:150]:
        nudged = weights + 1e-20j * (np.arange(len(weights)) == at)  # a derivative with no rounding
        expected = slopes @ twin(nudged).imag * 1e20
        assert gradient.values[at] == pytest.approx(expected, rel=1e-3, abs=2e-4)


def untrained(model, seed=0, **features):
    """A training, and random weights for it."""
    settings = quick(recipe="full", features={"kind": "neural", **features})
    training = plan(model, settings).training
    prepare(training)
    return training, np.random.default_rng(seed).normal(0, 0.2, training.value.size)


def plain_value(training, weights, points):
    fitted, settings = training.record.features[0], training.settings.neural
    inputs = np.column_stack([(points - fitted["origin"]) / fitted["std"], np.ones(len(points))])
    outputs = plain_outputs(
        weights[1:], inputs, settings.width, settings.depth, settings.smoothness
    )
    return fitted["unit"] * (weights[0] + outputs)


def plain_staffing_value(training, weights, post):
    if not training.value.ahead:
        return plain_value(training, weights, np.array([post]))[0]
    chances = np.array(training.model.keys()["arrivals"])
    jobs = post[0] + np.arange(len(chances))
    states = np.column_stack([np.minimum(jobs, 40), np.full(len(jobs), post[1])])
    costs = post[0] + 50 * np.maximum(jobs - 40, 0)
    return chances @ (costs + plain_value(training, weights, states))


@pytest.mark.parametrize("ahead", [False, True])
def test_values_and_decisions_match_the_twin(ahead):
    training, weights = untrained(staffing(), ahead=ahead)
    states = np.indices((41, 9)).reshape(2, -1).T.astype(float)
    values = np.array([plain_staffing_value(training, weights, post) for post in states])
    np.testing.assert_allclose(training.value(weights, states), values, rtol=1e-4, atol=1e-3)
    on, table = np.arange(9), values.reshape(41, 9)
    for (jobs, before), chosen in zip(states, training.greedy(weights)(states), strict=True):
        scores = 3 * on + 4 * np.maximum(on - before, 0) + table[np.maximum(int(jobs) - on, 0), on]
        assert scores[chosen] < scores.min() + 1e-3


@pytest.mark.parametrize("model", [SEASON, fastndp.LostSales(), fastndp.Tetris(height=6)], ids=repr)
def test_no_bit_depends_on_what_was_remembered(model):
    training, weights = untrained(model)
    posts, found = logged(model, training.greedy(weights), 3000).posts, []
    for room, order in ((2**13, slice(None)), (3, slice(None, None, -1))):
        valuer, values = training.value.valuer(room), np.zeros(len(posts))
        for each in (2 * weights, weights):
            neural.load(valuer, each)
            neural.value_posts(valuer, posts[order].copy(), values)
        found.append(values[order])
    assert found[0].tobytes() == found[1].tobytes()


def test_residual_costs_keep_any_policys_average_and_lose_its_noise():
    model = staffing()
    run, other = fastndp.train(model, features="neural", effort=0.05), fastndp.baseline(model, [5])
    for policy, most_error in ((run.policy, 0.002), (other, 0.03)):
        costs = run.training.judge(policy, run.weights)(0, 40, Window(2000, 200)).costs
        error = costs.std() / 40**0.5
        assert abs(costs.mean() - fastndp.exact_cost(model, policy)) < 4 * error < 4 * most_error


def at_ten(p, rng, state):
    state[0] = 10


def one_or_two_down(p, state, menu):
    for down in (1, 2):
        menu.add(down, down**2)[0] = state[0] - down


def pay_height(p, post, event, state):
    state[0] = post[0]
    return post[0], post[0] <= 0


@pytest.mark.parametrize("ahead", [False, True])
def test_with_whole_returns_each_target_is_the_greedy_cost_to_go(ahead):
    """Siblings often meet on this descent, and must then share what follows."""
    model = fastndp.Model(
        state_size=1, start=at_ten, candidates=one_or_two_down, transition=pay_height, events=[1],
        episodic=True,
    )  # fmt: skip
    training, weights = untrained(model, ahead=ahead)
    policy, fitted = training.greedy(weights), training.record.features[0]

    def from_state(height):
        down = policy([height])
        return down**2 + from_post(height - down)

    def from_post(height):
        return height + (from_state(height) if height > 0 else 0)

    actor = actors.new_actor(training.value, Adam(trace_decay=1, days=20, paths=1), 4000)
    actors.play(actor, weights, 1, 4000, 0)
    samples = actors.gathered([actor])
    heights = np.rint(samples["inputs"][:, 0] * fitted["std"] + fitted["origin"])[:-40]
    expected = [(from_state if ahead else from_post)(each) for each in heights]
    np.testing.assert_allclose(samples["targets"][:-40] * fitted["unit"], expected, atol=1e-3)


def test_a_fit_reaches_its_targets_in_any_units_and_restandardising_changes_no_value():
    training, _ = untrained(staffing(), ahead=False)
    fit, rng = Fit(training.value, Adam(level=0.5), 0), np.random.default_rng(0)
    fitted = training.record.features[0]

    def fitted_to(points, rate):
        inputs = np.ones((len(points), 4), np.float32)
        inputs[:, :2] = (points - fitted["origin"]) / fitted["std"]
        targets = 5000 + 30 * np.abs(points[:, 0] - 100) + points[:, 1] ** 2
        firsts = np.arange(0, len(points) + 1, 4)
        samples = {"inputs": inputs, "targets": targets / fitted["unit"], "firsts": firsts}
        fit({**samples, "values": np.zeros(len(points))}, 0, 2, rate)
        return targets

    for turn in range(200):
        targets = fitted_to(points := rng.uniform(0, [200, 50], (1024, 2)), 0.01 * (1 - turn / 200))
    values = training.value(fit.weights(), points)
    assert np.abs(values - targets).mean() < 0.01 * targets.std()
    fitted_to(3 * points, 0.0)
    assert np.ptp(training.value(fit.weights(), points) - values) < 0.05


def flat_fee(p, post, rng, state):
    return 7.0, True


def test_targets_that_are_all_alike_are_fitted():
    model = fastndp.Model(
        state_size=1, start=at_ten, candidates=one_or_two_down, step=flat_fee, episodic=True
    )
    assert fastndp.train(model, features="neural", effort=0.01).value([9]) == pytest.approx(7)
