"""A line of failure-prone machines, each with an output buffer."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fastndp.core.layout import Layout
from fastndp.core.model import LevelRange, Spaces
from fastndp.core.policy import Policy
from fastndp.core.summary import CompiledSummary
from fastndp.core.translation import Rule, Translation, counts
from fastndp.models.built_in import BuiltIn, action_rule_of, dynamics_of, parts_with_fill_rate
from fastndp.support.schema import Count, Fraction, NonNegative, key
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, aligned, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure, Struct
from fastndp_kernels.models.charges import TALLY
from fastndp_kernels.models.machines import actions as action_kernels
from fastndp_kernels.models.machines import dynamics as kernels
from fastndp_kernels.models.machines import features

_MOST_MACHINES = 16  # a decision has up to 2^machines candidates
_LARGEST_BUFFER = 1000
_MOST_PARTS = 24  # that the echelon features tell apart
_FLIPS = 0.05  # flags that the noise flips in a day


def _rules(machines: int, buffer: int, most: int, words: str) -> list[Rule]:
    stocks, flags = np.arange(2 * machines).reshape(2, -1)
    full = Rule(f"a buffer holds at most {buffer}", stocks, high=buffer)
    return [counts(range(2 * machines)), full, Rule(words, flags, high=most)]


@cache
def _post_rules(machines: int, buffer: int) -> Translation:
    words = "each mode must be 0 (down), 1 (idle) or 2 (worked)"
    return Translation(2 * machines, 1, _rules(machines, buffer, kernels.WORKED, words))


class Machines(BuiltIn):
    """A line of failure-prone machines with buffers. docs/machines.md has the definition.

    Parameters
    ----------
    machines, buffer : int, default 8 and 2
        The machines in the line, and the most parts in a buffer.
    failure_working, failure_idle, repair : float, default 0.05, 0.01 and 0.3
        Daily chances.
    demand_probability : float, default 0.5
    holding_cost, shortage_cost : float, default 1 and 40
    controls : "all" or "release", optional
        The candidates of a learned policy.

    Examples
    --------
    >>> round(fastndp.solve(fastndp.Machines(machines=2)).cost, 4)
    3.4836
    """

    control_keys = ("machines", "buffer")

    name: Literal["machines"] = "machines"
    machines: Annotated[Count, Field(ge=1, le=_MOST_MACHINES)] = key(8, "machines in the line")
    buffer: Annotated[Count, Field(ge=1, le=_LARGEST_BUFFER)] = key(2, "most parts in a buffer")
    failure_working: Fraction = key(0.05, "chance that a machine fails on a day that it works")
    failure_idle: Fraction = key(0.01, "chance that it fails on an idle day")
    repair: Fraction = key(0.3, "chance that a down machine is repaired")
    demand_probability: Fraction = key(0.5, "chance that a part is demanded")
    holding_cost: NonNegative = key(1.0, "a part left in any buffer at the end of a day")
    shortage_cost: NonNegative = key(40.0, "a sale lost")
    controls: Literal["all", "release"] | None = key(
        None, "all, or release (later machines work whenever they may); training's default: release"
    )

    @property
    def state_size(self) -> int:
        return 2 * self.machines

    @property
    def layout(self) -> Layout:
        count = 2 if self.controls == "release" else 2**self.machines
        return Layout(self.state_size, count, count)

    @property
    def warmup(self) -> int:
        slowest = max(min(self.repair, self.demand_probability), 0.005)
        return 100 + math.ceil(2 * self.machines * min(self.buffer, 20) / slowest)

    def params(self) -> kernels.Machines:
        return kernels.Machines(
            machines=self.machines,
            buffer=self.buffer,
            demand_probability=self.demand_probability,
            holding_cost=self.holding_cost,
            shortage_cost=self.shortage_cost,
            up_next=constant([self.repair, 1 - self.failure_idle, 1 - self.failure_working]),
            tally=zeros(len(TALLY)),
        )

    def dynamics(self) -> Dynamics:
        return dynamics_of(kernels.start, kernels.step, self.params())

    def mean_dynamics(self) -> Dynamics:
        return dynamics_of(kernels.start, kernels.mean_step, self.params())

    def spaces(self) -> Spaces:
        rule = action_rule_of(action_kernels, self.params(), [1] * self.machines)
        return Spaces(rule, (0, np.repeat([self.buffer, 1], self.machines)))

    def candidates(self) -> Closure:
        listing = kernels.releases if self.controls == "release" else kernels.candidates
        return Closure(listing, self.params())

    def with_control_ranges(self, levels: Floats) -> Self:
        return self.with_keys({"controls": self.controls or "release"})

    def outcomes(self) -> tuple[Closure, int]:
        return Closure(kernels.outcomes, self.params()), 2 << self.machines

    def level_range(self) -> LevelRange:
        high = np.full(self.machines, self.buffer)
        return LevelRange(np.minimum(high, 2), high)

    def baseline(self, levels: ArrayLike) -> Policy:
        rule = kernels.Thresholds(model=self.params(), levels=aligned(levels))
        return Policy.from_parts(self, "threshold", Closure(kernels.thresholds, rule), rule.levels)

    def noises(self, levels: Floats) -> Mapping[str, Callable[[], Closure]]:
        count = 1 if self.controls == "release" else self.machines
        flips = kernels.Flips(model=self.params(), probability=_FLIPS / count, machines=count)
        return {"flags": lambda: Closure(kernels.flip, flips)}

    def _summary(self, encode: object, score: object, data: Struct, count: int) -> CompiledSummary:
        return CompiledSummary(Closure(encode, data), count, score=Closure(score, data))

    def _pairs(self) -> CompiledSummary:
        size, width = self.machines, 2 * self.buffer + 1
        pairs = features.Pairs(
            model=self.params(),
            width=width,
            plain=zeros(size, np.int64),
            scaled=zeros(size, np.int64),
            stocked=zeros(size),
            chance=zeros(size),
        )
        count = size * width + math.comb(size, 2) * width**2
        return self._summary(features.encode_pairs, features.score_pairs, pairs, count)

    def _echelons(self) -> CompiledSummary:
        most = min(self.machines + 2 * self.buffer, _MOST_PARTS)
        terms = features.ECHELON_TERMS * self.machines
        echelons = features.Echelons(
            model=self.params(), most=most, places=zeros(terms, np.int64), values=zeros(terms)
        )
        widths = np.minimum(self.buffer * np.arange(self.machines + 1), most) + 1
        count = int(2 * widths[1:].sum() + widths[:-1].sum()) + 4 * self.machines
        return self._summary(features.encode_echelons, features.score_echelons, echelons, count)

    def own_summaries(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        return {"echelons": self._echelons, "pairs": self._pairs}

    def defaults(self) -> dict[str, Any]:
        return {
            "transitions": 400_000,
            "features": {"kind": "custom", "on": "echelons"},
            "learner": {"block": 5000, "ridge": 1.0},
            "baseline": {"steps": 400_000},
            "validation": {"every": 100_000, "paths": 10, "steps": 20_000},
            "search": {"generations": 30, "paths": 2, "steps": 10_000, "spread": 0.015},
        }

    def exact_form(self) -> Any:
        from fastndp.models.machines.exact import Form  # only when it is wanted

        return Form(self)

    def _numbered(self, *words: str) -> list[str]:
        return [f"{word} {number + 1}" for word in words for number in range(self.machines)]

    @property
    def state_names(self) -> list[str]:
        return self._numbered("stock", "up")

    @property
    def action_names(self) -> list[str]:
        return self._numbered("work")

    def measures(self, states: Floats2, actions: Floats2) -> dict[str, np.ndarray]:
        stocks, up = np.hsplit(states, 2)
        return {"parts in the line": stocks.sum(axis=1), "machines up": up.sum(axis=1)}

    def figure_axes(self) -> list[tuple[tuple[str, ...], str]]:
        return [(("parts in the line", "machines up"), "work 1")]

    @property
    def cost_parts(self) -> tuple[str, ...]:
        return TALLY[:-2]

    def parts(self, tally: Floats) -> dict[str, float]:
        return parts_with_fill_rate(TALLY, tally)

    def translation(self) -> Translation:
        rules = _rules(
            self.machines, self.buffer, 1, "each machine's flag must be 0 (down) or 1 (up)"
        )
        to_action = Closure(action_kernels.to_action, self.params())
        return Translation(self.state_size, self.machines, rules, to_action=to_action)

    def require_posts(self, posts: Floats2) -> None:
        _post_rules(self.machines, self.buffer).states(posts)
