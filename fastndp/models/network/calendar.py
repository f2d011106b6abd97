"""The periods of a history, from the spacing of its dates."""

import datetime
from dataclasses import dataclass

import numpy as np

from fastndp.support.tables import Column, Table

_MOST = 0.8  # of the dates that keep to a pattern make the others mistakes
_LONG_GAP, _ODD_GAP = 28, 20  # periods; and times the mean of the other gaps


@dataclass(frozen=True)
class Calendar:
    first: np.datetime64  # in days or in months
    step: int  # of those

    @property
    def is_monthly(self) -> bool:
        return bool(self.first.dtype == "datetime64[M]")

    @property
    def name(self) -> str:
        names = {1: "month"} if self.is_monthly else {1: "day", 7: "week"}
        return names.get(self.step, f"{self.step} {names[1]}s")

    @property
    def cycle(self) -> int:
        return 7 if self.name == "day" else 1

    @property
    def year(self) -> int:
        """In periods. Of 364 days, so that weekdays match."""
        return max(round((12 if self.is_monthly else 364) / self.step), 1)

    @property
    def memory(self) -> int:
        """The periods that a forecast looks back on."""
        return 84 if self.cycle > 1 else 32

    def date(self, period: np.ndarray | int) -> np.ndarray:
        return np.asarray(self.first + self.step * np.asarray(period), "datetime64[D]")

    def offsets(self, dates: np.ndarray) -> np.ndarray:
        return (dates.astype(self.first.dtype) - self.first).astype(np.int64)

    def period_of(self, date: datetime.date) -> int:
        """That whose date this is, or else the next."""
        return int(-(-self.offsets(np.array(date, "datetime64[D]")) // self.step))

    def periods(self, table: Table, dates: Column) -> Column:
        """Each row's. A date that is out of step is refused."""
        is_used = used_values(table, dates)
        periods, off = np.divmod(np.where(is_used, self.offsets(dates.values), 0), self.step)
        pattern = f"the sales are by the {self.name}, as from {self.date(0)}"
        table.require("date", off == 0, f"is out of step: {pattern}")
        days = np.unique(dates.values[is_used])
        doubled = days[1:][np.diff(self.offsets(days)) == 0]
        table.require("date", ~np.isin(dates.values, doubled), f"is its month's second: {pattern}")
        return Column(periods, dates.codes)


def used_values(table: Table, dates: Column) -> np.ndarray:
    table.require("date", is_used := ~np.isnat(dates.values), "")
    return is_used


def _mostly(values: np.ndarray) -> np.ndarray | None:
    """Which have the commonest value, if most do."""
    kinds, counts = np.unique(values, return_counts=True)
    return values == kinds[counts.argmax()] if counts.max() >= _MOST * len(values) else None


def _refuse_odd_gap(table: Table, dates: Column, days: np.ndarray, gaps: np.ndarray) -> None:
    """A mistyped year would otherwise pass for a long time without sales."""
    longest = gaps.max(initial=0)
    if len(gaps) > 1 and longest > max(
        _LONG_GAP, _ODD_GAP * (gaps.sum() - longest) / (len(gaps) - 1)
    ):
        at = gaps.argmax()
        table.require(
            "date",
            dates.values != days[at + (at >= len(gaps) / 2)],
            f"borders a gap with no rows, from {days[at]} to {days[at + 1]}. Correct the date, "
            "or leave those sales out; if nothing was sold, add rows with a quantity of 0",
        )


def calendar_of(table: Table, dates: Column) -> Calendar:
    days = np.unique(dates.values[used_values(table, dates)])
    months, gaps = days.astype("datetime64[M]"), np.diff(days).astype(np.int64)
    weekly = _mostly(days.astype(np.int64) % 7)
    if weekly is not None:
        step = int(np.gcd.reduce(np.diff(days[weekly]).astype(np.int64), initial=0)) or 7
        calendar = Calendar(days[weekly][0], step)
    elif np.median(gaps) >= 28:
        calendar = Calendar(months[0], int(np.gcd.reduce(np.diff(months).astype(np.int64))))
    else:
        calendar = Calendar(days[0], int(np.gcd.reduce(gaps)))
    _refuse_odd_gap(table, dates, days, np.diff(calendar.offsets(days)) / calendar.step)
    return calendar
