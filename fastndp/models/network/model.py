"""A tree of sites that hold stock (Alvo, Russo, Kanoria and Lee, 2023)."""

import datetime
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core import replay
from fastndp.core.layout import Layout
from fastndp.core.model import Spaces, Timeline
from fastndp.core.policy import Policy
from fastndp.core.translation import Rule, Translation, counts
from fastndp.errors import InputError
from fastndp.models.built_in import dynamics_of
from fastndp.models.network import learning, measures, orders, policies, tuning
from fastndp.models.network.course import Course
from fastndp.models.network.defaults import defaults_of
from fastndp.models.network.keys import NetworkKeys
from fastndp.models.network.laws import Demand
from fastndp.models.network.rules import Design, Forecast
from fastndp.models.network.split import blocks_of
from fastndp.support import limits
from fastndp.support.schema import parsed, unknown
from fastndp_kernels.engine.actions import ActionRule
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.network import dynamics as kernels

_VALIDATED = 2e6  # periods of a site, beyond which a check replays only some items


class Network(NetworkKeys):
    """Any tree of warehouses and stores. docs/networks.md has the tables and the definition.

    Parameters
    ----------
    sites : path, data frame or list of dicts
        A row a site: `site`, `supplier`, `lead_time`, `holding_cost`, `shortage_cost` and, without
        sales, `demand_mean` and `demand_std`. It may have `capacity` and `pack_size`.
    sales : path, data frame or list of dicts, optional
        Rows of `date`, `site`, `quantity`, and perhaps `item` and `stockout`.
    unmet : "lost" or "backlog"
    whole_units : bool, default True
    demand : "normal", "poisson" or "negative-binomial"
        The law, without sales.
    correlation : float, default 0
        Of any two normal demands.
    validation_from, test_from : date, optional
        By default each part is 15% of the sales' periods.
    warmup_periods : int, optional
        Played from empty shelves before any cost counts.
    columns : dict, optional
        Your names for columns, as in `{"quantity": "Units sold"}`.
    decimal, date_order : str, optional
        "." or ","; "dmy" or "mdy". Needed only where a file can be read in two ways.

    Examples
    --------
    >>> store = {"site": "shop", "lead_time": 2, "holding_cost": 1, "shortage_cost": 9}
    >>> fastndp.Network(sites=[{**store, "demand_mean": 5}], demand="poisson").state_names
    ['shop: on hand', 'shop: due in 1']
    """

    lists_controls = False

    # How it moves

    @property
    def state_size(self) -> int:
        return int(self.sites.slots.sum() + (2 + self.chain.sells.sum() if self.sales else 0))

    @property
    def layout(self) -> Layout:
        return Layout(self.state_size + len(self.sites), 1, 1, label_size=len(self.sites))

    def _warmup_before(self, period: int) -> int:
        usual = 2 * self.chain.reach + 8 if self.sales else 10 * self.chain.reach + 50
        return min(usual if self.warmup_periods is None else self.warmup_periods, period)

    @property
    def warmup(self) -> int:
        return self._warmup_before(self.split.test if self.split else limits.PATHS)

    def _replayed(self, part: str) -> np.ndarray:
        """The items, evenly by size if only some."""
        count = len(self.items)
        if part != "validation" or not self.split:
            return np.arange(count)
        first, stop = self.split.span(part)
        most = max(int(_VALIDATED / ((stop - first) * len(self.sites))), 1)
        if count <= most:
            return np.arange(count)
        order = np.argsort(self.chain.mean_demand(first).sum(axis=1), kind="stable")
        return order[((np.arange(most) + 0.5) * count / most).astype(int)]

    def play(self, part: str) -> kernels.Play:
        """Under a law the part is all one. On a history it is "all", or one of the split's."""
        chain, first, stop = self.chain, 0, self.chain.series.shape[1]
        if self.split and part != "all":
            first, stop = self.split.span(part)
        nothing = np.zeros(0)
        laws = chain.demand or Demand(nothing.astype(str), nothing, nothing, 0.0)
        blocks = len(blocks_of(stop - first)) if stop else 1
        return kernels.Play(
            sites=chain.one_path(),
            laws=laws.kernel(chain.whole),
            series=chain.series,
            own=chain.own,
            items=constant(self._replayed(part), np.int64),
            first=first - self._warmup_before(first),
            scored=first,
            stop=stop,
            recent=max(4 * self.sales.calendar.cycle, 8) if self.sales else 0,
            tally=zeros(blocks * len(self.sites) * len(kernels.TALLY)),
        )

    def dynamics(self, part: str = "test") -> Dynamics:
        return dynamics_of(kernels.start, kernels.step, self.play(part))

    def replay(self, split: replay.Split) -> replay.Replay | None:
        if not self.split:
            return None
        first, stop = self.split.span(split)
        return replay.Replay(
            partial(self.dynamics, split),
            len(self._replayed(split)),
            self._warmup_before(first),
            blocks_of(stop - first),
            np.tile(np.isin(kernels.TALLY, self.cost_parts), len(self.sites)),
        )

    @property
    def cost_parts(self) -> tuple[str, ...]:
        return kernels.TALLY[:2]

    def parts(self, tally: Floats) -> dict[str, float]:
        return measures.parts_of(tally)

    def details(self, tallies: Floats2) -> dict[str, Any]:
        found = measures.details_of(self.sites.names.tolist(), tallies)
        if self.split:
            dates = self.sales.calendar.date(
                [0, self.split.validation, self.split.test, self.split.end - 1]
            )
            names = ("training_from", "validation_from", "test_from", "last")
            found["history"] = {
                "period": self.sales.calendar.name,
                "items": len(self.items),
                **dict(zip(names, map(str, dates), strict=True)),
            }
        return found

    def timeline(self, policy: Policy, over: Sequence[str]) -> Timeline:
        return measures.timeline_of(self, policy, over)

    # How it is controlled

    def candidates(self) -> Closure:
        return self.baseline(self.first_levels()).kernel().candidates

    def _shipments(self, highest: Any) -> ActionRule:
        return ActionRule(
            act=Closure(kernels.act, self.chain.one_path()),
            low=zeros(len(self.sites)),
            high=constant(np.broadcast_to(highest, len(self.sites))),
            whole=self.whole_units,
        )

    def action_rule(self, like: Policy | None = None) -> ActionRule:
        return self._shipments(2.0**53)

    def spaces(self) -> Spaces:
        """An agent meets only the periods for training."""
        means = self.chain.mean_demand(self.split.validation if self.split else 0).max(axis=0)
        packs = np.nan_to_num(self.sites.column("pack_size"))
        highest = np.ceil(3 * (self.chain.reach + 2) * means + 2 * packs + 5)
        return Spaces(self._shipments(highest), dynamics=self.dynamics("training"))

    def accepts(self, policy: Policy) -> bool:
        theirs, ours = getattr(policy.model, "chain", None), self.chain
        if theirs is None or policy.model.state_size != self.state_size:
            return False
        return theirs is ours or (theirs.history is ours.history and theirs.allows_the_same(ours))

    def remade(self, policy: Policy) -> Policy:
        return (
            policy.on_records(self)
            if policy.on_records and isinstance(policy.model, Network)
            else policy
        )

    def decide(self, policy: Policy, stock: Any, sales: Any, **keys: Any) -> list[dict[str, Any]]:
        date = parsed("date", datetime.date | None, keys.pop("date", None))
        for name in keys.keys() - vars(self.spelling):
            raise InputError(f"decide: {unknown('key', name, vars(self.spelling))}")
        return orders.orders_of(self.with_keys(keys) if keys else self, policy, stock, sales, date)

    def first_levels(self) -> Floats:
        return policies.levels_of(self.chain, Forecast(), np.zeros(len(self.sites)))

    def tuned_levels(self, seed: int) -> Floats:
        return tuning.tuned_levels(Course(self, seed))

    def baseline(self, levels: ArrayLike) -> Policy:
        forecast, factors = policies.from_levels(self.chain, np.asarray(levels, float))
        design = Design(self.chain, forecast, None)
        return policies.policy_of(
            self, design, design.plain_weights(factors), "order-up-to", levels
        )

    def pathwise(self, levels: Floats, seed: int, network: Any) -> learning.Rules:
        forecast, factors = policies.from_levels(self.chain, levels)
        return learning.Rules(Course(self, seed), Design(self.chain, forecast, network), factors)

    def defaults(self) -> dict[str, Any]:
        return defaults_of(Course(self, 0))

    def with_summaries(self, **summaries: Any) -> Self:
        raise InputError("summaries: a network learns its policy directly, and has no features")

    def exact_form(self) -> Any:
        raise InputError("model: a network has too many allocations to be solved exactly")

    # As users see it

    @property
    def state_names(self) -> list[str]:
        names = self.sites.names.tolist()
        stock = [
            f"{name}: {f'due in {slot}' if slot else 'on hand'}"
            for name, slots in zip(names, self.sites.slots, strict=True)
            for slot in range(slots)
        ]
        recent = [f"{name}: recent sales" for name in self.sites.names[self.chain.sells]]
        return [*stock, "item", "period", *recent] if self.sales else stock

    @property
    def action_names(self) -> list[str]:
        return [f"{name}: order" for name in self.sites.names]

    def translation(self) -> Translation:
        slots, stock = self.sites.slots, range(self.sites.slots.sum())
        least = np.zeros(len(stock))
        least[np.cumsum(slots) - slots] = np.where(
            self.chain.sells & self.chain.backlog, -np.inf, 0
        )
        rules = [
            Rule("stock must not be negative, but for a backlog", stock, least),
            Rule("stock must be at most 1e12", stock, -1e12, 1e12),
        ]
        if self.sales:
            when, last = [len(stock), len(stock) + 1], (len(self.items) - 1, self.sales.periods)
            rules += [
                counts(when),
                Rule(f"its item and period must be at most {last}", when, 0, last),
            ]
        return Translation(self.state_size, self.layout.label_size, rules, whole=self.whole_units)
