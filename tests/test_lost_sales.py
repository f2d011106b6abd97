import naive
import numpy as np
import pytest
from helpers import logged
from scipy import stats

import fastndp


@pytest.mark.parametrize(
    ("demand", "shortage_cost", "lead_time", "cost"),
    [("poisson", 4, 1, 4.16), ("poisson", 39, 4, 11.06), ("geometric", 9, 3, 16.87)],
)
def test_best_base_stock_costs_are_zipkins(demand, shortage_cost, lead_time, cost):
    model = fastndp.LostSales(demand=demand, shortage_cost=shortage_cost, lead_time=lead_time)
    result = fastndp.evaluate(model, fastndp.baseline(model), steps=40_000)
    assert abs(result.mean - cost) < 0.01 + 3.5 * result.se


@pytest.mark.parametrize("lead_time", [1, 2, 6])
@pytest.mark.parametrize("demand", ["poisson", "geometric"])
def test_days_follow_the_definition(lead_time, demand):
    model = fastndp.LostSales(lead_time=lead_time, demand=demand, holding_cost=1.5)
    law = stats.poisson(5) if demand == "poisson" else stats.geom(1 / 6, loc=-1)
    log, state = logged(model, fastndp.baseline(model, [20]), 100, key=3), np.zeros(lead_time)
    for day, cost in enumerate(log.costs):
        assert (log.states[day] == state).all()
        left = state[0] - law.ppf(next(naive.uniforms(3, 0, day)))
        assert cost == pytest.approx(1.5 * max(left, 0) + 9 * max(-left, 0))
        state = np.append(state[1:], max(20 - state.sum(), 0))
        state[0] += max(left, 0)
