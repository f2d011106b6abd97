"""The actions of a user's model, as a policy or an agent gives them."""

import math
from typing import Any

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.core.simulation import random_walk
from fastndp.errors import InputError
from fastndp_kernels.engine import actions as kernels
from fastndp_kernels.lowlevel.arrays import constant, zeros
from fastndp_kernels.lowlevel.structs import Closure

_WALK_STEPS = 20_000
_LARGEST_MASK = 2**22


def bounds_of(name: str, given: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Arrays of ints if both bounds were given as ints, and else of floats."""
    try:
        low, high = (np.broadcast_to(each, size) for each in given)
        kind = np.int64 if {low.dtype.kind, high.dtype.kind} <= {"i", "u"} else np.float64
        if (low.astype(kind) <= high.astype(kind)).all():
            return low.astype(kind), high.astype(kind)
    except (TypeError, ValueError):
        pass
    raise InputError(f"model.{name}: should be (low, high), each a number or {size} of them")


def found_bounds(model: ModelBase) -> tuple[Any, Any]:
    """From a random walk. Whole actions of one number get at least `max_candidates` values."""
    log = random_walk(model, _WALK_STEPS).log
    seen = np.vstack([log.actions[: log.count], np.zeros(log.actions.shape[1])])
    if (seen != np.rint(seen)).any():
        return seen.min(axis=0), seen.max(axis=0)
    low, high = seen.min(axis=0).astype(np.int64), seen.max(axis=0).astype(np.int64)
    return low, np.maximum(high, low + model.layout.max_candidates - 1) if len(low) == 1 else high


def label_rule(
    model: ModelBase, bounds: tuple[Any, Any] | None = None, preferred: Closure | None = None
) -> kernels.ActionRule:
    """With whole `bounds` that are not too wide, it has masks."""
    size = model.layout.label_size
    low, high = bounds or (np.full(size, -np.inf), np.full(size, np.inf))
    whole = low.dtype.kind == "i"
    masked = whole and math.prod((high - low + 1).tolist()) <= _LARGEST_MASK
    labelled = kernels.Labelled(
        candidates=model.candidates(),
        preferred=preferred,
        low=constant(low),
        sizes=constant(high - low + 1 if masked else [], np.int64),
        label=zeros(size),
    )
    return kernels.ActionRule(
        act=Closure(kernels.act_by_label, labelled),
        allow=Closure(kernels.allow_labels, labelled) if masked else None,
        low=constant(low),
        high=constant(high),
        whole=whole,
        by_label=True,
    )
