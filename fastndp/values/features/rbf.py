"""Gaussian radial basis functions."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fastndp.core.layout import Layout
from fastndp.core.model import ModelBase
from fastndp.core.operations import Operations
from fastndp.errors import InputError
from fastndp.support.schema import AsList, Positive, PositiveCount, Real, key
from fastndp.values.features.base import Fitted, OnPoints, Term, spreads, standardisation
from fastndp_kernels.lowlevel.arrays import Floats2, constant, round_up, zeros
from fastndp_kernels.values import gaussians

_TABLE_CELLS = 2**20
_SINGLE_POWER, _DOUBLE_POWER = 13, 25  # operations in simd.half_power
_SINGLE_ROUNDING = 2.0**-24


def _tiles(columns: np.ndarray, lanes: int, dtype: type) -> np.ndarray:
    """[row, Gaussian] to [tile, row, lane]."""
    padded = np.zeros((len(columns), round_up(columns.shape[1], lanes)))
    padded[:, : columns.shape[1]] = columns
    tiles = padded.reshape(len(columns), padded.shape[1] // lanes, lanes)
    return constant(tiles.swapaxes(0, 1), dtype)


def _twins(columns: np.ndarray) -> np.ndarray:
    """For each column, the first that is exactly like it."""
    firsts: dict[bytes, int] = {}
    return np.array([firsts.setdefault(each.tobytes(), at) for at, each in enumerate(columns.T)])


def _groups(layout: Layout, alike: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coordinates in the kernel's order; where each group begins; and the groups' roles.

    A role is 0 if all candidates share the group, 2 for the action slot, and 1 otherwise.
    """
    roles = layout.is_controlled() + 1 * (np.arange(layout.post_size) == layout.action_slot)
    twins = _twins(np.vstack([alike, roles]))
    members = np.lexsort((twins, roles))
    firsts = np.flatnonzero(np.diff(twins[members], prepend=-1))
    return members, firsts, roles[members[firsts]]


