"""The functions that users may write: their arguments, and how each plugs into the loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastndp.core.summary import CompiledSummary, Summary
from fastndp.core.usercode import compile_function, require_function
from fastndp.errors import InputError
from fastndp.support.schema import Count, PositiveCount, parsed
from fastndp_kernels.engine import guards, interfaces
from fastndp_kernels.engine.outcomes import ListOutcomes
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import Closure, Struct


@dataclass(frozen=True)
class Role:
    arguments: str
    interface: Any  # the type of the field that it fills
    result: str = "nothing"


ROLES = {
    "start": Role("p, rng, state", interfaces.Start),
    "candidates": Role("p, state, menu", interfaces.Candidates),
    "step": Role("p, post, rng, state", interfaces.Step, "(cost, ended)"),
    "perturb": Role("p, state, post, scale, rng", interfaces.Perturb, "a cost"),
    "danger": Role("p, state", interfaces.Danger, "a number"),
    "outcomes": Role("p, post, listed", ListOutcomes),
    "summary": Role("p, post, out", interfaces.Encode),
    "score": Role("p, menu, weights", guards.OwnScore),
    "decide": Role("p, state, weights, menu", guards.OwnDecide),
}


@dataclass(frozen=True)
class Binder:
    """Compiles functions on one `params`, so that they share its scratch arrays."""

    params: Struct
    episodic: bool
    adapt: Callable[[str, Any], Any] = lambda role, function: function

    def __call__(self, role: str, function: Any, name: str | None = None) -> Closure:
        wanted, name = ROLES[role], name or role
        require_function(name, wanted.arguments, function)
        adapted = self.adapt(role, function)
        return compile_function(name, adapted, self.params, wanted.interface, wanted.result)

    def step(self, function: Any, name: str) -> Closure:
        guard = guards.Stepping(step=self("step", function, name), episodic=self.episodic)
        return Closure(guards.step, guard)

    def summary(self, name: str, summary: Summary) -> CompiledSummary:
        title = f"summary {name!r}"
        size = parsed(f"model: the size of {title}", PositiveCount, summary.size)
        slot = parsed(f"{title}: action_slot", Count | None, summary.action_slot)
        listed = None if summary.controlled is None else list(summary.controlled)
        controlled = parsed(f"{title}: controlled", tuple[Count, ...] | None, listed)
        if max((slot or 0, *(controlled or ()))) >= size:
            raise InputError(f"{title}: action_slot and controlled must be below its size")
        encode = guards.Summarising(summary=self("summary", summary.function, title))
        score = summary.score and guards.Scoring(score=self("score", summary.score), size=size)
        own_rule = summary.decide and self("decide", summary.decide)

        def decide(weights: Floats, first: int) -> Closure:
            assert own_rule
            data = guards.Deciding(decide=own_rule, weights=weights, first=first, size=size)
            return Closure(guards.decide, data)

        return CompiledSummary(
            Closure(guards.summarise, encode),
            size,
            -1 if slot is None else slot,
            controlled,
            Closure(guards.score, score) if score else None,
            self.step(summary.step, f"the step of {title}") if summary.step else None,
            decide if own_rule else None,
        )
