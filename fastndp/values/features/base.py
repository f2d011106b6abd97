"""What every kind of feature map provides."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fastndp.core.model import CompiledSummary, Layout, ModelBase
from fastndp.core.policy import kernel_errors
from fastndp.core.usercode import compile_summary
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.schema import Schema, key, unknown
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

    chooses_controls: ClassVar[bool] = False  # whether its term has `candidates`

    def check(self, model: ModelBase) -> None:
        """Refuse, before any work, what cannot suit this model."""

    def fit(self, model: ModelBase, posts: Floats2, rng: np.random.Generator) -> Fitted:
        """`posts` are the post-decision states that the pilot run visited."""
        return {}

    @abstractmethod
    def build(self, model: ModelBase, fitted: Fitted) -> Term: ...


def find_view(model: ModelBase, name: str) -> CompiledSummary:
    if name in model.summaries():
        summary = model.summaries()[name]
        return CompiledSummary(compile_summary(name, summary, model.params()), summary.size)
    if name not in model.views():
        known = [*model.views(), *model.summaries()]
        raise InputError(f"features.on: {unknown('summary', name, known)}")
    return model.views()[name]()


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

    def space(self, model: ModelBase) -> tuple[Layout, CompiledSummary | None]:
        layout = model.layout
        name = self.on or model.default_summary
        if name is None:
            return layout, None
        view = find_view(model, name)
        rows = layout.max_rows if view.action_slot >= 0 else layout.max_candidates
        return Layout(
            view.size, layout.max_candidates, rows, view.action_slot, view.controlled
        ), view

    def check(self, model: ModelBase) -> None:
        require_feature_count(self.count(self.space(model)[0].post_size))

    def fit(self, model: ModelBase, posts: Floats2, rng: np.random.Generator) -> Fitted:
        layout, view = self.space(model)
        points = posts if view is None else encode_rows(view.encode, posts, view.size)
        return self.fit_points(points, layout, rng)

    def build(self, model: ModelBase, fitted: Fitted) -> Term:
        layout, view = self.space(model)
        if len(fitted["low" if "low" in fitted else "mean"]) != layout.post_size:
            raise InputError("model: its states or summaries have changed size since training")
        inner = self.build_on(layout, fitted)
        if view is None:
            return inner
        outer = combine.Summarised(summary=view.encode, inner=inner.kernel(), menu=layout.menu())
        return Term.of(
            combine.encode_summarised, combine.score_summarised, outer, inner.affects_decisions
        )


def standardisation(points: Floats2) -> Fitted:
    std = points.std(axis=0)
    return {"mean": points.mean(axis=0), "std": np.where(np.ptp(points, axis=0) > 0, std, 1.0)}
