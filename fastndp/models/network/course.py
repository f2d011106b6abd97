"""The paths on which a network's rules are learnt."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastndp.core.simulation import stream_key
from fastndp.models.network.series import series_of
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats, zeros
from fastndp_kernels.models.network import dynamics, flows

_DRAWN = 2**22  # demands, which stand for a law in training
_LONGEST_STAY = 60  # periods, that a path allows for a pack to be sold


@dataclass(frozen=True, eq=False)
class Course:
    """The demand that training may see, and the length of its paths."""

    model: Any
    seed: int

    @cached_property
    def series(self) -> np.ndarray:
        chain = self.model.chain
        if not chain.demand:
            return chain.series
        demand = zeros(
            (max(_DRAWN // len(chain.sites), 8 * self.steps), len(chain.sites)), np.float32
        )
        rng = Stream(state=stream_key(self.seed, "demand"))
        dynamics.draw_history(chain.demand.kernel(chain.whole), rng, demand)
        return series_of(demand[None], chain.sites, chain.own)

    @property
    def stop(self) -> int:
        return self.model.split.validation if self.model.split else self.series.shape[1]

    @cached_property
    def _means(self) -> np.ndarray:
        return self.model.chain.mean_demand(self.model.split and self.model.split.validation)

    @cached_property
    def sizes(self) -> Floats:
        """What each item's stock of one period would cost to hold."""
        terms = self.model.chain.terms
        costs = terms[..., flows.HOLDING] + 0.01 * terms[..., flows.SHORTAGE]
        sizes = (self._means * costs).sum(axis=1)
        return sizes if sizes.any() else np.ones(len(sizes))

    @cached_property
    def warmup(self) -> int:
        chain, sold = self.model.chain, self._means.sum(axis=0)
        stay = chain.terms[..., flows.PACK].sum(axis=0)[sold > 0] / sold[sold > 0]
        wanted = int(
            1.5 * chain.reach + 4 + min(2 * np.median(stay) if len(stay) else 0, _LONGEST_STAY)
        )
        return min(wanted, self.stop // 3) if chain.history else wanted

    @property
    def leak(self) -> float:
        """Much of a large pack would be another problem altogether."""
        return 0.05 if (self.model.chain.terms[..., flows.PACK] > 1).any() else 0.5

    @property
    def steps(self) -> int:
        return min(4 * self.warmup, self.stop) if self.model.split else 5 * self.warmup
