"""Sales understate demand where a shelf was empty. Put a likely demand in their place."""

import numpy as np
from scipy.special import ndtr, ndtri

from fastndp.models.network.calendar import Calendar

_LOOKS = 16  # earlier periods of the same weekday
_WIDER = 1.1  # than so few periods show
_GOLDEN = 0.6180339887498949


def restore_demand(demand: np.ndarray, marks: np.ndarray, calendar: Calendar) -> None:
    """In place, in the order of time, and from earlier periods alone. `marks` is of the last ones.

    Each is a quantile of the recent normal law, given that demand was at least the sales. The
    quantiles are spread evenly, since a mean each time would hide the variance.
    """
    first = demand.shape[1] - marks.shape[1]
    for period in first + np.flatnonzero(marks.any(axis=(0, 2))):
        items, sites = np.nonzero(marks[:, period - first])
        earlier = np.arange(period - calendar.cycle, -1, -calendar.cycle)[:_LOOKS]
        sold = np.maximum(demand[items, period, sites], 0).astype(float)
        past = np.column_stack([demand[items[:, None], earlier, sites[:, None]], sold]).astype(
            float
        )
        past[:, -1] = np.where(np.isnan(past[:, :-1]).all(axis=1), sold, np.nan)
        mean = np.nanmean(past, axis=1)
        spread = np.maximum(_WIDER * np.nanstd(past, axis=1), 0.1 * np.maximum(mean, sold)) + 1e-9
        is_whole = (np.nan_to_num(past) % 1 == 0).all(axis=1) & (sold % 1 == 0)
        least = np.where(sold > 0, (sold - 0.5 * is_whole - mean) / spread, -np.inf)
        above = 0.005 + 0.99 * ((period + 3 * sites) * _GOLDEN % 1)
        likely = mean - spread * ndtri(above * ndtr(-np.minimum(least, 30)))
        demand[items, period, sites] = np.maximum(np.where(is_whole, np.rint(likely), likely), sold)
