"""Linear, quadratic and higher polynomial features."""

import itertools
import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fastndp.core.layout import Layout
from fastndp.core.operations import Operations
from fastndp.support.schema import PositiveCount, key
from fastndp.values.features.base import Fitted, OnPoints, Term, standardisation
from fastndp_kernels.lowlevel.arrays import Floats2, constant, zeros
from fastndp_kernels.values import polynomial


def ordered_monomials(layout: Layout, degree: int) -> list[tuple[int, ...]]:
    """Each monomial's factors, the constant first. The action is not among them."""
    others = [j for j in range(layout.post_size) if j != layout.action_slot]
    return [
        factors
        for each in range(degree + 1)
        for factors in itertools.combinations_with_replacement(others, each)
    ]


class _Monomials(OnPoints):
    standardise: bool = key(True, "centre and scale each coordinate as the pilot run found it")

    def _degree(self) -> int:
        raise NotImplementedError

    def count(self, dimensions: int) -> int:
        return math.comb(dimensions + self._degree(), dimensions) - 1

    def operations_on(self, layout: Layout, rows: float, candidates: float) -> Operations:
        """A menu of one row needs only the terms that hold the action."""
        dimensions, degree, count = layout.post_size, self._degree(), self.count(layout.post_size)
        only_action = rows == 1 and layout.action_slot >= 0
        terms = math.comb(dimensions + degree - 1, degree - 1) if only_action else count
        scoring = rows * (2 * dimensions + 3 * terms) + 11 * candidates
        return Operations(2 * dimensions + 2 * count + scoring * (candidates > 1))

    def fit_points(self, points: Floats2, layout: Layout, rng: np.random.Generator) -> Fitted:
        if self.standardise:
            return standardisation(points)
        return {"mean": np.zeros(layout.post_size), "std": np.ones(layout.post_size)}

    def build_on(self, layout: Layout, fitted: Fitted) -> Term:
        degree, slot = self._degree(), layout.action_slot
        monomials, others = ordered_monomials(layout, degree), layout.post_size - (slot >= 0)
        index = {factors: at for at, factors in enumerate(monomials)}
        powers = range(degree + 1 if slot >= 0 else 1)
        widths = [math.comb(others + degree - power, degree - power) for power in powers]
        basis = polynomial.Polynomial(
            origin=constant(fitted["mean"]),
            scale=constant(1 / fitted["std"]),
            action_slot=slot,
            parents=constant([index[factors[:-1]] for factors in monomials], np.int64),
            factors=constant([factors[-1] if factors else 0 for factors in monomials], np.int64),
            widths=constant(widths, np.int64),
            standard=zeros(layout.post_size),
            monomials=zeros(len(monomials)),
            coefficients=zeros(polynomial.MAX_DEGREE + 1),
        )
        controlled = layout.is_controlled()
        affects_decisions = [bool(controlled[list(factors)].any()) for factors in monomials[1:]]
        affects_decisions += [True] * sum(widths[1:])
        return Term.of(
            polynomial.encode, polynomial.score, basis, np.array(affects_decisions, bool)
        )


class Linear(_Monomials):
    kind: Literal["linear"] = "linear"

    def _degree(self) -> int:
        return 1


class Quadratic(_Monomials):
    kind: Literal["quadratic"] = "quadratic"

    def _degree(self) -> int:
        return 2


class Polynomial(_Monomials):
    kind: Literal["polynomial"] = "polynomial"
    degree: Annotated[PositiveCount, Field(le=polynomial.MAX_DEGREE)] = key(3, "highest degree")

    def _degree(self) -> int:
        return self.degree
