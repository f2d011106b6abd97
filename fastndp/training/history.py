"""Histories of bounded length."""

from typing import Any

import numpy as np

from fastndp.methods.memory import Arrays


def rows_of(columns: Arrays) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def columns_of(rows: list[dict[str, Any]]) -> Arrays:
    return {key: np.array([row[key] for row in rows]) for key in (rows[0] if rows else ())}


class History:
    """Rows at multiples of a stride, which doubles as often as needed to cover the run.

    An extended run thins its rows to the longer stride.
    """

    def __init__(self, saved: Arrays, stride: int, most: int, transitions: int) -> None:
        while transitions > most * stride:
            stride *= 2
        self.stride = stride
        self.rows = [row for row in rows_of(saved) if row["transitions"] % stride == 0]

    def next_after(self, time: int) -> int:
        return (time // self.stride + 1) * self.stride

    def wants(self, time: int) -> bool:
        return time % self.stride == 0 and not (self.rows and self.rows[-1]["transitions"] == time)

    def add(self, time: int, **row: Any) -> None:
        self.rows.append({"transitions": time, **row})

    def columns(self) -> Arrays:
        return columns_of(self.rows)
