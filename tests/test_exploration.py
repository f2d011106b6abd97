import numpy as np
import problems
import pytest
from helpers import before_learning, logged, quick

import fastndp
from fastndp.core.simulation import run_to
from fastndp.methods.exploration import Noise

STEPS = 40_000


def rightward_moves(exploration, right_minus_left):
    """Which steps went right, when left is worth 10^5 everywhere."""
    weights = np.tile([1e5, 0, 1e5 + right_minus_left], 4)
    settings = quick(features="table", weights=weights, control="fixed", exploration=exploration)
    sim = before_learning(problems.chain_walk(), settings, log_rows=STEPS).sim
    run_to(sim, STEPS)
    return sim.log.posts[:, 1] > 0


@pytest.mark.parametrize("temperature", [1e-3, 1, 5])
def test_softmax_odds_at_large_values(temperature):
    right = rightward_moves({"kind": "softmax", "temperature": temperature}, 1)
    odds = np.exp(-1 / temperature)
    assert right.mean() == pytest.approx(odds / (1 + odds), abs=0.01)


def test_epsilon_follows_its_schedule():
    right = rightward_moves({"kind": "epsilon", "epsilon": {"start": 1, "scale": 5000}}, 1)
    expected = 0.5 / (1 + np.arange(STEPS) / 5000)
    np.testing.assert_allclose(
        right.reshape(4, -1).mean(axis=1), expected.reshape(4, -1).mean(axis=1), atol=0.015
    )


def test_exploration_leaves_the_demands_alone():
    model = fastndp.LostSales(lead_time=1, shortage_cost=1e4, holding_cost=1e-3)
    policy = fastndp.baseline(model, [5])
    noise = Noise(scale=2).build(model, np.zeros(1), 1)
    calm, noisy = logged(model, policy, 500), logged(model, policy, 500, explore=noise)

    def demands(log):
        left = log.states[1:, 0] - log.posts[:-1, 1]
        return log.posts[:-1, 0] - left + np.round(log.costs[:-1] / 1e4)

    assert (calm.posts != noisy.posts).any()
    assert (demands(calm) == demands(noisy)).all()
