"""Checks that a table of sales holds each sale once: that no rows are missing, and none doubled."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from fastndp.errors import InputError
from fastndp.models.network.calendar import Calendar

_MISSED = 10  # usual sales, without which a table must have left something out
_USUAL_CYCLES, _FEWEST_CYCLES = 8, 4
_FEW, _UNLIKELY = 3, 1e-3  # so many times fewer rows than usual, and so rare by chance
_SUREST = 0.85  # the chance of a sale, where there has always been one
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def at_site(sites: Sequence[str], column: int) -> str:
    """The column after the last site's is of all together."""
    return f" for {sites[column]!r}" if column < len(sites) else ""


def require_rows(
    title: str, has_row: np.ndarray, usual: np.ndarray, items: Sequence[str], sites: Sequence[str]
) -> None:
    """A missing row means no sales. But if all of a busy site's or item's are, that is in doubt.

    `usual` is a period's sales, by item and site.
    """
    for across, kind, names in ((1, "item", items), (0, "site", sites)):
        is_busy = has_row.shape[1] * usual.sum(axis=across) > _MISSED
        for at in np.flatnonzero(is_busy & ~has_row.any(axis=(1, 2 * across))):
            raise InputError(
                f"{title}: it has no row for the {kind} {names[int(at)]!r} since training, though "
                "that usually sells. If it sold nothing, add a row with a quantity of 0"
            )


def usual_periods(calendar: Calendar) -> int:
    """Those from which it is judged how many rows are usual."""
    return _USUAL_CYCLES * calendar.cycle


def short_end(
    recent: np.ndarray,
    known: int,
    latest: np.ndarray,
    stop: int,
    calendar: Calendar,
    sites: Sequence[str],
) -> str | None:
    """In words, where the last periods have far too few rows. They decide every forecast.

    `recent` ends before period `known`, and `latest` before `stop`. Both are [item, period, site].
    """
    sold, days = recent > 0, np.arange(known - recent.shape[1], known) % calendar.cycle
    sells, stocked = sold.sum(axis=0), sold.any(axis=1).sum(axis=0)  # items, by site
    weekdays = [sells[days == at].mean(axis=0) for at in range(calendar.cycle)]
    periods, backwards = stop - 1 - np.arange(latest.shape[1]), latest[:, ::-1]
    # For each number of last periods: at each site, and then at all together.
    usual, most, found, zeros = (
        np.column_stack([each, each.sum(axis=1)]).cumsum(axis=0)
        for each in (
            np.array(weekdays)[periods % calendar.cycle],
            np.tile(stocked, (len(periods), 1)),
            (~np.isnan(backwards)).sum(axis=0),
            (backwards == 0).sum(axis=0),
        )
    )
    chance = bdtr(np.minimum(found, most), most, _SUREST * usual / np.maximum(most, 1))
    chance[:, :-1] *= len(stocked)  # each site is another chance of a false alarm
    is_short = (zeros == 0) & (_FEW * found < usual) & (chance < _UNLIKELY)
    for site in np.flatnonzero(is_short.any(axis=0))[-1:]:
        at = is_short[:, site].argmax()
        return (
            f"from {calendar.date(periods[at])} to {calendar.date(stop - 1)} its "
            f"rows{at_site(sites, site)} number {found[at, site]:,.0f}, where about "
            f"{usual[at, site]:,.0f} are usual"
        )
    return None


def require_whole_last_period(title: str, sales: np.ndarray, calendar: Calendar) -> None:
    """Of all sites as one, since a history may well hold a site that has closed."""
    stop = sales.shape[1]
    if stop <= _FEWEST_CYCLES * calendar.cycle:
        return
    end = sales[:, -1 - usual_periods(calendar) :].transpose(0, 2, 1)
    end = end.reshape(-1, end.shape[2], 1)
    if doubt := short_end(end[:, :-1], stop - 1, end[:, -1:], stop, calendar, []):
        raise InputError(
            f"{title}: {doubt}. If that date is wrong or not over, leave its rows out; if so "
            "little was sold, add a last row with a quantity of 0"
        )


class Pairs:
    """Finds periods whose rows all come in equal pairs, as where two exports overlap."""

    def __init__(self, periods: int, sites: int) -> None:
        self._odd = np.zeros((periods, sites), np.uint64)  # equal rows' hashes cancel
        self._rows = np.zeros((periods, sites), np.int64)

    def add(self, places: np.ndarray, quantities: np.ndarray) -> None:
        """Rows, by their flat places in [item, period, site]."""
        hashes = quantities.view(np.uint64)
        for more in (0, places.view(np.uint64)):
            hashes = (hashes ^ (hashes >> np.uint64(32)) ^ more) * _SCRAMBLE
        hashes ^= hashes >> np.uint64(32)
        is_sale, at = quantities != 0, places % self._odd.size
        np.bitwise_xor.at(self._odd.ravel(), at, hashes * _SCRAMBLE * is_sale)
        self._rows.ravel()[:] += np.bincount(at[is_sale], minlength=self._rows.size)

    def doubled(self, sales: np.ndarray) -> tuple[int, int, int] | None:
        """The first and last periods of a stretch that is too long to be chance, and its site."""
        cells, rows, odd = (
            np.column_stack([each, each.sum(axis=1)])
            for each in ((np.abs(sales) > 0).sum(axis=0), self._rows, self._odd != 0)
        )
        is_paired = odd == 0
        extra, others = ((each * ~is_paired).sum(axis=0) for each in (rows - cells, cells))
        pairing = np.minimum((extra + 1) / (others + 2), 0.5)  # one cell's chance of it
        total = (cells * is_paired).cumsum(axis=0)
        run = total - np.maximum.accumulate(total * ~is_paired)
        is_doubled = run * np.log(pairing) < np.log(_UNLIKELY**2 / run.size)
        for site in np.flatnonzero(is_doubled.any(axis=0))[-1:]:
            last = run[:, site].argmax()
            start = np.flatnonzero(total[:, site] > total[last, site] - run[last, site])[0]
            return int(start), int(last), int(site)
        return None
