"""Lost sales: features of the stock that will be left when today's order arrives."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fastndp.core.layout import Layout
from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.models.lost_sales.model import LostSales
from fastndp.support.schema import PositiveCount, key
from fastndp.values.features.base import FeatureSettings, Fitted, Term, encode_rows, standardisation
from fastndp.values.features.polynomial import Polynomial
from fastndp_kernels.lowlevel.arrays import Floats2, aligned, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.lost_sales import projection
from fastndp_kernels.values.polynomial import MAX_DEGREE

_LAYOUT = Layout(projection.VARIABLES, 1, 1, action_slot=projection.VARIABLES - 1, controlled=())


def _grid(model: LostSales) -> np.ndarray:
    """Every unit near 0, where the cost bends; wider steps above; last, the most there can be."""
    days, limit = model.lead_time, model.position_limit
    likely = min(limit, limit - days * model.demand_mean + 2 * model.demand_std * math.sqrt(days))
    steps = np.arange(projection.BINS)
    grid = steps + np.round(max(likely - steps[-2], 0) * (steps / steps[-2]) ** 2)
    grid[-1] = max(grid[-1], limit)
    return grid.astype(np.int64)


def _leftovers(model: LostSales, grid: np.ndarray) -> Floats2:
    """Each leftover is shared between the two grid points around it, which keeps the mean."""
    above = model.expected_left(np.arange(model.position_limit + 1)[:, None] - grid)
    at_least = -np.diff(above, axis=1) / np.diff(grid)
    shares = -np.diff(at_least, axis=1, prepend=1, append=0)
    return np.where(shares > 1e-9, shares, 0)


class Projection(FeatureSettings):
    kind: Literal["projection"] = "projection"
    degree: Annotated[PositiveCount, Field(le=MAX_DEGREE)] = key(2, "of the polynomial in it")

    def check(self, model: ModelBase) -> None:
        if not isinstance(model, LostSales):
            raise InputError("features.kind: projection features are for lost sales only")

    def fit(self, model: ModelBase, posts: Floats2, rng: np.random.Generator) -> Fitted:
        size = projection.VARIABLES
        basis = self.build(model, {"mean": np.zeros(size), "std": np.ones(size)}).encode.data
        return standardisation(encode_rows(Closure(projection.describe, basis), posts, size))

    def build(self, model: ModelBase, fitted: Fitted) -> Term:
        assert isinstance(model, LostSales)
        inner, grid = Polynomial(degree=self.degree).build_on(_LAYOUT, fitted), _grid(model)
        costs = model.expected_costs(np.arange(model.position_limit + 1)[:, None] + grid)
        unit = float(costs.min()) or model.holding_cost
        basis = projection.Projection(
            model=model.params(),
            polynomial=inner.encode.data,  # type: ignore[arg-type]
            grid=constant(grid, np.int64),
            points=constant(grid, np.float32),
            leftovers=constant(_leftovers(model, grid), np.float32),
            arrival_costs=constant(costs / unit, np.float32),
            cost_unit=unit,
            state=aligned(np.full(model.lead_time, np.nan)),
            distribution=zeros(projection.BINS, np.float32),
            summary=zeros((1, projection.VARIABLES)),
        )
        encode, score, step = (
            Closure(each, basis) for each in (projection.encode, projection.score, projection.step)
        )
        return Term(encode, score, np.append(True, inner.affects_decisions), step=step)
