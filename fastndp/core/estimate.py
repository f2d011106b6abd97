"""Means, with their errors."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from fastndp.support.schema import Real, parsed
from fastndp_kernels.lowlevel.arrays import Floats

PATHS_A_SKEW = 25  # times the squared skewness make a mean normal enough (Cochran's rule)
_FEWEST_FOR_SKEW = 30
_Confidence = Annotated[Real, Field(gt=0, lt=1)]


def skewness(samples: Floats) -> float:
    deviations = (samples - samples.mean()) / (np.ptp(samples) or 1)
    spread = np.ptp(samples) > 1e-9 * np.abs(samples).max()
    return float(np.mean(deviations**3) / np.mean(deviations**2) ** 1.5) if spread else 0.0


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
        """Student's t interval, widened towards a heavy tail. A bound's other side is infinite."""
        count, level = len(self.samples), (1 + parsed("confidence", _Confidence, confidence)) / 2
        below = above = float(stdtrit(count - 1, level))
        skew = skewness(self.samples)
        if _FEWEST_FOR_SKEW <= count < PATHS_A_SKEW * skew**2:
            lean = abs(skew) / (6 * math.sqrt(count))  # undoes Hall's cubic transformation of t
            far = max(float(1 - np.cbrt(1 - 6 * lean * (above + lean))) / (2 * lean), above)
            below, above = (below, far) if skew > 0 else (far, above)
        return (
            self.mean - below * self.se if self.bound in (None, "lower") else -math.inf,
            self.mean + above * self.se if self.bound in (None, "upper") else math.inf,
        )


def paired_ratio(first: Floats, second: Floats) -> tuple[float, Floats]:
    """The ratio of the means, or 1 if the second is 0; and residuals whose standard error is
    the ratio's (the delta method)."""
    base = float(np.mean(second))
    ratio = float(np.mean(first)) / base if base else 1.0
    return ratio, (first - ratio * second) / (base or 1.0)
