"""Play a policy on a model's records. Blocks of time then take the place of independent paths."""

from typing import Any

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.replay import Replay
from fastndp.core.sampling import Sample, Sampler, Window

_TALLIED = 2**22  # numbers at a time


class Backtest(Sampler):
    """Gives the same sample whatever it is asked for: there is no other."""

    def __init__(self, model: ModelBase, policy: Policy, replay: Replay) -> None:
        super().__init__(model, policy, replay.dynamics())
        self._replay, self.window = replay, Window(int(replay.blocks.sum()), replay.warmup)

    def __call__(  # type: ignore[override]
        self, key: int, paths: int, window: Window, parameters: Any = None, **options: Any
    ) -> Sample:
        replay, play, blocks = self._replay, super().__call__, self._replay.blocks
        together = max(_TALLIED // (len(blocks) * len(replay.is_cost)), 1)
        counts = {at: min(together, replay.paths - at) for at in range(0, replay.paths, together)}
        label = options.get("label")
        shares: Any = sum(
            play(0, count, self.window, parameters, first=at, label=label).tallies.sum(axis=1)
            for at, count in counts.items()
        )
        shares = shares.reshape(len(shares), len(blocks), -1)
        # Blocks may differ in length by one. These stand for their means, and have the exact mean.
        mean = shares.sum(axis=1, keepdims=True)
        tallies = mean + len(blocks) * (shares - mean * (blocks / blocks.sum())[:, None])
        costs = tallies[..., replay.is_cost].sum(axis=-1)
        lengths = np.tile(replay.paths * blocks, (len(costs), 1))
        return Sample(
            costs, lengths, np.zeros(costs.shape, bool), tallies, np.zeros((0, 0, 0)), None
        )
