"""The retailer's marginal-value features, which choose controls in steps of one unit."""

import math
from typing import Literal

import numpy as np

from fastndp.core.layout import Layout
from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.models.built_in import expected_excess
from fastndp.models.retailer.model import Retailer
from fastndp.support.schema import key
from fastndp.values.features.base import (
    FeatureSettings,
    Fitted,
    Term,
    encode_rows,
    require_feature_count,
    standardisation,
)
from fastndp.values.features.polynomial import Quadratic, ordered_monomials
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant, round_up, zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.retailer import marginal
from fastndp_kernels.models.retailer.dynamics import STORE_LANES

_STORE_REACH = 3.0  # standard deviations of a store's demand over its delay
_WAREHOUSE_REACH = 3.0  # likewise, of all stores' demand in a day


class _Shape:
    """Which variables and features a retailer has."""

    def __init__(self, model: ModelBase) -> None:
        if not isinstance(model, Retailer):
            raise InputError("features.kind: marginal features are for the retailer only")
        self.model, delay = model, model.store_delay
        derived = min(delay, 2)  # today's unserved demand, and the stock left at the arrival
        self.covariates = delay + derived
        self.moved = (0, model.warehouse_delay, model.warehouse_delay + delay + 1)
        self.layout = Layout(self.moved[-1] + 1 + derived, 1, 1, controlled=self.moved)
        self.others_that_decide = 1 + self.covariates + len(marginal.KNOTS)
        self.others = self.others_that_decide + math.comb(self.covariates + 1, 2)
        self.quadratic_size = Quadratic().count(self.layout.post_size)

    def basis(self, mean: Floats, std: Floats) -> tuple[marginal.Marginal, Term]:
        model, variables = self.model, self.layout.post_size
        quadratic = Quadratic().build_on(
            self.layout, {"mean": mean[:variables], "std": std[:variables]}
        )
        # With X the demand above a stock, E X² comes from tail sums of E X.
        unserved = np.append(expected_excess(model.demand_probabilities), 0.0)
        square = 2 * np.cumsum(unserved[::-1])[::-1] - unserved
        basis = marginal.Marginal(
            model=model.params(),
            quadratic=quadratic.encode.data,  # type: ignore[arg-type]
            quadratic_size=self.quadratic_size,
            unserved_mean=constant(unserved),
            unserved_variance=constant(np.maximum(square - unserved**2, 0)),
            covariates=zeros((self.covariates, round_up(model.stores, STORE_LANES))),
            summary=zeros(len(mean)),
            origin=constant(mean[variables:]),
            scale=constant(1 / std[variables:]),
            wait_probability=model.wait_probability,
        )
        return basis, quadratic


class Marginal(FeatureSettings):
    kind: Literal["marginal"] = "marginal"

    unit_moves: bool = key(True, "finish each control unit by unit, so that tied stores can part")

    def chooses_controls(self, model: ModelBase) -> bool:
        return True

    def check(self, model: ModelBase) -> None:
        shape = _Shape(model)
        require_feature_count(shape.quadratic_size + shape.others)

    def fit(self, model: ModelBase, posts: Floats2, rng: np.random.Generator) -> Fitted:
        shape = _Shape(model)
        retailer, size = shape.model, shape.layout.post_size + shape.others
        basis, _ = shape.basis(np.zeros(size), np.ones(size))
        fitted = standardisation(encode_rows(Closure(marginal.describe, basis), posts, size))
        first, std = retailer.warehouse_delay + 1, max(retailer.demand_moments[1], 1)
        warehouse = np.quantile(posts[:, :first].sum(axis=1), [0.25, 0.75])
        reach = _WAREHOUSE_REACH * std * math.sqrt(retailer.stores) * np.array([-1, 1])
        store = posts[:, first : first + retailer.store_delay + 1].sum(axis=1)
        store_top = np.quantile(store, 0.9) + _STORE_REACH * std * math.sqrt(
            retailer.store_delay + 1
        )
        return {**fitted, "warehouse": np.round(warehouse + reach), "store": np.ceil(store_top)}

    def build(self, model: ModelBase, fitted: Fitted) -> Term:
        shape = _Shape(model)
        retailer, (basis, quadratic) = shape.model, shape.basis(fitted["mean"], fitted["std"])
        place = {factors: at for at, factors in enumerate(ordered_monomials(shape.layout, 2)[1:])}
        linear = np.array([place[moved,] for moved in shape.moved])
        variables = range(shape.layout.post_size)
        products = np.array([[place[min(m, j), max(m, j)] for j in variables] for m in shape.moved])
        lowest, highest = np.minimum(fitted["warehouse"], retailer.warehouse_capacity)

        def candidates(weights: Floats) -> Closure:
            scratch = ("starts", "single_slopes", "rooms", "amounts")
            padded = round_up(retailer.stores, marginal.LEVELS)
            greedy = marginal.Greedy(
                basis=basis,
                weights=weights,
                linear_at=constant(linear + self.constant, np.int64),
                product_at=constant(products + self.constant, np.int64),
                others_at=shape.quadratic_size + self.constant,
                lowest_position=lowest,
                highest_position=highest,
                highest_store=min(float(fitted["store"]), retailer.store_capacity),
                unit_moves=self.unit_moves,
                ramp=constant(np.arange(marginal.LEVELS), np.float32),
                slopes=zeros(padded),
                orders=zeros(2 * marginal.LEVELS, np.float32),
                **{name: zeros(padded, np.float32) for name in scratch},
            )
            return Closure(marginal.candidates, greedy)

        affects_decisions = np.append(
            quadratic.affects_decisions, np.arange(shape.others) < shape.others_that_decide
        )
        return Term(Closure(marginal.encode, basis), None, affects_decisions, candidates)
