"""A look-up table."""

from typing import Annotated, Literal

import numpy as np

from fastndp.core.layout import Layout
from fastndp.errors import InputError
from fastndp.support.schema import AsList, Whole, key
from fastndp.values.features.base import Fitted, OnPoints, Term, require_feature_count
from fastndp_kernels.lowlevel.arrays import Floats2, constant
from fastndp_kernels.values import table

_Corner = Annotated[list[Whole] | None, AsList]


def _cells(low: np.ndarray, high: np.ndarray) -> int:
    if (high < low).any():
        raise InputError("features.high: must be at least low, in every coordinate")
    with np.errstate(over="ignore"):
        cells = np.prod(high - low + 1.0)
    require_feature_count(cells)
    return int(cells)


class Table(OnPoints):
    """One feature for each whole-number point of a box."""

    kind: Literal["table"] = "table"
    constant: bool = key(False, "put a constant feature first")
    low: _Corner = key(None, "the box's least corner; default: that of the pilot run's states")
    high: _Corner = key(None, "its greatest corner")

    def count(self, dimensions: int) -> int:
        for name, corner in (("low", self.low), ("high", self.high)):
            if corner is not None and len(corner) != dimensions:
                raise InputError(f"features.{name}: must have {dimensions} numbers")
        return _cells(np.array(self.low), np.array(self.high)) if self.low and self.high else 0

    def fit_points(self, points: Floats2, layout: Layout, rng: np.random.Generator) -> Fitted:
        return {
            "low": np.rint(self.low or points.min(axis=0)),
            "high": np.rint(self.high or points.max(axis=0)),
        }

    def build_on(self, layout: Layout, fitted: Fitted) -> Term:
        size = _cells(fitted["low"], fitted["high"])
        basis = table.Table(low=constant(fitted["low"]), high=constant(fitted["high"]), size=size)
        return Term.of(table.encode, table.score, basis, np.ones(size, bool))
