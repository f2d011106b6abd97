"""Counts of floating-point operations. A multiply-add is two, and padding is none."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Operations:
    double: float
    single: float = 0.0

    def __add__(self, other: "Operations") -> "Operations":
        return Operations(self.double + other.double, self.single + other.single)