class Rbf(OnPoints):
    """exp(-|point - centre|² / (2 width²)) for each centre."""

    kind: Literal["rbf"] = "rbf"
    gaussians: PositiveCount = key(63, "how many centres to draw")
    centres: Literal["visited", "normal", "independent"] = key(
        "visited",
        "draw them among the visited states, from a normal law fitted to those, "
        "or from such a law for each coordinate",
    )
    at: Annotated[Annotated[list[list[Real]], Field(min_length=1)] | None, AsList] = key(
        None, "centres of your own, one a row, in place of drawn ones"
    )
    width: Positive | None = key(None, "default: from the spread of the visited states")
    standardise: bool | None = key(
        None, "measure each coordinate in its own spread; default: unless width or at is given"
    )
    symmetric: bool = key(False, "first average each visited state over interchangeable parts")

    def fit(self, model: ModelBase, posts: Floats2, rng: np.random.Generator) -> Fitted:
        return super().fit(model, model.symmetrised(posts) if self.symmetric else posts, rng)

    def count(self, dimensions: int) -> int:
        if self.at and any(len(centre) != dimensions for centre in self.at):
            raise InputError(f"features.at: each centre must have {dimensions} numbers")
        return len(self.at) if self.at else self.gaussians

    def operations(self, model: ModelBase, rows: float, candidates: float) -> Operations | None:
        layout, summary = self.space(model)
        if summary or self.at or not self.symmetric or self.centres == "independent":
            return super().operations(model, rows, candidates)
        # Interchangeable coordinates cost as much as one.
        alike = model.symmetrised(np.random.default_rng(0).random((2, layout.post_size)))
        roles = _groups(layout, alike)[2]
        slot = len(roles) - 1 if layout.action_slot >= 0 else -1
        merged = Layout(len(roles), 1, 1, slot, tuple(np.flatnonzero(roles)))
        return self.operations_on(merged, rows, candidates)

    def operations_on(self, layout: Layout, rows: float, candidates: float) -> Operations:
        """The menu is scored in single precision, and the choice encoded in double."""
        dimensions, controlled = layout.post_size, int(layout.is_controlled().sum())
        a_row = 2 * (controlled - (layout.action_slot >= 0)) + _SINGLE_POWER + 1
        scoring = 2 * (dimensions - controlled) + rows * a_row + 2 * candidates
        count, encoding = self.count(dimensions), 2 * dimensions + _DOUBLE_POWER
        return Operations(count * encoding, count * scoring * (candidates > 1))

    def fit_points(self, points: Floats2, layout: Layout, rng: np.random.Generator) -> Fitted:
        mean, std = standardisation(points)["mean"], points.std(axis=0)
        if self.at:
            centres = np.array(self.at)
        elif self.centres == "normal":
            covariance = np.atleast_2d(np.cov(points, rowvar=False))
            centres = rng.multivariate_normal(
                mean, covariance, self.gaussians, check_valid="ignore"
            )[:, _twins(points)]  # rounding would part what the law keeps together
        elif self.centres == "independent":
            centres = rng.normal(mean, std, (self.gaussians, len(mean)))
        else:
            distinct = np.unique(
                points[rng.permutation(len(points))[: 50 * self.gaussians]], axis=0
            )
            centres = rng.choice(distinct, self.gaussians, replace=len(distinct) < self.gaussians)
        is_standard = not (self.width or self.at) if self.standardise is None else self.standardise
        units = spreads(points) if is_standard else np.zeros(len(std))
        units[units == 0] = np.inf if is_standard else 1.0
        width = self.width or 1.25 * math.sqrt(np.sum((std / units) ** 2)) or 1.0
        actions = points[:, layout.action_slot]
        return {
            "centres": centres,
            "width": np.array(width),
            "mean": mean,
            "stretch": 1 / units,
            "action_range": np.array([actions.min(), actions.max()]),
        }

    def build_on(self, layout: Layout, fitted: Fitted) -> Term:
        origin, slot = fitted["mean"], layout.action_slot
        scale = math.log2(math.e) / (2 * float(fitted["width"]) ** 2)
        stretch = fitted.get("stretch", np.ones(len(origin)))  # format 1 has none
        centres = ((fitted["centres"] - origin) * stretch).T
        members, firsts, roles = _groups(layout, np.vstack([centres.T, origin, stretch]))
        leaders = members[firsts]
        slopes = -2 * scale * (centres * stretch[:, None])[leaders]
        count, coordinates = centres.shape[1], np.arange(len(origin))
        offsets = scale * np.sum(centres**2, axis=0, keepdims=True)
        without_action = scale * np.sum(centres[coordinates != slot] ** 2, axis=0, keepdims=True)

        # The table reaches past the pilot's actions; beyond it, candidates are scored in full.
        low, high = np.round(fitted["action_range"])
        margin = np.ceil((high - low) / 2) + 16
        actions = low - margin + np.arange(min(high - low + 2 * margin, _TABLE_CELLS // count))
        exponents = scale * ((actions[:, None] - origin[slot]) * stretch[slot] - centres[slot]) ** 2
        factors = 0.5 ** np.minimum(exponents, 40) if slot >= 0 else np.ones((1, count))

        double, single = gaussians.DOUBLE_LANES, gaussians.SINGLE_LANES
        basis = gaussians.Gaussians(
            count=count,
            members=constant(members, np.int64),
            firsts=constant(np.append(firsts, len(members)), np.int64),
            fixed=int(sum(roles < 1)),
            moving=int(sum(roles < 2)),
            origin=constant(origin[leaders]),
            metric=constant(scale * stretch[leaders] ** 2),
            offsets=_tiles(offsets, double, np.float64).ravel(),
            slopes=_tiles(slopes, double, np.float64),
            single_offsets=_tiles(without_action, single, np.float32).ravel(),
            single_slopes=_tiles(slopes, single, np.float32),
            action_factors=_tiles(factors, single, np.float32),
            first_action=low - margin,
            # Rounding grows with the terms of the exponent and with their number. Wide
            # Gaussians have small exponents, but their errors are alike and add up.
            relative_error=_SINGLE_ROUNDING
            * max(4 + offsets.max() * (2 + math.sqrt(len(origin))), 10),
            totals=zeros(len(firsts)),
            row_totals=zeros((layout.max_rows, len(firsts) + 1), np.float32),
            values=zeros(round_up(count, double)),
            weights=zeros(round_up(count, single), np.float32),
            shared=zeros(single, np.float32),
            rows=zeros((layout.max_rows, single), np.float32),
            places=zeros(layout.max_candidates, np.int32),
        )
        return Term.of(gaussians.encode, gaussians.score, basis, np.ones(count, bool))
