"""Writes the made-up sales and stock beside it. No real shop is behind them."""

import csv
from pathlib import Path

import numpy as np

SHOPS = {"Harbour": 1.0, "Market": 1.8, "Station": 0.6}
ITEMS = {"oat milk": 14.0, "coffee": 6.0}
WEEKDAYS = np.array([0.8, 0.8, 0.9, 1.0, 1.3, 1.6, 0.6])
DAYS, LATEST = 728, 7


def write(name: str, header: str, rows: list) -> None:
    with Path(__file__).with_name(name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


rng, days = np.random.default_rng(1), np.arange(DAYS + LATEST)
dates, rows = np.datetime64("2024-01-01") + days, []
for item, usual in ITEMS.items():
    drift = np.exp(np.cumsum(rng.normal(0, 0.015, len(days))))
    for shop, size in SHOPS.items():
        mean = (
            usual * size * drift * WEEKDAYS[days % 7] * (1 + 0.25 * np.cos(days * 2 * np.pi / 365))
        )
        sold = rng.poisson(rng.gamma(20, mean / 20))
        rows += [(date, shop, item, count) for date, count in zip(dates, sold, strict=True)]
rows.sort()
write("sales.csv", "date site item quantity", [row for row in rows if row[0] < dates[DAYS]])
write("latest.csv", "date site item quantity", [row for row in rows if row[0] >= dates[DAYS]])
