"""Today's orders, from the table of stock and the latest sales."""

import datetime
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastndp.core.adoption import adopt
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.models.network.chain import Chain
from fastndp.models.network.history import continued
from fastndp.models.network.names import LIKE_AN_ITEM, items_of, places_of, sites_of
from fastndp.support import limits
from fastndp.support.headers import Form, Spelling
from fastndp.support.progress import logger
from fastndp.support.tables import Table
from fastndp_kernels.models.network import dynamics, flows

COLUMNS = ("on_hand", *(f"due_{slot}" for slot in range(1, limits.DELAY + 1)))
FORM = Form(
    "stock",
    required=("site", "on_hand"),
    optional=("item", *COLUMNS[1:]),
    numeric=COLUMNS,
    lookalikes=LIKE_AN_ITEM | {"due_1": r"due\D*\d*|onorder|intransit|arriv.*|incoming|inbound"},
)


@dataclass(frozen=True)
class _Stock:
    table: Table
    items: list[str]
    rows: np.ndarray  # [item, site]: its row of the table, or -1
    amounts: np.ndarray  # [row, one of COLUMNS]


def _read_stock(source: Any, spelling: Spelling, chain: Chain) -> _Stock:
    table = Table(FORM, source, spelling)
    names, filled = chain.sites.names.tolist(), np.flatnonzero(table.filled)
    items, item = items_of(table, chain.items)
    if chain.items == [""] and len(items) > 1:
        raise InputError(f"{table.title}: it names items, but the run has none")
    places, site = (
        np.unique(item[filled], return_inverse=True),
        sites_of(table, "site", names)[filled],
    )
    rows = np.full((len(places[0]), len(names)), -1)
    cells, firsts = np.unique(places[1] * len(names) + site, return_index=True)
    rows.flat[cells] = filled[firsts]
    for row in filled[rows[places[1], site] != filled]:
        table.fail(row, f"the stock of {table.texts('site')[row]!r} is listed twice")
    last = max(at for at, name in enumerate(COLUMNS) if name in table)
    if (
        not last
        and table.unread
        and chain.sites.slots.max() > 1
        and "due_1" not in spelling.columns
    ):
        raise InputError(
            f"{table.title}: it has no column due_1 for what arrives in the next period, but has "
            f"{', '.join(table.unread):.200}. Name those that are due due_1, due_2 and so on; if "
            "nothing is due, add an empty column due_1"
        )
    amounts = np.zeros((len(table) + 1, max(last + 1, chain.sites.slots.max())))
    for slot, name in enumerate(COLUMNS[: last + 1]):
        column = table.numbers(name)
        given = np.nan_to_num(column.values, nan=0 if slot else np.inf)
        table.require(
            name, np.abs(given) <= limits.CAPACITY, f"must be within ±{limits.CAPACITY:,}"
        )
        table.require(name, (given >= 0) | (chain.backlog and not slot), "must not be negative")
        amounts[:-1, slot] = np.nan_to_num(column[:])
    return _Stock(table, [items[at] for at in places[0]], rows, amounts)


def _today(
    chain: Chain, sales: Any, date: datetime.date | None, spelling: Spelling, items: list[str]
) -> Chain:
    """With the latest sales, and only these items."""
    if not (past := chain.history):
        if sales is not None or date:
            raise InputError("this run's demand follows a law, so it takes no sales and no date")
        return chain
    stop = past.calendar.period_of(date) if date else None
    if sales is None and stop not in (None, past.periods):
        last = past.calendar.date(past.periods - 1)
        raise InputError(f"sales: the run's own end on {last}, so give the sales before {date}")
    history = past if sales is None else continued(past, sales, spelling, items, stop)
    rows = places_of(items, history.items) if items != [""] else np.zeros(1, int)
    demand = history.demand[np.maximum(rows, 0)]
    demand[rows < 0] = np.nan
    if unsold := [item for item, each in zip(items, demand, strict=True) if not np.nansum(each)]:
        logger.warning(
            "Nothing is ordered for items that have no sales yet: %.300s", ", ".join(unsold)
        )
    # The latest sales may be of some items only, so the season of all stays as it was.
    overall = np.full(history.periods, np.nan)
    overall[: past.periods] = chain.overall[: history.periods]
    return replace(chain, history=replace(history, items=items, demand=demand), all_sales=overall)


def _slots(stock: _Stock, chain: Chain) -> np.ndarray:
    """By item. Only a site that has never had an item may go without a row for it."""
    table, sites, amounts = stock.table, chain.sites, stock.amounts[stock.rows]
    has_sold = chain.mean_demand(chain.series.shape[1]) > 0
    for item, site in np.argwhere((stock.rows < 0) & (has_sold | (len(chain.items[0]) == 0))):
        of_item = f" and the item {stock.items[item]!r}" * bool(stock.items[item])
        raise InputError(
            f"{table.title}: it has no row for the site {str(sites.names[site])!r}{of_item}"
        )
    leads, slots = np.maximum(chain.terms[..., flows.LEAD], 1), np.arange(amounts.shape[2])
    for item, site, slot in np.argwhere((amounts != 0) & (slots >= leads[..., None])):
        table.fail(
            stock.rows[item, site],
            f"{COLUMNS[slot]} must be 0 or empty: with a lead time of "
            f"{chain.terms[item, site, flows.LEAD]:.0f}, all earlier orders arrive before that. "
            "Today's arrivals count as on hand",
        )
    for item, site in np.argwhere((amounts[..., 0] < 0) & ~chain.sells):
        table.fail(stock.rows[item, site], "on_hand must not be negative at a site without demand")
    return amounts[:, slots < sites.slots[:, None]]


def orders_of(
    model: Any, policy: Policy, source: Any, sales: Any, date: datetime.date | None
) -> list[dict[str, Any]]:
    if source is None:
        raise InputError("stock: give today's table of stock")
    stock = _read_stock(source, model.spelling, model.chain)
    today = model.on_chain(chain := _today(model.chain, sales, date, model.spelling, stock.items))
    slots = _slots(stock, chain)
    states = np.pad(slots, ((0, 0), (0, today.state_size - slots.shape[1])))
    when = {}
    if chain.history:
        when["date"] = str(chain.history.calendar.date(chain.history.periods))
        play = today.play("all")
        for item, state in enumerate(states):
            dynamics.set_time(play, state, item, chain.history.periods)
    sent = adopt(today, policy)(states).reshape(len(states), -1)
    return [
        {"site": site, **({"item": item} if item else {}), "quantity": quantity, **when}
        for item, row in zip(stock.items, sent.tolist(), strict=True)
        for site, quantity in zip(chain.sites.names.tolist(), row, strict=True)
    ]
