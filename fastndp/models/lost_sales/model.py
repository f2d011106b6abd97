"""A single item with lost sales and a lead time (Zipkin, 2008)."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.special import betainc, pdtr

from fastndp.core.layout import Layout
from fastndp.core.model import LevelRange, Spaces
from fastndp.core.policy import Policy
from fastndp.core.translation import Rule, Translation, counts
from fastndp.models.built_in import (
    BuiltIn,
    action_rule_of,
    dynamics_of,
    expected_excess,
    parts_with_fill_rate,
)
from fastndp.support import limits
from fastndp.support.schema import Count, NonNegative, Positive, key
from fastndp_kernels.engine.actions import ActionRule
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.engine.streams import guide_table
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, aligned, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.charges import TALLY
from fastndp_kernels.models.lost_sales import actions as action_kernels
from fastndp_kernels.models.lost_sales import dynamics as kernels


class LostSales(BuiltIn):
    """One item whose unmet demand is lost (Zipkin, 2008). docs/models.md has the definition.

    Parameters
    ----------
    lead_time : int, default 4
        Days until an order arrives.
    shortage_cost, holding_cost : float, default 9 and 1
        Of a unit lost, and of a unit left at the end of a day.
    demand : "poisson" or "geometric"
    demand_mean : float, default 5

    Examples
    --------
    >>> fastndp.LostSales(lead_time=2).state_names
    ['on hand', 'due in 1']
    """

    control_keys = ("lead_time",)

    name: Literal["lost-sales"] = "lost-sales"
    lead_time: Annotated[Count, Field(ge=1, le=limits.DELAY)] = key(
        4, "days until an order arrives"
    )
    shortage_cost: NonNegative = key(9.0, "a unit lost")
    holding_cost: Positive = key(1.0, "a unit left at the end of a day")
    demand: Literal["poisson", "geometric"] = key(
        "poisson", "poisson, or geometric on 0, 1, 2, ..."
    )
    demand_mean: Annotated[Positive, Field(le=limits.DEMAND)] = key(5.0, "units a day")

    def _cumulative_demand(self, days: int) -> Floats:
        """P(the demand of so many days <= n), for all n that are not vanishingly unlikely."""
        mean = days * self.demand_mean
        if self.demand == "poisson":
            return pdtr(np.arange(math.ceil(mean + 9 * math.sqrt(mean) + 20)), mean)
        values = np.arange(math.ceil((self.demand_mean + 1) * (days + 9 * math.sqrt(days) + 30)))
        return betainc(days, values + 1, 1 / (1 + self.demand_mean))

    def _newsvendor_level(self, days: int) -> int:
        service = self.shortage_cost / (self.shortage_cost + self.holding_cost)
        return int(np.searchsorted(self._cumulative_demand(days), service))

    @cached_property
    def position_limit(self) -> int:
        """No optimal policy raises stock and orders above this."""
        return self._newsvendor_level(self.lead_time + 1)

    @cached_property
    def order_limit(self) -> int:
        """Nor does it order more than one day's newsvendor level."""
        return self._newsvendor_level(1)

    @cached_property
    def demand_probabilities(self) -> Floats:
        return np.diff(self._cumulative_demand(1)[:-1], prepend=0, append=1)

    @property
    def demand_std(self) -> float:
        return math.sqrt(self.demand_mean * (1 + self.demand_mean * (self.demand == "geometric")))

    def expected_left(self, stock: np.ndarray) -> Floats:
        """The mean stock at the end of a day that opens with each of these stocks."""
        at_most = np.cumsum(self.demand_probabilities)
        known = np.concatenate([[0], np.cumsum(at_most)])
        return np.interp(stock, np.arange(len(known)), known) + np.maximum(stock - len(at_most), 0)

    @cached_property
    def _expected_lost(self) -> Floats:
        return expected_excess(self.demand_probabilities)

    def expected_costs(self, stock: np.ndarray) -> Floats:
        lost = np.interp(stock, np.arange(len(self._expected_lost)), self._expected_lost)
        return self.holding_cost * self.expected_left(stock) + self.shortage_cost * lost

    @property
    def state_size(self) -> int:
        return self.lead_time

    @property
    def layout(self) -> Layout:
        return Layout(self.lead_time + 1, self.order_limit + 1, 1, self.lead_time, ())

    @property
    def warmup(self) -> int:
        return 50 + 10 * self.lead_time + min(math.ceil(20 / self.demand_mean), 2000)

    def params(self) -> kernels.LostSales:
        return kernels.LostSales(
            holding_cost=self.holding_cost,
            shortage_cost=self.shortage_cost,
            position_limit=self.position_limit,
            order_limit=self.order_limit,
            demand=guide_table(self.demand_probabilities),
            probabilities=constant(self.demand_probabilities),
            expected_lost=constant(self._expected_lost),
            demand_mean=self.demand_mean,
            tally=zeros(len(TALLY)),
        )

    def dynamics(self) -> Dynamics:
        return dynamics_of(kernels.start, kernels.step, self.params())

    def mean_dynamics(self) -> Dynamics:
        return dynamics_of(kernels.start, kernels.mean_step, self.params())

    def _orders(self, limit: float) -> ActionRule:
        return action_rule_of(action_kernels, action_kernels.Orders(position_limit=limit), limit)

    def action_rule(self, like: Policy | None = None) -> ActionRule:
        return self._orders(2.0**53)

    def spaces(self) -> Spaces:
        return Spaces(self._orders(self.position_limit), (0, self.position_limit))

    def candidates(self) -> Closure:
        return Closure(kernels.candidates, self.params())

    def outcomes(self) -> tuple[Closure, int]:
        return Closure(kernels.outcomes, self.params()), len(self.demand_probabilities) + 1

    def level_range(self) -> LevelRange:
        return LevelRange(np.array([self.position_limit]), np.array([self.position_limit]))

    def baseline(self, levels: ArrayLike) -> Policy:
        rule = kernels.BaseStock(level=aligned(levels))
        return Policy.from_parts(self, "base-stock", Closure(kernels.base_stock, rule), rule.level)

    def defaults(self) -> dict[str, Any]:
        return {
            "transitions": 1_000_000,
            "features": {"kind": "projection"},
            "learner": {"discount": 0.999, "trace_decay": 0.4, "block": 2000},
            "exploration": {"scale": max(0.3 * self.demand_std, 0.7)},
            "validation": {"every": 100_000, "steps": 5000},
            "search": {"generations": 20, "steps": 4000},
            "pilot": {"exploration": {"scale": max(0.4 * self.demand_std, 0.7)}},
        }

    def operations(self, rows: float, candidates: float) -> dict[str, float]:
        return {"candidates": self.lead_time + candidates, "noise": 13}

    def exact_form(self) -> Any:
        from fastndp.models.lost_sales.exact import Form  # only when it is wanted

        return Form(self)

    @property
    def cost_parts(self) -> tuple[str, ...]:
        return TALLY[:-2]

    def parts(self, tally: Floats) -> dict[str, float]:
        return parts_with_fill_rate(TALLY, tally)

    @property
    def state_names(self) -> list[str]:
        return ["on hand", *(f"due in {days}" for days in range(1, self.lead_time))]

    @property
    def action_names(self) -> list[str]:
        return ["order"]

    def measures(self, states: Floats2, actions: Floats2) -> dict[str, np.ndarray]:
        return {"stock on hand and due": states.sum(axis=1)}

    def figure_axes(self) -> list[tuple[tuple[str, ...], str]]:
        return [(("stock on hand and due",), "order")]

    def translation(self) -> Translation:
        every = range(self.state_size)
        limit = Rule(f"must hold no more than {limits.CAPACITY:,}", every, high=limits.CAPACITY)
        return Translation(self.state_size, 1, [counts(every), limit])
