"""One warehouse that feeds several stores (Van Roy, Bertsekas, Lee and Tsitsiklis, 1997)."""

import math
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.special import comb, ndtr

from fastndp.core.layout import Layout
from fastndp.core.model import LevelRange, Spaces
from fastndp.core.policy import Policy
from fastndp.core.summary import CompiledSummary
from fastndp.core.translation import Rule, Translation, counts
from fastndp.models.built_in import BuiltIn, action_rule_of, dynamics_of, parts_with_fill_rate
from fastndp.support import limits
from fastndp.support.schema import AsList, Count, Fraction, NonNegative, Real, key
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.engine.menu import LANES
from fastndp_kernels.engine.streams import GuideTable, guide_table
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, aligned, constant, round_up, zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.retailer import actions as action_kernels
from fastndp_kernels.models.retailer import dynamics as kernels

_Delay = Annotated[Count, Field(le=limits.DELAY)]
_Capacity = Annotated[Count, Field(le=limits.CAPACITY)]
_Grid = Annotated[Annotated[tuple[_Capacity, ...], Field(min_length=1)] | None, AsList]
_GRID_POINTS = 11
_WAREHOUSE_POSITION = "warehouse on hand and due, after shipping"
_STORE_POSITION = "store 1 on hand and due"
_MARGINAL_DELAYS = 30  # in all; beyond, the marginal features would number about a thousand


@cache
def _waiting_table(probability: float) -> GuideTable:
    waiting = np.arange(kernels.WAITING_BATCH + 1)
    unserved = waiting[:, None]
    rest = np.maximum(unserved - waiting, 0)
    return guide_table(
        comb(unserved, waiting) * probability**waiting * (1 - probability) ** rest, 8
    )


def _spaced(low: float, high: float) -> list[int]:
    return np.unique(np.linspace(max(low, 0), high, _GRID_POINTS).round().astype(int)).tolist()


