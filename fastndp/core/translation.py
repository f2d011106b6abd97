"""Which states a user may give, and how states and actions pass to and from the kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastndp.errors import InputError
from fastndp_kernels.engine import translation as kernels
from fastndp_kernels.lowlevel.arrays import Floats2, constant
from fastndp_kernels.lowlevel.structs import Closure


def require_states(possible: Any, rule: str) -> None:
    """`possible` has a row, or a flag, for each state."""
    if not possible.all():
        row = int(np.argmin(possible.reshape(len(possible), -1).all(axis=1)))
        raise InputError(f"state{f' {row}' if len(possible) > 1 else ''}: {rule}")


@dataclass(frozen=True)
class Rule:
    """From each of these places, so many numbers have a total within these bounds."""

    words: str
    places: Any
    low: Any = 0
    high: Any = math.inf
    count: int = 1
    whole: bool = False


def counts(places: Any) -> Rule:
    return Rule("must hold whole numbers, none negative", places, whole=True)


@dataclass(frozen=True)
class Translation:
    """Its closures only read their data, so threads may share it."""

    state_size: int
    action_size: int
    rules: Sequence[Rule] = ()
    to_state: Closure | None = None
    to_action: Closure | None = None
    whole: bool | None = None  # whether actions are ints; by default, if they all happen to be
    check: Callable[[Floats2], None] | None = None  # in Python, after the rules

    @cached_property
    def _table(self) -> Floats2:
        """A row for each span; its last column is its rule."""
        parts = (
            np.broadcast_arrays(each.places, each.count, each.whole, each.low, each.high, at)
            for at, each in enumerate(self.rules)
        )
        return np.vstack([np.zeros((0, 6)), *map(np.column_stack, parts)])

    @cached_property
    def kernel(self) -> kernels.Translator:
        return kernels.Translator(
            spans=constant(self._table[:, :3], np.int64),
            low=constant(self._table[:, 3]),
            high=constant(self._table[:, 4]),
            to_state=self.to_state,
            to_action=self.to_action,
        )

    def states(self, given: Floats2) -> Floats2:
        """Users' states, finite and of the right width, in the kernels' layout.

        Raises an `InputError` that names what is impossible about one.
        """
        states, faults = np.empty((len(given), self.state_size)), np.empty(len(given), np.int64)
        kernels.to_states(self.kernel, np.array(given, float, order="C"), states, faults)
        for span in faults[faults >= 0][:1]:
            require_states(faults < 0, self.rules[int(self._table[span, -1])].words)
        if self.check:
            self.check(given)
        return states

    def actions(self, states: Floats2, posts: Floats2, labels: Floats2) -> np.ndarray:
        """Users' actions, from the kernels' states, post-decision states and candidates' labels."""
        actions = np.zeros((len(posts), self.action_size))
        actions[:, : labels.shape[1]] = labels
        states, posts = (np.require(each, float, ["C", "W"]) for each in (states, posts))
        kernels.to_actions(self.kernel, states, posts, actions)
        whole = (actions == np.rint(actions)).all() if self.whole is None else self.whole
        actions = np.rint(actions).astype(np.int64) if whole else actions
        return actions if self.to_action or self.action_size > 1 else actions[:, 0]
