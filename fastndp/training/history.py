"""Histories of bounded length."""

from typing import Any

import numpy as np

from fastndp.training.record import Record


class History:
    """Rows at multiples of a stride, which doubles as often as needed to cover the run.

    An extended run thins its rows to the longer stride.
    """

    def __init__(self, record: Record, name: str, stride: int, most: int, transitions: int) -> None:
        while transitions > most * stride:
            stride *= 2
        self.stride, self._record, self._name = stride, record, name
        saved = record.group(name)
        kept = np.flatnonzero(saved.get("transitions", np.zeros(0)) % stride == 0)
        self.rows = [{key: column[row] for key, column in saved.items()} for row in kept]

    def next_after(self, time: int) -> int:
        return (time // self.stride + 1) * self.stride

    def wants(self, time: int) -> bool:
        return time % self.stride == 0 and not (self.rows and self.rows[-1]["transitions"] == time)

    def add(self, time: int, **row: Any) -> None:
        self.rows.append({"transitions": time, **row})

    def store(self) -> None:
        keys = self.rows[0] if self.rows else ()
        self._record.put(self._name, {key: [row[key] for row in self.rows] for key in keys})
