"""Demand in the form that the outlook reads."""

import numpy as np

from fastndp.models.network.history import History
from fastndp.models.network.sites import Sites
from fastndp_kernels.lowlevel.arrays import zeros

_CELLS = 2**22  # at a time


def own_columns(sites: Sites, sells: np.ndarray) -> np.ndarray:
    """Where a series has each site's own demand. A store's is its echelon's too."""
    columns, both = np.where(sells, np.arange(len(sites)), -1), sells & (sites.customers > 0)
    columns[both] = len(sites) + 1 + np.arange(both.sum())
    return columns


def series_of(demand: np.ndarray, sites: Sites, own: np.ndarray) -> np.ndarray:
    """Each echelon's demand, all sites', and suppliers' own. Each is NaN until its first sale."""
    count, together = len(sites), max(_CELLS // demand[0].size, 1)
    series = zeros((*demand.shape[:2], max(count, own.max()) + 1), np.float32)
    for first in range(0, len(demand), together):
        given, part = demand[first : first + together], series[first : first + together]
        part[..., :count], part[..., own[own > count]] = given, given[..., own > count]
        part[..., count] = given[..., sites.supplier == count].sum(axis=-1)
        for site in (site for site in sites.order[::-1] if sites.customers[site]):
            below = part[..., :count][..., sites.supplier == site].sum(axis=-1)
            part[..., site] += below
            part[..., count] += below * (sites.supplier[site] == count)
        part[~np.logical_or.accumulate(np.nan_to_num(part) != 0, axis=1)] = np.nan
    series.flags.writeable = False
    return series


def seasons_of(totals: np.ndarray, history: History) -> np.ndarray:
    """For each row and period, to a year beyond the last: its sales at that time of earlier years.

    Each year counts twice as much as the one before. Days are averaged over their week.
    """
    year, cycle = history.calendar.year, history.calendar.cycle
    padded = np.pad(np.maximum(totals, 0), ((0, 0), (cycle // 2,) * 2), constant_values=np.nan)
    smooth = np.lib.stride_tricks.sliding_window_view(padded, cycle, axis=1).mean(axis=-1)
    seasons = np.full((len(totals), totals.shape[1] + year), np.nan, np.float32)
    for first in range(0, totals.shape[1], year):
        last = smooth[:, first : first + year]
        before = seasons[:, first : first + last.shape[1]]
        mean = np.where(
            np.isnan(before), last, np.where(np.isnan(last), before, (last + before) / 2)
        )
        seasons[:, first + year : first + year + last.shape[1]] = mean
    return seasons