class Retailer(BuiltIn):
    """One warehouse that feeds stores; by default, 33 variables. docs/models.md has the definition.

    Parameters
    ----------
    stores, warehouse_delay, store_delay : int, default 10, 2 and 2
    production_capacity, warehouse_capacity, store_capacity : int, default 100, 1000 and 100
    wait_probability : float, default 0.8
        The chance that an unserved customer waits for a special delivery.
    special_delivery_cost, shortage_cost : float, default 0 and 60
    warehouse_storage_cost, store_storage_cost : float, default 3
    demand_mean, demand_std : float, default 5 and 14
    storage_charged : "end_of_day" or "after_demand"
    warehouse_levels, store_levels : list of int, optional
        The grid of order-up-to controls.

    Examples
    --------
    >>> fastndp.Retailer(stores=12).state_size
    39
    """

    control_keys = (
        "stores",
        "warehouse_delay",
        "store_delay",
        "production_capacity",
        "warehouse_capacity",
        "store_capacity",
    )

    name: Literal["retailer"] = "retailer"
    stores: Annotated[Count, Field(ge=1, le=limits.STORES)] = key(10, "number of stores")
    warehouse_delay: _Delay = key(2, "days from the factory to the warehouse")
    store_delay: _Delay = key(2, "days from the warehouse to a store")
    production_capacity: _Capacity = key(100, "largest warehouse order")
    warehouse_capacity: _Capacity = key(1000, "most stock on hand and due at the warehouse")
    store_capacity: _Capacity = key(100, "the same for each store")
    wait_probability: Fraction = key(0.8, "chance that an unserved customer waits for a delivery")
    special_delivery_cost: NonNegative = key(0.0, "a unit")
    shortage_cost: NonNegative = key(60.0, "a unit lost")
    warehouse_storage_cost: NonNegative = key(3.0, "a unit a day")
    store_storage_cost: NonNegative = key(3.0, "a unit a day")
    demand_mean: Annotated[Real, Field(ge=-limits.DEMAND, le=limits.DEMAND)] = key(
        5.0, "of a store's normal demand, before it is rounded and cut off at 0"
    )
    demand_std: Annotated[Real, Field(ge=0, le=limits.DEMAND)] = key(14.0, "likewise")
    storage_charged: Literal["end_of_day", "after_demand"] = key(
        "end_of_day", "end_of_day, or after_demand (before the day's arrivals)"
    )
    warehouse_levels: _Grid = key(None, "the grid of controls; default: around the baseline's")
    store_levels: _Grid = key(None, "likewise")

    @property
    def state_size(self) -> int:
        return self.warehouse_delay + 1 + self.stores * (self.store_delay + 1)

    @cached_property
    def last_slots(self) -> np.ndarray:
        """Where the order and each shipment enter the state."""
        return self.warehouse_delay + (self.store_delay + 1) * np.arange(self.stores + 1)

    @property
    def layout(self) -> Layout:
        rows = len(self.store_levels or range(_GRID_POINTS))
        count = rows * len(self.warehouse_levels or range(_GRID_POINTS))
        return Layout(self.state_size, count, rows, self.warehouse_delay, (0, *self.last_slots))

    @property
    def warmup(self) -> int:
        stock = float(self._needed_levels() @ [1, self.stores])
        filling = min(stock / max(self.production_capacity, 1), 500)
        return 100 + 10 * (self.warehouse_delay + self.store_delay) + 4 * math.ceil(filling)

    @cached_property
    def demand_probabilities(self) -> Floats:
        """Of one store's demand being 0, 1, 2, ..."""
        top = max(0, math.ceil(self.demand_mean + 8.5 * self.demand_std))
        if self.demand_std == 0:
            return (np.arange(top + 1) == max(0, round(self.demand_mean))).astype(float)
        below = ndtr((np.arange(top) + 0.5 - self.demand_mean) / self.demand_std)
        return np.diff(below, prepend=0, append=1)

    @cached_property
    def demand_moments(self) -> tuple[float, float]:
        """The mean and standard deviation of a store's actual demand."""
        values = np.arange(len(self.demand_probabilities))
        mean = float(np.sum(values * self.demand_probabilities))
        return mean, math.sqrt(np.sum((values - mean) ** 2 * self.demand_probabilities))

    def params(self) -> kernels.Retailer:
        padded = np.arange(round_up(self.stores, kernels.STORE_LANES))
        shared = kernels.Retailer._numba_type_.fields.keys() & type(self).model_fields
        return kernels.Retailer(
            **{name: getattr(self, name) for name in shared},
            charged_after_demand=self.storage_charged == "after_demand",
            demand=guide_table(self.demand_probabilities),
            waiting=_waiting_table(self.wait_probability),
            tally=zeros(len(kernels.TALLY)),
            positions=aligned(np.where(padded < self.stores, 0, kernels.FAR)),
            shipments=zeros(len(padded)),
        )

    def dynamics(self) -> Dynamics:
        return dynamics_of(kernels.start, kernels.step, self.params())

    def spaces(self) -> Spaces:
        highest = [self.production_capacity] + [self.store_capacity] * self.stores
        at_warehouse = np.arange(self.state_size) <= self.warehouse_delay
        capacities = np.where(at_warehouse, self.warehouse_capacity, self.store_capacity)
        rule = action_rule_of(action_kernels, self.params(), highest)
        return Spaces(rule, (0, capacities), joint=False)

    def candidates(self) -> Closure:
        model = self.with_control_ranges(self._needed_levels())
        grid = kernels.Levels(
            model=self.params(),
            warehouse=constant([*np.unique(model.warehouse_levels or ()), *[np.inf] * LANES]),
            store=constant(np.unique(model.store_levels or ())),
        )
        return Closure(kernels.candidates, grid)

    def _needed_levels(self) -> np.ndarray:
        """Levels that cover demand over the delays with room to spare: a guess to start from."""
        mean, std = self.demand_moments
        days = np.array([self.stores * (self.warehouse_delay + 1), self.store_delay + 1])
        needed = np.ceil(days * mean + 2 * np.sqrt(days) * std)
        return np.minimum(needed, [self.warehouse_capacity, self.store_capacity]).astype(int)

    def level_range(self) -> LevelRange:
        high = np.array([self.warehouse_capacity, self.store_capacity])
        top = np.minimum(high, 4 * self._needed_levels() + 10)
        grid = (np.arange(0, top[0] + 1, 10 if top[0] > 100 else 1), np.arange(top[1] + 1))
        return LevelRange(self._needed_levels(), high, grid)

    def _level_spread(self) -> Floats:
        std = max(self.demand_moments[1], 1)
        return np.array([1.25 * math.sqrt(self.stores) * std, std])

    def _s_type(self, levels: ArrayLike) -> kernels.SType:
        return kernels.SType(
            model=self.params(), levels=aligned(levels), spread=constant(self._level_spread())
        )

    def baseline(self, levels: ArrayLike) -> Policy:
        rule = self._s_type(levels)
        return Policy.from_parts(self, "s-type", Closure(kernels.s_type, rule), rule.levels)

    def with_control_ranges(self, levels: Floats) -> Self:
        reach = self._level_spread() * [1.25, 2.25]
        low, high = levels - reach, levels + reach
        return self.with_keys(
            {
                "warehouse_levels": self.warehouse_levels or _spaced(low[0], high[0]),
                "store_levels": self.store_levels or _spaced(low[1], high[1]),
            }
        )

    def noises(self, levels: Floats) -> Mapping[str, Callable[[], Closure]]:
        std = self.demand_moments[1]
        sizes = np.maximum(
            np.array([0.19 * math.sqrt(self.stores), 0.15, 0.2]) * std, [0.7, 0, 0.4]
        )
        named = dict(zip(("order", "level", "store"), sizes, strict=True))
        return {
            "control": lambda: Closure(
                kernels.perturb, kernels.ControlNoise(model=self.params(), **named)
            ),
            "levels": lambda: Closure(kernels.redraw_levels, self._s_type(levels)),
        }

    def own_summaries(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        size = self.warehouse_delay + self.store_delay + 2
        return {
            "totals": lambda: CompiledSummary(
                Closure(kernels.totals, self.params()), size, self.warehouse_delay, (0, size - 1)
            )
        }

    def symmetrised(self, posts: Floats2) -> Floats2:
        first = self.warehouse_delay + 1
        stores = posts[:, first:].reshape(len(posts), self.stores, -1)
        return np.hstack([posts[:, :first], np.tile(stores.mean(axis=1), self.stores)])

    def defaults(self) -> dict[str, Any]:
        short = self.warehouse_delay + self.store_delay <= _MARGINAL_DELAYS
        # Many stores average out the noise, so they need fewer days; long delays need more.
        few, delays = min(100 / self.stores, 1), max(self.warehouse_delay + self.store_delay, 4)
        steps = round(min(max(2500 * delays / self.stores, 400 * few, 100), 2800))
        return {
            "transitions": round(min(62_500 * delays, 500_000) * max(few, 0.2)),
            "features": {"kind": "marginal"}
            if short
            else {"kind": "rbf", "on": "totals", "standardise": False},
            "exploration": {"targets": "taken"},
            "baseline": {"steps": round(min(max(2e6 / self.stores, 1000), 100_000))},
            "evaluation": {"paths": max(round(100 * few), 10)} if few < 1 else {},
            "pilot": {"transitions": min(60_000, limits.ARRAY_CELLS // (2 * self.state_size))},
            "search": {
                "generations": min(46 + 2 * delays + min(self.stores // 10, 6), 80),
                "steps": steps,
            },
        }

    def operations(self, rows: float, candidates: float) -> dict[str, float]:
        listing = self.stores * (self.store_delay + 6 * rows) + 3 * candidates
        return {"candidates": listing, "noise": 10 * self.stores + 20}

    def exact_form(self) -> Any:
        from fastndp.models.retailer.exact import Form  # only when it is wanted

        return Form(self)

    @property
    def cost_parts(self) -> tuple[str, ...]:
        return kernels.TALLY[:-2]

    def parts(self, tally: Floats) -> dict[str, float]:
        return parts_with_fill_rate(kernels.TALLY, tally)

    @property
    def state_names(self) -> list[str]:
        stores = [(f"store {number + 1}", self.store_delay) for number in range(self.stores)]
        return [
            f"{site} due in {days}" if days else f"{site} on hand"
            for site, delay in (("warehouse", self.warehouse_delay), *stores)
            for days in range(delay + 1)
        ]

    @cached_property
    def action_names(self) -> list[str]:
        return ["order", *(f"shipment {number + 1}" for number in range(self.stores))]

    def measures(self, states: Floats2, actions: Floats2) -> dict[str, np.ndarray]:
        first = self.warehouse_delay + 1
        return {
            _WAREHOUSE_POSITION: states[:, :first].sum(axis=1) - actions[:, 1:].sum(axis=1),
            _STORE_POSITION: states[:, first : first + self.store_delay + 1].sum(axis=1),
        }

    def figure_axes(self) -> list[tuple[tuple[str, ...], str]]:
        return [((_WAREHOUSE_POSITION,), "order"), ((_STORE_POSITION,), "shipment 1")]

    def translation(self) -> Translation:
        first, slots, last = self.warehouse_delay + 1, self.store_delay + 1, self.last_slots
        rules = [
            counts(range(self.state_size)),
            Rule("the warehouse's last slot must be empty", last[: int(first > 1)], high=0),
            Rule("each store's last slot must be empty", last[1:] if slots > 1 else [], high=0),
            Rule(
                "the warehouse holds more than warehouse_capacity",
                [0],
                0,
                self.warehouse_capacity,
                first,
            ),
            Rule(
                "a store holds more than store_capacity",
                last[:-1] + 1,
                0,
                self.store_capacity,
                slots,
            ),
        ]
        to_action = Closure(action_kernels.to_action, self.params())
        return Translation(self.state_size, 1 + self.stores, rules, to_action=to_action)
