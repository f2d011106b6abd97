"""Histories of bounded length."""

from typing import Any

import numpy as np

from fastndp.methods.memory import Arrays


class History:
    """Rows at multiples of a stride, which doubles as often as needed to cover the run.

    An extended run thins its rows to the longer stride.
    """

    def __init__(self, saved: Arrays, stride: int, most: int, transitions: int) -> None:
        while transitions > most * stride:
            stride *= 2
        self.stride = stride
        kept = np.flatnonzero(saved.get("transitions", np.zeros(0)) % stride == 0)
        self.rows = [{key: column[row] for key, column in saved.items()} for row in kept]

    def next_after(self, time: int) -> int:
        return (time // self.stride + 1) * self.stride

    def wants(self, time: int) -> bool:
        return time % self.stride == 0 and not (self.rows and self.rows[-1]["transitions"] == time)

    def add(self, time: int, **row: Any) -> None:
        self.rows.append({"transitions": time, **row})

    def columns(self) -> Arrays:
        keys = self.rows[0] if self.rows else ()
        return {key: np.array([row[key] for row in self.rows]) for key in keys}
