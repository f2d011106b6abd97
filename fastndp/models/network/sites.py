"""The table of sites: who supplies whom, and on what terms."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastndp.errors import InputError
from fastndp.models.network.names import EMPTY, LIKE_AN_ITEM, places_of, sites_of
from fastndp.support import limits
from fastndp.support.headers import Form, Spelling
from fastndp.support.schema import spelled
from fastndp.support.tables import Table

LAWS = ("normal", "poisson", "negative-binomial")
_MOST = {
    "lead_time": limits.DELAY,
    "holding_cost": 1e12,
    "shortage_cost": 1e12,
    "capacity": 1e15,
    "pack_size": limits.CAPACITY,
    "demand_mean": limits.CAPACITY,
    "demand_std": limits.CAPACITY,
}
NUMBERS = tuple(_MOST)
FORM = Form(
    "sites",
    required=("site", "lead_time", "holding_cost"),
    optional=("supplier", "item", "demand", *NUMBERS),
    numeric=NUMBERS,
    lookalikes={
        **LIKE_AN_ITEM,
        "supplier": "parent|source|suppliedby|supplier.*",
        "pack_size": "(case)?pack|casesize",
    },
)


@dataclass(frozen=True)
class Sites:
    """In the table's order. NaN stands for an empty cell."""

    names: np.ndarray
    supplier: np.ndarray  # the number of sites stands for an outside one
    laws: np.ndarray
    values: np.ndarray  # [site, one of NUMBERS]
    special_items: np.ndarray  # for each row that has an item
    special_sites: np.ndarray
    special_values: np.ndarray

    @classmethod
    def restored(cls, data: Mapping[str, np.ndarray]) -> Self:
        return cls(**{name: data[f"sites/{name}"] for name in cls.__annotations__})

    def data(self) -> dict[str, np.ndarray]:
        return {f"sites/{name}": getattr(self, name) for name in type(self).__annotations__}

    def __len__(self) -> int:
        return len(self.names)

    def column(self, name: str) -> np.ndarray:
        return self.values[:, NUMBERS.index(name)]

    @cached_property
    def order(self) -> np.ndarray:
        """Suppliers come before their customers."""
        graph = {site: [supplier] for site, supplier in enumerate(self.supplier.tolist())}
        try:
            return np.array(list(graphlib.TopologicalSorter(graph).static_order())[1:])
        except graphlib.CycleError as error:
            cycle = " → ".join(self.names[error.args[1]])
            raise InputError(f"sites: the suppliers form a cycle: {cycle:.300}") from None

    @cached_property
    def customers(self) -> np.ndarray:
        """How many each site has."""
        return np.bincount(self.supplier, minlength=len(self) + 1)[:-1]

    @cached_property
    def slots(self) -> np.ndarray:
        """Of each site's stock: its longest lead time for any item, and at least 1."""
        longest = np.maximum(self.column("lead_time"), 1)
        np.fmax.at(longest, self.special_sites, self.special_values[:, 0])
        return longest.astype(np.int64)

    def values_for(self, items: Sequence[str]) -> dict[str, np.ndarray]:
        """Each of NUMBERS, by item and site."""
        values = np.tile(self.values, (len(items), 1, 1))
        rows = places_of(self.special_items.tolist(), items)
        cells, given = (
            (rows[rows >= 0], self.special_sites[rows >= 0]),
            self.special_values[rows >= 0],
        )
        values[cells] = np.where(np.isnan(given), values[cells], given)
        return dict(zip(NUMBERS, np.moveaxis(values, -1, 0), strict=True))


def _numbers(table: Table, name: str) -> np.ndarray:
    column = table.numbers(name)
    given = np.nan_to_num(column.values, nan=1.0)
    table.require(
        name, (given >= 0) & (given <= _MOST[name]), f"must be from 0 to {_MOST[name]:,.0f}"
    )
    table.require(name, (given == np.rint(given)) | (name != "lead_time"), "must be whole periods")
    table.require(name, (given > 0) | (name != "pack_size"), "must be above 0, or empty")
    return column[:]


def _require_each(table: Table, rows: np.ndarray, holds: Any, cause: str) -> None:
    for row in rows[~np.asarray(holds, bool)][:1]:
        table.fail(row, cause.format(site=repr(table.texts("site")[row])))


def _is_first(keys: list[Any]) -> np.ndarray:
    firsts = {key: at for at, key in reversed(list(enumerate(keys)))}
    return np.array([firsts[key] == at for at, key in enumerate(keys)], bool)


def read_sites(source: Any, spelling: Spelling) -> Sites:
    table = Table(FORM, source, spelling)
    table.require("site", table.texts("site").values != "", "")
    sites, items = table.texts("site")[:], table.texts("item")[:]
    usual, special = (np.flatnonzero(table.filled & each) for each in (items == "", items != ""))
    if len(usual) > limits.STORES:
        raise InputError(f"{table.title}: {len(usual):,} sites; the limit is {limits.STORES:,}")
    names = sites[usual].tolist()
    _require_each(table, usual, _is_first(names), "the site {site} is listed twice")
    _require_each(
        table, special, [bool(names)] * len(special), "{site} needs a row with no item too"
    )
    places, suppliers = sites_of(table, "site", names)[:], sites_of(table, "supplier", names)[:]
    pairs = list(zip(items[special], places[special].tolist(), strict=True))
    _require_each(table, special, _is_first(pairs), "this item is listed twice for {site}")
    is_same = (suppliers[special] == EMPTY) | (
        suppliers[special] == suppliers[usual][places[special]]
    )
    _require_each(table, special, is_same, "an item cannot have another supplier than its site's")
    values = np.column_stack([_numbers(table, name) for name in NUMBERS]).astype(float)
    for name in FORM.required[1:]:
        _require_each(
            table, usual, ~np.isnan(values[usual, NUMBERS.index(name)]), f"its {name} is empty"
        )
    laws = [spelled(each, LAWS) for each in table.texts("demand")[usual]]
    _require_each(table, usual, np.isin(laws, ["", *LAWS]), f"its demand must be one of {LAWS}")
    special = special[np.lexsort((places[special], items[special].astype(str)))]
    found = Sites(
        names=np.array(names),
        supplier=np.where(suppliers[usual] == EMPTY, len(names), suppliers[usual]).astype(np.int64),
        laws=np.array(laws),
        values=values[usual],
        special_items=np.array(items[special].tolist(), str),
        special_sites=places[special].astype(np.int64),
        special_values=values[special],
    )
    _ = found.order  # refuses a cycle
    return found
