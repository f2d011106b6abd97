"""The table of sales, as demand by item, period and site."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastndp.errors import InputError
from fastndp.models.network import completeness
from fastndp.models.network.calendar import Calendar, calendar_of
from fastndp.models.network.names import LIKE_AN_ITEM, items_of, sites_of
from fastndp.models.network.stockouts import restore_demand
from fastndp.support import limits
from fastndp.support.headers import Form, Spelling
from fastndp.support.tables import Column, Table

FORM = Form(
    "sales",
    required=("date", "site", "quantity"),
    optional=("item", "stockout"),
    numeric=("quantity",),
    lookalikes={**LIKE_AN_ITEM, "stockout": "outofstock|oos|soldout|stockedout|censored"},
)
_CHUNK = 2**20  # rows
_LARGE, _OUTSIZE = 100_000, 10_000


@dataclass(frozen=True)
class History:
    items: list[str]  # one that is "", if none is named
    sites: list[str]
    calendar: Calendar
    demand: np.ndarray  # [item, period, site]; NaN where nothing is known
    is_listed: np.ndarray  # by site: whether it had any row
    date_order: str | None

    @classmethod
    def restored(cls, data: Mapping[str, np.ndarray]) -> Self:
        return cls(
            data["sales/items"].tolist(),
            data["sales/sites"].tolist(),
            Calendar(data["sales/first"].flat[0], int(data["sales/step"])),
            data["sales/demand"],
            data["sales/is_listed"],
            str(data["sales/date_order"]) or None,
        )

    def data(self) -> dict[str, np.ndarray]:
        found = {**vars(self), **vars(self.calendar), "date_order": self.date_order or ""}
        return {f"sales/{k}": np.asarray(each) for k, each in found.items() if k != "calendar"}

    @property
    def periods(self) -> int:
        return int(self.demand.shape[1])

    def at_sites(self, names: list[str]) -> "History":
        """For another table of sites."""
        if names == self.sites:
            return self
        for name in (
            n for n, has in zip(self.sites, self.is_listed, strict=True) if has and n not in names
        ):
            raise InputError(f"sites: {name!r} has sales, but is missing from the table of sites")
        places = [self.sites.index(name) if name in self.sites else -1 for name in names]
        demand = np.pad(self.demand, ((0, 0), (0, 0), (0, 1)))[..., places]
        return replace(
            self, sites=names, demand=demand, is_listed=np.append(self.is_listed, False)[places]
        )


class _Rows:
    """A table of sales, with each row's item, period and site."""

    def __init__(
        self, source: Any, spelling: Spelling, sites: list[str], past: History | None
    ) -> None:
        self.table = table = Table(FORM, source, spelling)
        dates, self.date_order = table.dates("date", past.date_order if past else None)
        self.calendar = past.calendar if past else calendar_of(table, dates)
        self.items, item = items_of(table, past.items if past else [])
        self.item, self.period = item, self.calendar.periods(table, dates)
        self.site, self._sites = sites_of(table, "site", sites), sites
        self.is_listed = np.isin(np.arange(len(sites)), self.site.values)
        periods = self.period.values[~np.isnat(dates.values)]
        self.first, self.stop = int(periods.min()), int(periods.max()) + 1

    def _refuse_codes(self, quantity: Column) -> None:
        """A scanned bar code would pass for a sale, and then be ordered."""
        if np.nanmax(np.abs(quantity.values), initial=0) < _LARGE:
            return
        rows = np.flatnonzero(self.table.filled & (quantity[:] != 0))
        sizes, item = np.log(np.abs(quantity[rows]), dtype=np.float32), self.item[rows]
        typical = np.bincount(item, sizes) / np.maximum(np.bincount(item), 1)
        for row in rows[sizes > np.maximum(typical + np.log(_OUTSIZE), np.log(_LARGE))[item]][:1]:
            self.table.fail(
                row,
                f"quantity {quantity[row]:,.0f} is over {_OUTSIZE:,} times its item's "
                "usual one. If it is right, split it over several rows",
            )

    def _placed(self, shape: tuple[int, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of rows, each with their flat places in [item, period, site]."""
        for at in range(0, len(self.table), _CHUNK):
            rows = at + np.flatnonzero(self.table.filled[at : at + _CHUNK])
            rows = rows[self.period[rows] < self.first + shape[1]]
            cells = (self.item[rows], self.period[rows] - self.first, self.site[rows])
            yield rows, np.ravel_multi_index(cells, shape)

    def _refuse_copies(self, sales: np.ndarray, quantity: Column) -> None:
        pairs = completeness.Pairs(*sales.shape[1:])
        for rows, places in self._placed(sales.shape):
            pairs.add(places, quantity[rows].astype(float))
        if doubled := pairs.doubled(sales):
            first, last, site = self.first + doubled[0], self.first + doubled[1], doubled[2]
            is_copy = self.table.filled & (self.period[:] == first) & (quantity[:] != 0)
            is_copy &= (self.site[:] == site) | (site == len(self._sites))
            self.table.fail(
                np.flatnonzero(is_copy)[-1],
                f"like every row{completeness.at_site(self._sites, site)} from "
                f"{self.calendar.date(first)} to {self.calendar.date(last)}, it is there twice. "
                "Were two exports pasted together? Remove the copies; if they are all real "
                "sales, add each pair up",
            )

    def summed(self, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The sales up to this period, NaN without a row; and where a shelf was empty."""
        table, shape = self.table, (len(self.items), stop - self.first, len(self._sites))
        if np.prod(shape, dtype=float) > limits.ARRAY_CELLS:
            raise InputError(
                f"{table.title}: {shape[0]:,} items × {shape[1]:,} periods × {shape[2]:,} sites is "
                f"over the limit of {limits.ARRAY_CELLS:,}"
            )
        quantity, is_out = table.numbers("quantity"), table.flags("stockout")
        rule = f"must be within ±{limits.CAPACITY:,}"
        table.require("quantity", np.abs(quantity.values) <= limits.CAPACITY, rule)
        self._refuse_codes(quantity)
        sales, is_missing, marks = np.zeros(shape), np.ones(shape, bool), np.zeros(shape, bool)
        count = 0
        for rows, places in self._placed(shape):
            np.add.at(sales.ravel(), places, quantity[rows].astype(float))
            is_missing.ravel()[places], marks.ravel()[places[is_out[rows]]] = False, True
            count += len(rows)
        sales[is_missing] = np.nan
        if count > is_missing.size - np.count_nonzero(is_missing):
            self._refuse_copies(sales, quantity)
        return sales.astype(np.float32), marks if marks.any() else None


def read_history(source: Any, spelling: Spelling, sites: list[str]) -> History:
    rows = _Rows(source, spelling, sites, None)
    demand, marks = rows.summed(rows.stop)
    completeness.require_whole_last_period(rows.table.title, demand, rows.calendar)
    demand[np.isnan(demand)] = 0
    if marks is not None:
        restore_demand(demand, marks, rows.calendar)
    return History(rows.items, sites, rows.calendar, demand, rows.is_listed, rows.date_order)


def _require_whole(
    title: str, latest: np.ndarray, stop: int, past: History, wanted: Sequence[str]
) -> None:
    """Of the later sales that are new to the past, and for these items."""
    calendar, is_wanted = past.calendar, np.isin(past.items, wanted)
    usual = past.demand[:, -4 * calendar.cycle :].mean(axis=1) * is_wanted[:, None]
    completeness.require_rows(title, ~np.isnan(latest), usual, past.items, past.sites)
    recent, latest = (
        past.demand[is_wanted, -completeness.usual_periods(calendar) :],
        latest[is_wanted],
    )
    if doubt := completeness.short_end(recent, past.periods, latest, stop, calendar, past.sites):
        raise InputError(
            f"{title}: {doubt}. Is a date wrong, a site missing, or the last day not over? Mend "
            "the table, or give the date to order for; if so little was sold, add a last row with "
            "a quantity of 0"
        )


def continued(
    past: History, source: Any, spelling: Spelling, wanted: Sequence[str], stop: int | None
) -> History:
    """Up to this period, or through the last of the later sales, whose rows replace the past's.

    A gap before them stays unknown.
    """
    rows, calendar, known = (
        _Rows(source, spelling, past.sites, past),
        past.calendar,
        len(past.items),
    )
    title, first, stop = rows.table.title, max(rows.first, 0), rows.stop if stop is None else stop
    if past.items == [""] and len(rows.items) > 1:
        raise InputError(f"{title}: it names items, but the run's sales had none")
    if stop <= first < rows.stop:
        raise InputError(f"{title}: it has no sales before {calendar.date(stop)}")
    if stop <= 0 or stop > past.periods + 10 * calendar.year:
        ends = f"{calendar.date(0)} to {calendar.date(past.periods - 1)}"
        raise InputError(
            f"{title}: it ends on {calendar.date(stop - 1)}, far from the run's {ends}"
        )
    latest, marks = rows.summed(stop)
    latest = latest[:, first - rows.first :]
    has_row = ~np.isnan(latest)
    for at in np.flatnonzero(~past.is_listed & np.nan_to_num(latest).any(axis=(0, 1))):
        raise InputError(f"{title}: {past.sites[at]!r} had no sales in training, so train again")
    demand = np.full((len(rows.items), stop, len(past.sites)), np.nan, np.float32)
    # A new item's rows may begin sooner than the others', and then say nothing of those.
    updated = first + int(has_row[:known].any(axis=(0, 2)).argmax())
    demand[known:], demand[:known, updated:] = 0, 0
    demand[:known, : past.periods] = past.demand[:, :stop]
    np.copyto(demand[:, first:], latest, where=has_row)
    _require_whole(title, latest[:known, max(updated, past.periods) - first :], stop, past, wanted)
    if marks is not None:
        restore_demand(demand, marks[:, first - rows.first :], calendar)
    return replace(past, items=rows.items, demand=demand)
