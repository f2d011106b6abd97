"""A network's checked data, and the arrays and structs that the kernels need of it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from fastndp.errors import InputError
from fastndp.models.network.history import History
from fastndp.models.network.laws import Demand
from fastndp.models.network.series import own_columns, seasons_of, series_of
from fastndp.models.network.sites import Sites
from fastndp_kernels.lowlevel.arrays import constant, zeros
from fastndp_kernels.models.network import dynamics, flows

_NO_CAPACITY = 1e18


@dataclass(frozen=True, eq=False)
class Chain:
    """It has a history, or else laws of demand."""

    sites: Sites
    history: History | None
    demand: Demand | None
    backlog: bool
    whole: bool
    all_sales: np.ndarray | None = None  # by period, if the history has only some of the items

    _means: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        names, values = self.sites.names, self._values
        if self.history:
            for name in names[~self.sells & (self.sites.customers == 0)].tolist():
                raise InputError(
                    f"sales: it has no row for the site {name!r}, which supplies no other. If that "
                    "sold nothing, add a row with a quantity of 0"
                )
        for name in names[self.sells & np.isnan(values["shortage_cost"]).any(axis=0)].tolist():
            raise InputError(f"sites: {name!r} has demand, so it needs a shortage_cost")
        for name in names[(values["pack_size"] % 1 > 0).any(axis=0) & self.whole].tolist():
            raise InputError(
                f"sites: the pack_size of {name!r} is not whole, but whole_units is set"
            )
        room = np.where(values["capacity"] == 0, np.inf, values["capacity"])  # 0: not stocked
        for name in names[(values["pack_size"] > room).any(axis=0)].tolist():
            raise InputError(f"sites: the pack_size of {name!r} is above its capacity")

    @property
    def items(self) -> list[str]:
        return self.history.items if self.history else [""]

    @cached_property
    def _values(self) -> dict[str, np.ndarray]:
        return self.sites.values_for(self.items)

    @cached_property
    def sells(self) -> np.ndarray:
        if self.demand:
            return self.demand.means > 0
        assert self.history
        has_cost = ~np.isnan(self.sites.column("shortage_cost")) | (self.sites.customers == 0)
        sold = [
            np.nan_to_num(self.history.demand[..., at]).any() for at in np.flatnonzero(~has_cost)
        ]
        has_cost[~has_cost] = sold  # rows of zeros do not make a warehouse a shop
        return self.history.is_listed & has_cost

    @cached_property
    def own(self) -> np.ndarray:
        return constant(own_columns(self.sites, self.sells), np.int64)

    @cached_property
    def series(self) -> np.ndarray:
        if not self.history:
            return zeros((1, 0, 1), np.float32)
        return series_of(self.history.demand, self.sites, self.own)

    @cached_property
    def overall(self) -> np.ndarray:
        """All items' sales at all sites, by period."""
        if self.all_sales is not None:
            return self.all_sales
        totals = self.series[..., len(self.sites)]
        return np.where(
            np.isnan(totals).all(axis=0), np.nan, np.nansum(totals, axis=0, dtype=float)
        )

    @cached_property
    def seasons(self) -> np.ndarray:
        if not self.history:
            return zeros((0, 0), np.float32)
        totals = np.vstack([self.series[..., len(self.sites)], self.overall])
        return constant(seasons_of(totals, self.history), np.float32)

    @cached_property
    def terms(self) -> np.ndarray:
        """[item, site, term].

        A site's *reach* is its lead time and the mean reach of its customers: how far ahead its
        order is sold. Its *critical* factor is the newsvendor's, or its customers' mean.
        """
        sites, values = self.sites, self._values
        holding, shortage = values["holding_cost"], np.where(self.sells, values["shortage_cost"], 0)
        terms = np.zeros((flows.TERMS, *holding.shape))
        terms[flows.LEAD] = terms[flows.REACH] = values["lead_time"]
        terms[flows.HOLDING], terms[flows.SHORTAGE], terms[flows.SELLS] = (
            holding,
            shortage,
            self.sells,
        )
        terms[flows.PACK] = np.nan_to_num(values["pack_size"], nan=self.whole)
        terms[flows.CAPACITY] = np.nan_to_num(values["capacity"], nan=_NO_CAPACITY)
        terms[flows.CRITICAL] = ndtri(
            np.clip(shortage / (shortage + holding + 1e-300), 0.1, 0.9999)
        )
        usual = holding.mean(axis=1, keepdims=True) + 1e-300
        terms[flows.DEARNESS] = np.log(np.clip(holding / usual, 0.05, 20))
        if self.demand:
            terms[flows.MEAN], terms[flows.STD] = self.demand.echelon(sites)
        for site in (site for site in sites.order[::-1] if sites.customers[site]):
            below = terms[..., sites.supplier == site].mean(axis=-1)
            terms[flows.REACH, :, site] += np.rint(below[flows.REACH])
            terms[flows.CRITICAL, :, site] = below[flows.CRITICAL]
        return constant(np.moveaxis(terms, 0, -1))

    @cached_property
    def reach(self) -> int:
        """The most periods that goods take from outside to a shelf."""
        total = np.pad(self.terms[..., flows.LEAD], ((0, 0), (0, 1)))
        for site in self.sites.order:
            total[:, site] += total[:, self.sites.supplier[site]]
        return int(total.max())

    def mean_demand(self, stop: int) -> np.ndarray:
        """By item and echelon, before this period."""
        if not self.history:
            return self.terms[..., flows.MEAN]
        if stop not in self._means:
            sums = [
                np.nansum(each[:stop, : len(self.sites)], axis=0, dtype=float)
                for each in self.series
            ]
            self._means[stop] = np.maximum(sums, 0) / stop
        return self._means[stop]

    def allows_the_same(self, other: "Chain") -> bool:
        """Whether the same states mean the same, and allow the same orders."""
        limiting = [flows.LEAD, flows.PACK, flows.CAPACITY]
        return (
            np.array_equal(self.sites.supplier, other.sites.supplier)
            and np.array_equal(self.sites.slots, other.sites.slots)
            and np.array_equal(self.terms[..., limiting], other.terms[..., limiting])
        )

    def tree(self) -> flows.Tree:
        sites = self.sites
        return flows.Tree(
            order=constant(sites.order, np.int64),
            supplier=constant(sites.supplier, np.int64),
            firsts=constant(np.append(0, np.cumsum(sites.customers)), np.int64),
            customers=constant(np.argsort(sites.supplier, kind="stable"), np.int64),
            slots=constant(sites.slots, np.int64),
            backlog=self.backlog,
        )

    @property
    def frame_shape(self) -> tuple[int, int]:
        return len(self.sites) + 1, flows.STOCK + int(self.sites.slots.max())

    def one_path(self) -> dynamics.Sites:
        return dynamics.Sites(
            tree=self.tree(),
            all_terms=self.terms,
            size=int(self.sites.slots.sum()),
            frame=zeros((*self.frame_shape, 1)),
        )
