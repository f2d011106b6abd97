"""What the figures of learning show of a run. This imports no Matplotlib."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Curves:
    history: dict[str, np.ndarray]
    checks: dict[str, np.ndarray]
    convergence: dict[str, np.ndarray]
    constant: bool  # whether the first weight is an offset
    baseline_costs: np.ndarray | None  # on the checks' paths
    reward_name: str | None
