"""What past sales say of each site's coming demand: a forecast, and signs for a network to read.

All is a function of a fixed window of earlier periods, so no decision can see its future. A site's
series is the sales of all the sites that it feeds, itself included. NaN stands for a period of
which nothing is known. The work is on groups of `PATHS` columns, a column for each site and path;
one more group is for the item's sales at all sites.
"""

from typing import Any

import numpy as np

from fastndp_kernels.lowlevel.arrays import Ints, Singles2, Singles3
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.lanes import PATHS, every, get, put
from fastndp_kernels.lowlevel.simd import load_one, maximum, minimum, sqrt, where
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.network.flows import LEAD, MEAN, REACH, STD, Table

# The fields of `seen`. DURING is the forecast over the site's own lead time, and NEXT that of the
# last period which its order must cover. The first signs are also read for the item as a whole.
TODAY, DURING, NEXT, LEVEL, SPREAD, SIGNS = range(6)
ITEM_SIGNS, OWN_SIGNS = 8, 26
_BAND_ENDS = (1, 2, 3, 4, 6, 9, 14)  # of ages
RECENT, AFTER = 2, 2  # periods before today, and after the reach, whose season is read
_FAST, _USUAL, _SLOW = range(3)
_TINY = 1e-9


class Outlook(Struct):
    series: Singles3  # [item, period, column]: the sites', the item's, then suppliers' own sales
    seasons: Singles2  # [item, period]: earlier years' sales at that time; last, all items'
    own: Ints  # the column of each site's own sales, or -1
    sources: Ints  # the site whose series each one is given: itself, but in training
    stop: int  # no period from here on is read
    cycle: int  # periods of a week, or 1
    memory: int  # periods; 0 if demand has a law
    foresight: int  # periods ahead whose season is known
    grain: float  # 1 if sales are counts
    season_weight: float
    fading: Singles2  # [fast, usual or slow; age]: the weight of a period
    window: Singles3  # [group, period, column]
    past_years: Singles3  # [the item's or all items', period, path]
    lags: Singles3  # [group, lead or reach, column]
    lifts: Singles3  # [the item's, all items' or the forecast's, period from -RECENT, path]
    days: Singles3  # [the item's or a group's, periods ahead, column]: the weekday's factor
    seen: Singles3  # [group, field, column]


