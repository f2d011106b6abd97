"""The floating-point operations that each built-in stage needs for one transition.

A multiply-add counts as two, and padding as none. A kind that is not listed has no count.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastndp.core.model import Layout
from fastndp.models import MODELS
from fastndp.training.record import Training
from fastndp.values.features.base import OnPoints
from fastndp.values.features.table import Table

_SINGLE_POWER, _DOUBLE_POWER = 13, 25  # of simd.half_power


@dataclass(frozen=True)
class Operations:
    double: float
    single: float = 0.0

    def __add__(self, other: "Operations") -> "Operations":
        return Operations(self.double + other.double, self.single + other.single)


@dataclass(frozen=True)
class Sizes:
    features: int
    layout: Layout  # of the points that the features see
    rows: float  # of the menu, on average
    candidates: float


def _rbf(settings: Any, sizes: Sizes) -> Operations:
    """Score the menu in single precision, then encode the choice in double."""
    dimensions, controlled = sizes.layout.post_size, int(sizes.layout.is_controlled().sum())
    moving = controlled - (sizes.layout.action_slot >= 0)
    a_row = 2 * moving + _SINGLE_POWER + 1
    scoring = 2 * (dimensions - controlled) + sizes.rows * a_row + 2 * sizes.candidates
    encoding = 2 * dimensions + _DOUBLE_POWER
    return Operations(sizes.features * encoding, sizes.features * scoring * (sizes.candidates > 1))


def _monomials(degree: int, sizes: Sizes) -> Operations:
    """A menu of one row needs only the terms that hold the action."""
    dimensions = sizes.layout.post_size
    only_action = sizes.rows == 1 and sizes.layout.action_slot >= 0
    terms = math.comb(dimensions + degree - 1, degree - 1) if only_action else sizes.features
    scoring = sizes.rows * (2 * dimensions + 3 * terms) + 11 * sizes.candidates
    return Operations(2 * dimensions + 2 * sizes.features + scoring * (sizes.candidates > 1))


def _blocks(factoring: float, settings: Any, sizes: Sizes) -> Operations:
    """A and half of B by matrix products, and a solve a block."""
    n = sizes.features
    return Operations(3 * n**2 + 6 * n + (factoring * n**3 + 4 * n**2) / settings.block)


# Given the part's settings and the sizes.
COUNTS: dict[tuple[str, str], Callable[[Any, Sizes], Operations]] = {
    ("candidates", "retailer"): lambda model, sizes: Operations(
        model.stores * (model.store_delay + 6 * sizes.rows) + 3 * sizes.candidates
    ),
    ("candidates", "lost-sales"): lambda model, sizes: Operations(
        model.lead_time + sizes.candidates
    ),
    ("scoring", "rbf"): _rbf,
    ("scoring", "linear"): lambda settings, sizes: _monomials(1, sizes),
    ("scoring", "quadratic"): lambda settings, sizes: _monomials(2, sizes),
    ("scoring", "polynomial"): lambda settings, sizes: _monomials(settings.degree, sizes),
    ("update", "lspe"): lambda settings, sizes: Operations(
        10 * sizes.features**2 + 11 * sizes.features
    ),
    ("update", "td"): lambda settings, sizes: Operations(12 * sizes.features),
    ("update", "block-lspe"): lambda settings, sizes: _blocks(1 / 3, settings, sizes),
    ("update", "returns"): lambda settings, sizes: _blocks(1 / 3, settings, sizes),
    ("update", "lstd"): lambda settings, sizes: _blocks(2 / 3, settings, sizes),
    ("noise", "retailer"): lambda model, sizes: Operations(10 * model.stores + 20),
    ("noise", "lost-sales"): lambda model, sizes: Operations(13),
}


def _scoring(job: Training, rows: float, candidates: float) -> Operations | None:
    total = Operations(0.0)
    for each in job.settings.features:
        count = COUNTS.get(("scoring", each.model_dump()["kind"]))
        if count is None:
            return None
        sizes = Sizes(job.value.size, job.model.layout, rows, candidates)
        if isinstance(each, OnPoints):
            layout, view = each.space(job.model)
            seen_rows = candidates if view and view.action_slot < 0 else rows
            sizes = Sizes(each.count(layout.post_size), layout, seen_rows, candidates)
        total += count(each, sizes)
    return total


def count_operations(job: Training, rows: float, candidates: float) -> dict[str, Operations | None]:
    model, settings = job.model, job.settings
    sizes = Sizes(job.value.size, model.layout, rows, candidates)

    def look_up(stage: str, kind: str, part: Any, applies: bool) -> Operations | None:
        return COUNTS[stage, kind](part, sizes) if applies and (stage, kind) in COUNTS else None

    built_in = type(model) in MODELS.values()  # a user's model may have any name
    own_menu = built_in and job.value.term.candidates is None
    dense = not any(isinstance(each, Table) for each in settings.features)
    learner = settings.learner.model_dump()["kind"]
    return {
        "candidates": look_up("candidates", model.name, model, own_menu),
        "scoring": _scoring(job, rows, candidates),
        # Learners that work in blocks skip a table's zeros.
        "update": look_up("update", learner, settings.learner, dense or learner in ("lspe", "td")),
        "noise": look_up("noise", model.name, model, built_in and job.value.term.step is None),
    }
