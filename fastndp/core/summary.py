"""Summaries: numbers about a post-decision state, on which values are built."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import Closure


@dataclass(frozen=True)
class Summary:
    """Numbers about a post-decision state: the features themselves, or what they are built on.

    Parameters
    ----------
    function : function(p, post, out)
        Fills `out`, which starts as zeros.
    size : int
        The length of `out`.
    action_slot : int, optional
        An output that is the action itself, if no other depends on the action.
    controlled : sequence of int, optional
        The outputs that a control can change.
    score : function(p, menu, weights), optional
        A quicker way to add each candidate's value to `menu.scores`. Like the next two, it is used
        when the outputs are the features.
    step : function(p, post, rng, state), optional
        Replaces the model's step in training. Its long-run cost should be the same.
    decide : function(p, state, weights, menu), optional
        Adds the one best candidate for these weights, so that none need be listed and scored.

    Examples
    --------
    >>> def stock(p, post, out):
    ...     out[0] = post.sum()
    >>> model = fastndp.LostSales().with_summaries(stock=fastndp.Summary(stock, 1))
    """

    function: Callable[..., None]
    size: int
    _: KW_ONLY
    action_slot: int | None = None
    controlled: Any = None
    score: Callable[..., None] | None = None
    step: Callable[..., Any] | None = None
    decide: Callable[..., None] | None = None

    def given(self) -> dict[str, Any]:
        """The arguments that were given."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class CompiledSummary:
    encode: Closure
    size: int
    action_slot: int = -1
    controlled: tuple[int, ...] | None = None
    score: Closure | None = None
    step: Closure | None = None
    decide: Callable[[Floats, int], Closure] | None = None  # given the weights and its first
