"""Choose among policies by sampling until the choice is clear, or no longer matters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from fastndp.core.sampling import Sampler, Window, score_of
from fastndp_kernels.lowlevel.arrays import Floats, Floats2

_CONFIDENCE = 0.995
Contender = tuple[Sampler, Floats]  # and the parameters of its policy


@dataclass(frozen=True)
class Race:
    """Each round doubles the paths of those still in it. All meet the same random numbers."""

    key: int
    paths: int  # of the first round
    window: Window
    budget: float  # steps, beyond which no further round is begun
    tolerance: float = 1e-3  # a share of the cost that does not matter
    incumbent: int | None = None  # a contender that wins unless it is clearly beaten
    head_starts: tuple[float, ...] = ()  # for each, a share of its cost that is taken off
    errors: float = 2  # by which the incumbent must be beaten, when the budget ends a race

    def winner(self, contenders: Sequence[Contender], known: Floats2 | None = None) -> int:
        """`known` is the first round's costs, if they have been found and are not in doubt."""
        alive, window, spent, last = np.arange(len(contenders)), self.window, 0.0, 0.0
        costs = np.zeros((len(alive), 0)) if known is None else known
        doubtful = np.zeros(costs.shape, bool)
        while True:
            if costs.size:
                keep = self._contending(alive, self._favoured(alive, costs), doubtful)
                last *= keep.mean()
                alive, costs, doubtful = alive[keep], costs[keep], doubtful[keep]
                longer = doubtful.any()
                if len(alive) == 1 or spent + (4 if longer else 1) * last > self.budget:
                    return self._leader(alive, self._favoured(alive, costs), doubtful)
                if longer:  # let the episodes finish, and start again
                    window = replace(window, steps=4 * window.steps)
                    costs, doubtful, last = costs[:, :0], doubtful[:, :0], 0.0
            more, unsure, steps = self._play(
                [contenders[at] for at in alive.tolist()], window, costs.shape[1]
            )
            costs, doubtful = np.hstack([costs, more]), np.hstack([doubtful, unsure])
            spent, last = spent + steps, steps * costs.shape[1] / more.shape[1]

    def _favoured(self, alive: np.ndarray, costs: Floats2) -> Floats2:
        if not self.head_starts:
            return costs
        return costs - (np.take(self.head_starts, alive) * np.abs(costs.mean(axis=1)))[:, None]

    def _play(
        self, contenders: list[Contender], window: Window, done: int
    ) -> tuple[Floats2, np.ndarray, int]:
        paths, steps = done or self.paths, 0
        costs = np.zeros((len(contenders), paths))
        doubtful = np.zeros(costs.shape, bool)
        for sampler in dict.fromkeys(sampler for sampler, _ in contenders):
            rows = [at for at, each in enumerate(contenders) if each[0] is sampler]
            parameters = np.array([contenders[at][1] for at in rows])
            sample = sampler(self.key, paths, window, parameters, first=done, label="selecting")
            costs[rows], doubtful[rows] = sample.costs, sample.doubtful
            steps += int(sample.lengths.sum()) + sample.costs.size * window.warmup
        return costs, doubtful, steps

    def _contending(self, alive: np.ndarray, costs: Floats2, doubtful: np.ndarray) -> np.ndarray:
        """The leader, and those that may yet prove better than it by enough to matter."""
        leader = int(np.argmin(score_of(costs, doubtful)))
        if doubtful[leader].any() or costs.shape[1] < 2:
            return np.ones(len(alive), bool)
        excess, errors = _excess(costs, leader)
        least = excess - stdtrit(costs.shape[1] - 1, _CONFIDENCE) * errors
        margin = self.tolerance * abs(costs[leader].mean())
        keep = least < -margin
        keep[leader] = True
        for at in np.flatnonzero(alive == self.incumbent):
            if at != leader and least[at] <= 0:
                keep[at] = True
                if 2 * excess[at] - least[at] <= margin:  # the leader cannot gain much on it
                    keep[leader] = False
        return keep

    def _leader(self, alive: np.ndarray, costs: Floats2, doubtful: np.ndarray) -> int:
        scores = score_of(costs, doubtful)
        leader = int(np.argmin(scores))
        for at in np.flatnonzero(alive == self.incumbent):
            excess, errors = _excess(costs, leader)
            unbeaten = scores[at] <= scores[leader] or (
                not doubtful[at].any() and excess[at] <= self.errors * errors[at]
            )
            leader = int(at) if unbeaten else leader
        return int(alive[leader])


def _excess(costs: Floats2, leader: int) -> tuple[Floats, Floats]:
    """Each one's mean cost above the leader's, and its paired standard error."""
    excess = costs - costs[leader]
    return excess.mean(axis=1), excess.std(axis=1, ddof=1) / math.sqrt(costs.shape[1])
