"""The settings of an exact solve, and its memory limit."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from fastndp.errors import InputError
from fastndp.support.machine import available_memory
from fastndp.support.schema import Count, Fraction, Positive, PositiveCount, Real, Schema, key

MOST_STATES = 2**31 - 1  # states are numbered in 32 bits


def _shown(count: float) -> str:
    return f"{round(count):,}" if count < 10**13 else f"{Decimal(count):.2e}"


class Options(Schema):
    discount: Fraction | None = key(None, "default: average cost, or an episode's total cost")
    method: Literal["auto", "value", "policy", "modified"] = key("auto", "the kind of iteration")
    tolerance: Annotated[Real, Field(ge=1e-14, lt=1)] = key(1e-8, "of the cost, relative")
    max_sweeps: PositiveCount = key(100_000, "passes over the states before giving up")
    max_states: Annotated[Count, Field(ge=1, le=2**30)] = key(
        10_000_000, "most states to list by following a model's outcomes"
    )
    memory: Positive | None = key(None, "bytes that may be used; default: those available")

    def resolved(self, episodic: bool) -> "Options":
        if self.discount == 1 and not episodic:
            raise InputError(
                "discount: must be below 1 without episodes; leave it out for the average cost"
            )
        memory = self.memory or 0.9 * available_memory()
        return self.model_copy(update={"memory": memory})

    def require_room(self, states: int, size: int, bound: str = "") -> None:
        """`size` is in bytes. `bound` words the count of states, as in "at least "."""
        assert self.memory is not None
        if size > self.memory or states > MOST_STATES:
            raise InputError(
                f"too large to solve exactly: {bound}{_shown(states)} states would take "
                f"{_shown(-(-size // 10**6))} MB; the limits are {_shown(self.memory / 1e6)} MB "
                f"of memory and {MOST_STATES:,} states"
            )