@kernel
def recall(outlook: Outlook, terms: Table, item: int, first: int, path: int, paths: int) -> None:
    """Fill one path's columns with what is to be looked at from the period `first` on."""
    sites, window, memory = len(outlook.own), outlook.window, outlook.memory
    for site in range(sites):
        group, lane = divmod(site * paths + path, PATHS)
        lead, mean = terms[site, LEAD, path], terms[site, MEAN, path]
        outlook.lags[group, 0, lane], outlook.lags[group, 1, lane] = lead, terms[site, REACH, path]
        seen = outlook.seen[group]
        seen[TODAY, lane] = seen[NEXT, lane] = seen[LEVEL, lane] = mean
        seen[DURING, lane], seen[SPREAD, lane] = lead * mean, terms[site, STD, path]
    if not memory:
        return
    lanes, cells, size = range(path, PATHS, paths), window.reshape(-1), window.shape[1] * PATHS
    for row in range(window.shape[1]):
        period = first - memory + row
        is_known = 0 <= period < outlook.stop
        sales = outlook.series[item, period if is_known else 0]
        for site in range(sites):
            column = site * paths + path
            at = np.uint64(column // PATHS * size + row * PATHS + column % PATHS)
            cells[at] = load_one(sales, load_one(outlook.sources, site)) if is_known else np.nan
        for lane in lanes:
            window[-1, row, lane] = sales[sites] if is_known else np.nan
    for row in range(outlook.past_years.shape[1]):
        period = first - memory + row
        is_known = 0 <= period < min(outlook.seasons.shape[1], outlook.stop + outlook.foresight)
        for lane in lanes:
            outlook.past_years[0, row, lane] = outlook.seasons[item, period] if is_known else np.nan
            outlook.past_years[1, row, lane] = outlook.seasons[-1, period] if is_known else np.nan


@inline
def _past(table: Table, row: int, period: int) -> Any:
    """The sales, or 0; and 1 if they are known."""
    sales, zero = get(table, row, period), every(table, 0)
    return where(sales > 0, sales, zero), where(sales > -np.inf, 1.0, zero)


@inline
def _find_lifts(outlook: Outlook, today: int) -> None:
    """How the coming periods stood, in earlier years, to those that went before them."""
    years, lifts, one = outlook.past_years, outlook.lifts, every(outlook.lifts, 1)
    for row in range(2):
        level = weights = one * _TINY
        for age in range(outlook.memory):
            sales, known = _past(years, row, today - 1 - age)
            level += outlook.fading[_USUAL, age] * sales
            weights += outlook.fading[_USUAL, age] * known
        level = level / weights
        for place in range(lifts.shape[1]):
            sales, known = _past(years, row, today + place - RECENT)
            lift = minimum(
                maximum((sales + outlook.grain) / (level + outlook.grain + _TINY), 0.25), 4.0
            )
            known *= 1.0 if place - RECENT < outlook.foresight else 0.0
            put(lifts, row, place, where(known * weights > 0.2, lift, one))
    for place in range(lifts.shape[1]):
        both = 0.5 * (get(lifts, 0, place) + get(lifts, 1, place))
        put(lifts, 2, place, 1.0 + outlook.season_weight * (both - 1.0))


@inline
def _find_days(outlook: Outlook, group: int, today: int, row: int) -> None:
    """A site's weekdays lean on the item's, the more so the fewer its sales."""
    window, cycle, one = outlook.window, outlook.cycle, every(outlook.window, 1)
    all_sales = all_weights = one * _TINY
    for day in range(cycle):
        sums = weights = one * 0.0
        for age in range(cycle - 1 - day, outlook.memory, cycle):
            sales, known = _past(window, group, today - 1 - age)
            sums += outlook.fading[_SLOW, age] * sales
            weights += outlook.fading[_SLOW, age] * known
        put(outlook.days, 2, day, sums)
        put(outlook.days, 3, day, weights)
        all_sales, all_weights = all_sales + sums, all_weights + weights
    mean = all_sales / all_weights
    lean = 0.1 + 8.0 * outlook.grain / mean
    for day in range(cycle):
        usual = get(outlook.days, 0, day) if row else one
        sums, weights = get(outlook.days, 2, day), get(outlook.days, 3, day)
        put(outlook.days, row, day, (sums / mean + lean * usual) / (weights + lean))


@inline
def _describe_past(outlook: Outlook, group: int, today: int, row: int) -> Any:
    """Returns the level."""
    window, seen, fading, zero = (
        outlook.window,
        outlook.seen,
        outlook.fading,
        every(outlook.seen, 0),
    )
    fast = level = slow = squares = errors = idle = above = lately_above = zero
    fast_days = level_days = slow_days = known_days = zero + _TINY
    day = 0
    for age in range(outlook.memory):
        day = (day if day else outlook.cycle) - 1
        sales, known = _past(window, group, today - 1 - age)
        factor = known * get(outlook.days, row, day)
        fast, fast_days = fast + fading[_FAST, age] * sales, fast_days + fading[_FAST, age] * factor
        level += fading[_USUAL, age] * sales
        level_days += fading[_USUAL, age] * factor
        slow, slow_days = slow + fading[_SLOW, age] * sales, slow_days + fading[_SLOW, age] * factor
    level, day = level / level_days, 0
    for age in range(outlook.memory):
        day = (day if day else outlook.cycle) - 1
        sales, known = _past(window, group, today - 1 - age)
        error, weight = sales - level * known * get(outlook.days, row, day), fading[_SLOW, age]
        squares += weight * error * error
        errors += weight * maximum(error, 0.0 - error)
        known_days += weight * known
        idle += fading[_FAST, age] * where(sales > 0, zero, known)
        above += where(error > 0, fading[_USUAL, age], zero)
        lately_above += where(error > 0, fading[_FAST, age], zero)
    # A short history shows little of its spread, so half the level counts as one more error.
    known_days += fading[_SLOW, 0]
    deviation = sqrt((squares + 0.25 * fading[_SLOW, 0] * level * level) / known_days)
    spread = sqrt(deviation * (1.25 * errors + 0.5 * fading[_SLOW, 0] * level) / known_days)
    stretch, age = 1.0 / (spread + 0.1 * level + _TINY), 0
    put(seen, group, LEVEL, level)
    put(seen, group, SPREAD, spread)
    put(seen, group, SIGNS, (fast / fast_days - level) * stretch)
    put(seen, group, SIGNS + 1, (slow / slow_days - level) * stretch)
    put(seen, group, SIGNS + 2, 2.0 * idle)
    for band, end in enumerate(_BAND_ENDS):
        error, count = zero, end - age
        while age < end:
            sales, known = _past(window, group, today - 1 - age)
            day = outlook.cycle - 1 - age % outlook.cycle
            error, age = error + sales - level * known * get(outlook.days, row, day), age + 1
        put(seen, group, SIGNS + 3 + band, error * stretch * (1 / count))
    put(seen, group, SIGNS + 10, deviation * stretch - 1.0)
    put(seen, group, SIGNS + 11, 1.0 - known_days)
    put(seen, group, SIGNS + 12, 3.0 * (above - 0.4))
    put(seen, group, SIGNS + 13, 3.0 * (lately_above - 0.4))
    return level


@inline
def _describe_future(outlook: Outlook, group: int, level: Any) -> None:
    seen, lifts, zero = outlook.seen, outlook.lifts, every(outlook.seen, 0)
    lead, reach = get(outlook.lags, group, 0), get(outlook.lags, group, 1)
    for row in range(3):
        until = during = then = after = zero
        for ahead in range(lifts.shape[1] - RECENT):
            factor, beyond = get(lifts, row, RECENT + ahead), ahead - reach
            if row == 2:
                factor *= get(outlook.days, 1, ahead % outlook.cycle)
            until += where(beyond < 0.5, factor, zero)
            during += where((beyond - 0.5) * (beyond + lead - 0.5) < 0, factor, zero)
            then += where(beyond * beyond < 0.25, factor, zero)
            after += where((beyond - 0.5) * (beyond - AFTER - 0.5) < 0, factor, zero)
        before = 0.5 * (get(lifts, row, 0) + get(lifts, row, 1))
        now = get(lifts, 2, RECENT) * get(outlook.days, 1, 0)
        factors = (until / (reach + 1.0), then, after * (1 / AFTER), now if row == 2 else before)
        for place, factor in enumerate(factors):
            put(seen, group, SIGNS + 14 + 4 * row + place, 2.0 * (factor - 1.0))
        put(seen, group, TODAY, level * now)
        put(seen, group, DURING, level * during)
        put(seen, group, NEXT, level * then)


@kernel
def look(outlook: Outlook, step: int) -> None:
    """Fill `seen`, for the period that is so many after the first one recalled."""
    if not outlook.memory:
        return
    today, whole = outlook.memory + step, len(outlook.window) - 1
    _find_lifts(outlook, today)
    for group in range(whole, -1, -1):
        row = int(group < whole)
        if outlook.cycle > 1:
            _find_days(outlook, group, today, row)
        level = _describe_past(outlook, group, today, row)
        if row:
            _describe_future(outlook, group, level)
