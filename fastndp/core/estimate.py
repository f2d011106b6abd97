"""Means, with their errors."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from fastndp.support.schema import Real, parsed
from fastndp_kernels.lowlevel.arrays import Floats

_Confidence = Annotated[Real, Field(gt=0, lt=1)]


def opposite(bound: str | None) -> str | None:
    return {"lower": "upper", "upper": "lower"}.get(str(bound), bound)


@dataclass(frozen=True)
class Estimate:
    """A mean over independent paths, with its standard error. It unpacks as `mean, se`.

    `bound` is None, unless episodes were cut off. Then `mean` is only a "lower" or an "upper"
    bound on the true one, or "neither".
    """

    samples: Floats = field(repr=False)
    mean: float = field(init=False)
    se: float = field(init=False)
    bound: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        se = np.std(self.samples, ddof=1) / math.sqrt(len(self.samples))
        vars(self).update(mean=float(np.mean(self.samples)), se=float(se))

    def __iter__(self) -> Any:
        return iter((self.mean, self.se))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Student's t interval. For a bound, the other side is infinite."""
        level = (1 + parsed("confidence", _Confidence, confidence)) / 2
        half = float(stdtrit(len(self.samples) - 1, level)) * self.se
        return (
            self.mean - half if self.bound in (None, "lower") else -math.inf,
            self.mean + half if self.bound in (None, "upper") else math.inf,
        )


def paired_ratio(first: Floats, second: Floats) -> tuple[float, Floats]:
    """The ratio of the means, or 1 if the second is 0; and residuals whose standard error is
    the ratio's (the delta method)."""
    base = float(np.mean(second))
    ratio = float(np.mean(first)) / base if base else 1.0
    return ratio, (first - ratio * second) / (base or 1.0)
