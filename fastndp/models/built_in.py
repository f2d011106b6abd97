"""What the built-in models share."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from fastndp.core.mistakes import blaming, check_summary
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy, choices_under
from fastndp.core.roles import Binder
from fastndp.core.simulation import random_walk
from fastndp.core.summary import CompiledSummary, Summary
from fastndp.core.translation import Translation, counts, require_states
from fastndp.core.usercode import fingerprint
from fastndp.errors import InputError
from fastndp.models import FOLDERS, model_class
from fastndp.models.benchmarks import NAMES
from fastndp.support.schema import Schema, named_errors, spelled, unknown
from fastndp_kernels.engine.actions import ActionRule
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.engine.loop import Log
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure, Struct, run_closure

_CHECKED_STEPS = 150


@cache
def _counts_of(size: int) -> Translation:
    return Translation(size, 1, [counts(range(size))])


class BuiltIn(Schema, ModelBase):
    """A model whose keys are validated settings."""

    control_keys: ClassVar[tuple[str, ...]]  # those that decide which controls are feasible
    _summaries: dict[str, Summary] = PrivateAttr(default_factory=dict)
    _own_baseline: Any = PrivateAttr(None)

    def __init__(self, **keys: Any) -> None:
        with named_errors("model"):
            super().__init__(**keys)
        self._read()
        _ = self.layout  # refuses sizes beyond the limits

    def _read(self) -> None:
        """Take in any tables that its keys name."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BuiltIn) and self.keys() == other.keys()

    def keys(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        changed = type(self)(**{**self.keys(), **changes})
        changed._summaries, changed._own_baseline = self._summaries, self._own_baseline
        return changed

    @classmethod
    def restored(cls, keys: Mapping[str, Any], data: Mapping[str, np.ndarray]) -> Self:
        """From what its `keys` and `data` gave."""
        return cls(**keys)

    def params(self) -> Any:
        """The struct that the model's kernels, and users' summaries, receive first."""
        raise NotImplementedError

    def accepts(self, policy: Policy) -> bool:
        other = policy.model
        return type(other) is type(self) and all(
            getattr(other, name) == getattr(self, name) for name in self.control_keys
        )

    def action_rule(self, like: Policy | None = None) -> ActionRule:
        return self.spaces().rule

    def require_posts(self, posts: Floats2) -> None:
        _counts_of(posts.shape[1]).states(posts)
        require_states(posts <= 2.0**53, "must be finite")

    def own_summaries(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        return {}

    def summaries(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        def compiled(name: str) -> CompiledSummary:
            return Binder(self.params(), self.episodic).summary(name, self._summaries[name])

        return {
            **self.own_summaries(),
            **{name: partial(compiled, name) for name in self._summaries},
        }

    def with_summaries(self, **summaries: Summary) -> Self:
        """This model with your own summaries, which features can then name."""
        for name in (name for name, each in summaries.items() if not isinstance(each, Summary)):
            raise InputError(f"{name}: should be a fastndp.Summary(function, size)")
        changed = self.with_keys({})
        changed._summaries = {**self._summaries, **summaries}
        return changed

    def user_code(self) -> dict[str, Summary]:
        return self._summaries

    def code(self) -> str | None:
        given = {name: each.given() for name, each in self._summaries.items()}
        return fingerprint(given) if given else None

    def check(self) -> None:
        if self._summaries:
            log = random_walk(self, _CHECKED_STEPS).log
            for name in self._summaries:
                check_summary(name, summary := self.summary(name), log.posts)
                self._check_moves(f"summary {name!r}", summary, log)

    def _check_moves(self, title: str, summary: CompiledSummary, log: Log) -> None:
        """Our kernels trust their states, and a summary's own rule and step make some."""
        if summary.decide:
            weights = np.random.default_rng(0).standard_normal(summary.size)
            rule = Policy.from_parts(self, "own", summary.decide(weights, 0)).kernel()
            with blaming(f"the rule of {title}"):
                self.require_posts(choices_under(rule, np.zeros(0), log.states)[0])
        if summary.step:
            states, rng = log.states.copy(), Stream()
            with blaming(f"the step of {title}"):
                for post, state in zip(log.posts, states, strict=True):
                    run_closure(summary.step, post, rng, state)
                self.translation().states(self.to_public_states(states))


def built_in(keys: Mapping[str, Any], data: Mapping[str, np.ndarray] | None = None) -> ModelBase:
    """The model that a `[model]` table describes."""
    classes = [*FOLDERS, *NAMES]
    name = spelled(keys.get("name"), classes)
    if name is None:
        raise InputError(f"model.name: is required; choose from {', '.join(classes)}")
    if not isinstance(name, str) or name not in classes:
        raise InputError(f"model.name: {unknown('model', name, classes)}")
    if name in NAMES:
        from fastndp.models.shipped import benchmark  # only when it is wanted

        return benchmark(**keys)
    return model_class(name).restored(keys, data or {})


def dynamics_of(start: Any, step: Any, params: Any) -> Dynamics:
    """From two kernels, and a struct with `tally`."""
    return Dynamics(start=Closure(start, params), step=Closure(step, params), tally=params.tally)


def action_rule_of(kernels: Any, data: Struct, highest: Any) -> ActionRule:
    """From a module with `act` and `allow`, for whole numbers from 0 to `highest`."""
    return ActionRule(
        act=Closure(kernels.act, data),
        allow=Closure(kernels.allow, data),
        low=zeros(np.size(highest)),
        high=constant(np.ravel(highest)),
    )


def parts_with_fill_rate(names: tuple[str, ...], tally: Floats) -> dict[str, float]:
    """For a tally of costs, then the demand, then the demand lost."""
    *costs, demand, lost = tally.tolist()
    fill_rate = 1 - lost / demand if demand else 1.0
    return {**dict(zip(names, costs, strict=False)), "fill rate": fill_rate}


def expected_excess(probabilities: Floats) -> Floats:
    """Of a demand over each stock from 0. As tail sums: a difference would round rare ones away."""
    return np.append(np.cumsum(np.cumsum(probabilities[:0:-1]))[::-1], 0.0)
