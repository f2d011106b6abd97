"""Demand that follows a law."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, pdtr

from fastndp.errors import InputError
from fastndp.models.network.sites import Sites
from fastndp_kernels.engine.streams import guide_table
from fastndp_kernels.lowlevel.arrays import constant, zeros
from fastndp_kernels.models.network import dynamics as kernels

_MOST_VALUES = 2**23  # in all tables


@dataclass(frozen=True)
class Demand:
    """By site."""

    laws: np.ndarray
    means: np.ndarray
    stds: np.ndarray
    correlation: float

    @classmethod
    def of(cls, sites: Sites, usual_law: str, correlation: float) -> "Demand":
        laws = np.array([law or usual_law for law in sites.laws.tolist()])
        means, given = sites.column("demand_mean"), sites.column("demand_std")
        stds, sells = np.where(laws == "poisson", np.sqrt(means), given), means > 0
        rules = {
            "has no customers and no demand_mean: give one, or give sales": (
                np.isnan(means) & (sites.customers == 0)
            ),
            "needs a demand_std": sells & np.isnan(stds),
            "has a demand_std that Poisson demand cannot have: leave it empty": (
                sells & (np.abs(given - stds) > 0.01 * stds)
            ),
            "needs a demand_std above √demand_mean, for a negative binomial law": (
                sells & (laws == "negative-binomial") & (stds**2 <= means)
            ),
        }
        for rule, is_broken in rules.items():
            for name in sites.names[is_broken].tolist():
                raise InputError(f"sites: {name!r} {rule}")
        if len(sites.special_items):
            raise InputError("sites: it has rows for items, which need a table of sales")
        found = cls(
            np.where(sells, laws, ""), np.nan_to_num(means), np.where(sells, stds, 0), correlation
        )
        if 1 + (np.sum(found.laws == "normal") - 1) * correlation < 0:
            raise InputError("correlation: so many normal demands cannot be so much opposed")
        if found._width * len(found._counted) > _MOST_VALUES:
            raise InputError("sites: demand is too large or too variable for its law; use normal")
        return found

    @property
    def _counted(self) -> np.ndarray:
        return np.flatnonzero(~np.isin(self.laws, ["", "normal"]))

    @property
    def _ranges(self) -> np.ndarray:
        """Of the counts that are not vanishingly unlikely."""
        means, stds = self.means[self._counted], self.stds[self._counted]
        return np.floor(
            [np.maximum(means - 10 * stds, 0), means + 10 * stds + 30 * stds**2 / means]
        )

    @property
    def _width(self) -> int:
        return int(np.ptp(self._ranges, axis=0).max(initial=0)) + 1

    def echelon(self, sites: Sites) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of the demand at each site and all below it."""
        normal = self.stds * (self.laws == "normal")
        sums = np.pad(
            [self.means, self.stds**2 - self.correlation * normal**2, normal], ((0, 0), (0, 1))
        )
        for site in sites.order[::-1]:
            sums[:, sites.supplier[site]] += sums[:, site]
        return sums[0, :-1], np.sqrt(np.maximum(sums[1] + self.correlation * sums[2] ** 2, 0))[:-1]

    def kernel(self, whole: bool) -> kernels.Laws:
        counted, least, means = self._counted, self._ranges[0], self.means.copy()
        kinds = np.where(self.laws == "normal", kernels.NORMAL, kernels.NO_DEMAND)
        kinds[counted], means[counted] = range(len(counted)), least
        below = np.ones((max(len(counted), 1), self._width))
        for row, site in enumerate(counted):
            values, mean = least[row] + np.arange(self._width), self.means[site]
            chance = mean / self.stds[site] ** 2
            if self.laws[site] == "poisson":
                below[row] = pdtr(values, mean)
            else:
                below[row] = betainc(mean * chance / (1 - chance), values + 1, chance)
        apart, normals = math.sqrt(1 - self.correlation), max(np.sum(kinds == kernels.NORMAL), 1)
        return kernels.Laws(
            kinds=constant(kinds, np.int64),
            tables=guide_table(np.diff(below, prepend=0), bucket_bits=8),
            means=constant(means),
            stds=constant(self.stds),
            apart=apart,
            together=(math.sqrt(1 + (normals - 1) * self.correlation) - apart) / normals,
            whole=whole,
            drawn=zeros(len(kinds)),
        )
