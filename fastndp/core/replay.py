"""How a model plays recorded data, in place of random paths."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastndp_kernels.engine.interfaces import Dynamics

Split = Literal["validation", "test"]


@dataclass(frozen=True)
class Replay:
    """All paths cover the same periods, and their costs add up. A tally has a part a block."""

    dynamics: Callable[[], Dynamics]
    paths: int
    warmup: int
    blocks: np.ndarray  # the length of each run of periods
    is_cost: np.ndarray  # by place in a block's part of the tally
