"""The table of sales, as demand by item, period and site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastndp.errors import InputError
from fastndp.models.network.calendar import Calendar, calendar_of
from fastndp.models.network.names import items_of, sites_of
from fastndp.models.network.stockouts import restore_demand
from fastndp.support import limits
from fastndp.support.tables import Column, Spelling, Table

_REQUIRED, _OPTIONAL = ("date", "site", "quantity"), ("item", "stockout")
COLUMNS = (*_REQUIRED, *_OPTIONAL)
_CHUNK = 2**20  # rows
_MISSED = 10  # usual sales, without which a table must have left something out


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


@dataclass(frozen=True)
class _Rows:
    table: Table
    items: list[str]
    cells: tuple[Column, Column, Column]  # each row's item, period and site

    @property
    def span(self) -> tuple[int, int]:
        periods = (
            self.cells[1][self.table.filled]
            if not self.table.filled.all()
            else self.cells[1].values
        )
        return int(periods.min()), int(periods.max()) + 1

    def listed(self, axis: int, size: int) -> np.ndarray:
        return np.isin(np.arange(size), self.cells[axis].values)

    def summed(self, first: int, stop: int, sites: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The sales of these periods, and where a shelf was empty."""
        table, shape = self.table, (len(self.items), stop - first, sites)
        if np.prod(shape, dtype=float) > limits.ARRAY_CELLS:
            raise InputError(
                f"{table.title}: {shape[0]:,} items × {shape[1]:,} periods × {sites:,} sites is "
                f"over the limit of {limits.ARRAY_CELLS:,}"
            )
        quantity, is_out = table.numbers("quantity"), table.flags("stockout")
        rule = f"must be within ±{limits.CAPACITY:,}"
        table.require("quantity", np.abs(quantity.values) <= limits.CAPACITY, rule)
        sales = np.zeros(shape).ravel()
        marks = np.zeros(len(sales), bool) if is_out.values.any() else None
        for at in range(0, len(table), _CHUNK):
            rows = at + np.flatnonzero(table.filled[at : at + _CHUNK])
            item, period, site = (each[rows].astype(np.int64) for each in self.cells)
            places = (item * shape[1] + period - first) * sites + site
            np.add.at(sales, places, quantity[rows].astype(float))
            if marks is not None:
                marks[places[is_out[rows]]] = True
        return sales.astype(np.float32).reshape(shape), None if marks is None else marks.reshape(
            shape
        )


def _rows(source: Any, spelling: Spelling, sites: Sequence[str], past: History | None) -> Any:
    table = Table("sales", source, _REQUIRED, _OPTIONAL, ["quantity"], spelling)
    dates, order = table.dates("date", past.date_order if past else None)
    calendar = past.calendar if past else calendar_of(table, dates)
    items, item = items_of(table, past.items if past else [])
    cells = (item, calendar.periods(table, dates), sites_of(table, "site", sites))
    return _Rows(table, items, cells), calendar, order


def read_history(source: Any, spelling: Spelling, sites: list[str]) -> History:
    rows, calendar, order = _rows(source, spelling, sites, None)
    demand, marks = rows.summed(0, rows.span[1], len(sites))
    if marks is not None:
        restore_demand(demand, marks, calendar)
    return History(rows.items, sites, calendar, demand, rows.listed(2, len(sites)), order)


def _require_rows(rows: _Rows, past: History, wanted: Sequence[str], periods: int) -> None:
    """A missing row means no sales. But if all of a busy site's or item's are, that is in doubt."""
    chosen, recent = np.isin(past.items, wanted), past.demand[:, -4 * past.calendar.cycle :]
    usual = periods * np.nansum(recent, axis=1) / recent.shape[1] * chosen[:, None]
    for axis, kind, names in ((0, "item", past.items), (2, "site", past.sites)):
        is_missed = (usual.sum(axis=1 - axis // 2) > _MISSED) & ~rows.listed(axis, len(names))
        for at in np.flatnonzero(is_missed):
            raise InputError(
                f"{rows.table.title}: it has no row for the {kind} {names[at]!r}, which usually "
                "sells. If it sold nothing, add a row with a quantity of 0"
            )


def continued(past: History, source: Any, spelling: Spelling, wanted: Sequence[str]) -> History:
    """With later sales, which replace the past from their first date. A gap stays unknown."""
    rows, calendar, _ = _rows(source, spelling, past.sites, past)
    if past.items == [""] and len(rows.items) > 1:
        raise InputError(f"{rows.table.title}: it names items, but the run's sales had none")
    (first, stop), sites = rows.span, len(past.sites)
    if stop <= 0 or first > past.periods + 10 * calendar.year:
        ends = f"{calendar.date(0)} to {calendar.date(past.periods - 1)}"
        raise InputError(f"{rows.table.title}: its dates are far from those of the run, {ends}")
    is_listed = rows.listed(2, sites)
    for at in np.flatnonzero(is_listed & ~past.is_listed):
        if rows.summed(first, stop, sites)[0][..., at].any():
            raise InputError(
                f"{rows.table.title}: {past.sites[at]!r} had no sales in training; train again"
            )
    _require_rows(rows, past, wanted, stop - first)
    latest, marks = (
        None if each is None else each[:, max(-first, 0) :]
        for each in rows.summed(first, stop, sites)
    )
    demand, first = np.full((len(rows.items), stop, sites), np.nan, np.float32), max(first, 0)
    demand[: len(past.items), : min(first, past.periods)] = past.demand[:, :first]
    demand[:, first:] = latest
    if marks is not None:
        restore_demand(demand, marks, calendar)
    return replace(past, items=rows.items, demand=demand)
