"""What every kind of feature map provides."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastndp.core.failures import kernel_errors
from fastndp.core.layout import Layout
from fastndp.core.model import ModelBase
from fastndp.core.operations import Operations
from fastndp.core.summary import CompiledSummary
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.schema import Schema, key
from fastndp_kernels.engine import interfaces
from fastndp_kernels.lowlevel.arrays import Floats, Floats2
from fastndp_kernels.lowlevel.structs import Closure, Struct
from fastndp_kernels.values import combine

Fitted = dict[str, np.ndarray]  # what a feature map takes from the pilot run; saved with the run


@dataclass(frozen=True)
class Term:
    """A compiled feature map."""

    encode: Closure
    score: Closure | None  # None if `candidates` leaves nothing to score
    affects_decisions: np.ndarray  # for each feature, whether its weight can change a decision
    # Given the padded weights, lists the best control, in place of the model's candidates.
    candidates: Callable[[Floats], Closure] | None = None
    # A step with less noise in its cost and the same long-run average, for training.
    step: Closure | None = None

    @classmethod
    def of(
        cls, encode: object, score: object, data: Struct, affects_decisions: np.ndarray
    ) -> "Term":
        return cls(Closure(encode, data), Closure(score, data), affects_decisions)

    def kernel(self, constant: bool = False) -> interfaces.Features:
        return interfaces.Features(encode=self.encode, score=self.score, constant=constant)

    def joined(self, other: "Term") -> "Term":
        pair = combine.Pair(
            first=self.kernel(), second=other.kernel(), split=len(self.affects_decisions)
        )
        affects_decisions = np.concatenate([self.affects_decisions, other.affects_decisions])
        term = Term.of(combine.encode_pair, combine.score_pair, pair, affects_decisions)
        return replace(term, step=self.step or other.step)


def require_feature_count(count: float) -> None:
    if count > limits.FEATURES:
        raise InputError(f"features: {count:,.0f} features; the limit is {limits.FEATURES:,}")


class FeatureSettings(Schema):
    constant: bool = key(True, "put a constant feature first")

    def chooses_controls(self, model: ModelBase) -> bool:
        """Whether its term has `candidates`."""
        return False

    def operations(self, model: ModelBase, rows: float, candidates: float) -> Operations | None:
        """Of scoring a menu of so many rows and candidates, and encoding the choice; if known."""
        return None

    def check(self, model: ModelBase) -> None:
        """Refuse, before any work, what cannot suit this model."""

    def fit(self, model: ModelBase, posts: Floats2, rng: np.random.Generator) -> Fitted:
        """`posts` are the post-decision states that the pilot run visited."""
        return {}

    @abstractmethod
    def build(self, model: ModelBase, fitted: Fitted) -> Term: ...


def encode_rows(encode: Closure, posts: Floats2, size: int) -> Floats2:
    result = np.zeros((len(posts), size))
    with kernel_errors():
        combine.apply_to_rows(combine.Function(function=encode, values=np.zeros(0)), posts, result)
    return result


class OnPoints(FeatureSettings):
    """Features of a point: the post-decision state, or a summary of it."""

    on: str | None = key(None, "one of the model's summaries; default: the post-decision state")

    @abstractmethod
    def count(self, dimensions: int) -> int:
        """The number of features, as far as it is known before the pilot run."""

    @abstractmethod
    def fit_points(self, points: Floats2, layout: Layout, rng: np.random.Generator) -> Fitted: ...

    @abstractmethod
    def build_on(self, layout: Layout, fitted: Fitted) -> Term: ...

    def operations_on(self, layout: Layout, rows: float, candidates: float) -> Operations | None:
        return None

    def operations(self, model: ModelBase, rows: float, candidates: float) -> Operations | None:
        layout, summary = self.space(model)
        unshared = summary and summary.action_slot < 0
        return self.operations_on(layout, candidates if unshared else rows, candidates)

    def space(self, model: ModelBase) -> tuple[Layout, CompiledSummary | None]:
        layout = model.layout
        name = self.on or model.default_summary
        if name is None:
            return layout, None
        summary = model.summary(name)
        rows = layout.max_rows if summary.action_slot >= 0 else layout.max_candidates
        return Layout(
            summary.size, layout.max_candidates, rows, summary.action_slot, summary.controlled
        ), summary

    def check(self, model: ModelBase) -> None:
        require_feature_count(self.count(self.space(model)[0].post_size))

    def fit(self, model: ModelBase, posts: Floats2, rng: np.random.Generator) -> Fitted:
        layout, summary = self.space(model)
        points = posts if summary is None else encode_rows(summary.encode, posts, summary.size)
        return self.fit_points(points, layout, rng)

    def build(self, model: ModelBase, fitted: Fitted) -> Term:
        layout, summary = self.space(model)
        if len(fitted["low" if "low" in fitted else "mean"]) != layout.post_size:
            raise InputError("model: its states or summaries have changed size since training")
        inner = self.build_on(layout, fitted)
        if summary is None:
            return inner
        outer = combine.Summarised(summary=summary.encode, inner=inner.kernel(), menu=layout.menu())
        return Term.of(
            combine.encode_summarised, combine.score_summarised, outer, inner.affects_decisions
        )


def standardisation(points: Floats2) -> Fitted:
    std = points.std(axis=0)
    return {"mean": points.mean(axis=0), "std": np.where(np.ptp(points, axis=0) > 0, std, 1.0)}


def spreads(points: Floats2) -> Floats:
    """Each coordinate's deviation, but no less than a 16th of its range: a rare flag stays mild."""
    ranges = np.ptp(points, axis=0)
    return np.maximum(points.std(axis=0) * (ranges > 0), ranges / 16)
