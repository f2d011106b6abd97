"""The result of an exact solve."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from fastndp.exact.iteration import Answer
from fastndp.exact.options import Options
from fastndp.exact.process import Process
from fastndp_kernels.lowlevel.arrays import Floats

Rule = TypeVar("Rule")


@dataclass(frozen=True)
class Solution(Generic[Rule]):
    """The result of `solve` or `solve_arrays`. The optimum lies within `error_bound` of `cost`.

    Attributes
    ----------
    cost, error_bound : float
        For a model of rewards, the cost is minus the reward.
    policy : Policy, or an array of actions
    states, values : array
        The solved states, and each one's value.
    """

    cost: float
    error_bound: float
    policy: Rule = field(repr=False)  # a `Policy`; for arrays, each state's action
    values: Floats = field(repr=False)  # for average cost, relative to the start state's
    criterion: str  # average, discounted or total
    discount: float | None
    method: str
    sweeps: int
    post_count: int | None  # None if post-decision states were never stored
    _list_states: Callable[[], np.ndarray] = field(repr=False)

    @classmethod
    def of(
        cls,
        answer: Answer,
        process: Process,
        options: Options,
        policy: Rule,
        list_states: Callable[[], np.ndarray],
    ) -> "Solution[Rule]":
        undiscounted = "total" if process.ends else "average"
        return cls(
            cost=answer.cost,
            error_bound=answer.error_bound,
            policy=policy,
            values=answer.values,
            criterion=undiscounted if options.discount in (None, 1) else "discounted",
            discount=options.discount,
            method=options.method,
            sweeps=answer.sweeps,
            post_count=process.post_count,
            _list_states=list_states,
        )

    @property
    def state_count(self) -> int:
        return len(self.values)

    @cached_property
    def states(self) -> np.ndarray:
        """The state that each of `values` belongs to."""
        return self._list_states()

    def report(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        names = ("cost", "error_bound", "criterion", "discount", "method", "sweeps")
        counts = {"states": self.state_count, "post_decision_states": self.post_count}
        return {**{name: getattr(self, name) for name in names}, **counts}
