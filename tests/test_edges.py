"""Defaults must work at the corners of the parameters."""

import numpy as np
import pytest
from helpers import quick

import fastndp

FREE = {"shortage_cost": 0, "warehouse_storage_cost": 0, "store_storage_cost": 0}


@pytest.mark.parametrize(
    "model",
    [
        fastndp.Retailer(**FREE),
        fastndp.Retailer(production_capacity=0),
        fastndp.Retailer(store_capacity=0),
        fastndp.Retailer(warehouse_capacity=0),
        fastndp.Retailer(stores=1, warehouse_delay=0, store_delay=0),
        fastndp.Retailer(stores=300),
        fastndp.Retailer(stores=2, warehouse_delay=40),
        fastndp.Retailer(stores=2, demand_mean=1e4, demand_std=1e4, store_capacity=10**9,
                         warehouse_capacity=10**9, production_capacity=10**9),
        fastndp.LostSales(shortage_cost=0),
        fastndp.LostSales(shortage_cost=0.01),
        fastndp.LostSales(demand_mean=0.001),
        fastndp.LostSales(demand_mean=2000, demand="geometric"),
        fastndp.LostSales(lead_time=100),
    ],
    ids=lambda model: str(model.model_dump(exclude_defaults=True)),
)  # fmt: skip
def test_training_ends_near_the_baseline_without_falling_back(model):
    checks = {"paths": 5, "every": 10_000, "fall_back": False}
    settings = quick(transitions=30_000, validation=checks, evaluation={"paths": 20})
    run = fastndp.train(model, **settings)
    report = run.report
    assert np.isfinite(run.weights).all() and report["returned"] == "learned"
    assert report["cost"] <= 1.02 * report["baseline_cost"] + 4 * report["baseline_cost_se"]
    assert np.min(run.policy(np.zeros(model.state_size))) >= 0


@pytest.mark.parametrize(
    "model",
    [
        fastndp.Retailer(demand_std=0),
        fastndp.Retailer(demand_mean=0, demand_std=0),
        fastndp.Retailer(demand_mean=-50, demand_std=1),
        fastndp.Retailer(wait_probability=0),
        fastndp.Retailer(shortage_cost=1e18, store_storage_cost=1e-9),
        fastndp.LostSales(shortage_cost=1e19),
    ],
    ids=lambda model: str(model.model_dump(exclude_defaults=True)),
)
def test_the_fall_back_covers_corners_that_short_learning_does_not(model):
    run = fastndp.train(model, **quick(validation={"paths": 5}, evaluation={"paths": 20}))
    report = run.report
    assert np.isfinite(run.weights).all()
    assert report["cost"] <= report["baseline_cost"] + 4 * report["baseline_cost_se"]
