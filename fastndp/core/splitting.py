"""The mean of episodes that are too long to play out. docs/methods.md explains the method."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fastndp.core.estimate import Estimate, paired_ratio
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.sampling import Sample, Sampler
from fastndp.errors import InputError, NoMeanError
from fastndp.support import limits
from fastndp.support.progress import bar
from fastndp_kernels.engine import splitting as kernels
from fastndp_kernels.engine.splitting import COST, ENDS, LATE_ENDS, LATE_STEPS, STEPS, TALLY, WORK
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant, zeros

_RISE = 2.5  # how many times rarer each level is than the one before
_LEAST_RISE = 1.3
_NEW_LEVELS = 3  # a round of the pilot
_PILOT_PATHS, _DANGERS = 8, 4096
_MOST_LEVELS, _MOST_ROUNDS = 60, 40
_ENOUGH_ENDS = 0.002  # a step at the top level
# Times its steps, after which a path is given up: if it is only compared, and if it is reported.
_HASTE, _PATIENCE = 2, 30
_DRIFT_ERRORS, _DRIFT_SHARE = 4.5, 0.01


@dataclass(frozen=True)
class Ladder:
    """The thresholds of danger, and how many paths stand for one at each level."""

    thresholds: Floats = field(default_factory=lambda: np.zeros(0))
    copies: Floats = field(default_factory=lambda: np.ones(1))

    def retuned(self, visits: Floats) -> "Ladder":
        """Each level gets as many copies as it is rare. A level that was never seen is dropped,
        and so is one that paths seldom leave: its copies would never be dropped.
        """
        shares = np.cumsum((visits / self.copies)[::-1])[::-1]
        kept = np.flatnonzero((shares[1:] > 0) & (_LEAST_RISE * shares[1:] < shares[:-1]))
        return Ladder(self.thresholds[kept], shares[0] / shares[np.append(0, kept + 1)])

    def raised(self, dangers: Floats) -> "Ladder":
        """With more levels, at the quantiles of the dangers that the top level met."""
        values, counts = np.unique(dangers, return_counts=True)
        above = np.cumsum(counts[::-1])[::-1] / len(dangers)
        wanted = _RISE ** -np.arange(1, _NEW_LEVELS + 1)
        nearest = np.unique(np.abs(np.log(above[:, None] / wanted)).argmin(axis=0))
        new = nearest[(nearest > 0) & (values[nearest] > self.thresholds.max(initial=-np.inf))]
        return Ladder(
            np.append(self.thresholds, values[new]),
            np.append(self.copies, self.copies[-1] / above[new]),
        )


def _ends_drift(sums: Floats2) -> bool:
    """Whether ends come at another rate in the paths' second halves than in their first."""
    expected = sums[:, LATE_STEPS] * sums[:, ENDS].sum() / sums[:, STEPS].sum()
    excess = Estimate(sums[:, LATE_ENDS] - expected)
    reach = _DRIFT_ERRORS * excess.se * max(1, 10 / len(sums))  # few paths give a poor error
    return bool(abs(excess.mean) > max(reach, _DRIFT_SHARE * expected.mean()))


def _require_trust(sums: Floats2, most_steps: int, name: str) -> None:
    if np.count_nonzero(sums[:, ENDS]) < len(sums) / 2:
        reason = "most paths came to no end: raise steps, or give a danger that foretells the end"
    elif sums[:, WORK].max() >= most_steps or 4 * sums[:, LATE_STEPS].sum() < sums[:, STEPS].sum():
        reason = "its danger stays high for longer than a path: raise steps"
    elif _ends_drift(sums):
        reason = "its risk changes with an episode's age: play whole episodes, or raise steps"
    else:
        return
    raise NoMeanError(f"splitting cannot measure the {name} policy, since {reason}")


class Splitter(Sampler):
    """Plays one policy, under any parameters, with copies of the paths that come into danger."""

    def __init__(self, model: ModelBase, policy: Policy) -> None:
        if model.danger() is None:
            raise InputError(f"splitting: {model.name} has no measure of danger")
        super().__init__(model, policy, model.mean_dynamics())
        depth = 2 * (_MOST_LEVELS + _NEW_LEVELS) + 3
        self._climbers = [
            kernels.Climber(
                sim=sim,
                danger=model.danger(),  # type: ignore[arg-type]
                states=zeros((depth, model.state_size)),
                stack=zeros((depth, 3), np.int64),
            )
            for sim in self._sims
        ]

    def _climbs(
        self,
        ladder: Ladder,
        key: int,
        sizes: tuple[int, int, int],
        parameters: np.ndarray | None,
        *,
        notes: bool = False,
        label: str | None = None,
    ) -> kernels.Climbs:
        (paths, steps, most_steps), rows = sizes, self._rows(parameters)
        numbers = TALLY + len(self._sims[0].dynamics.tally)
        if len(rows) * paths * numbers > limits.ARRAY_CELLS:
            raise InputError(f"paths: {paths:,} for each of {len(rows):,} policies is too many")
        work = kernels.Climbs(
            parameters=rows,
            thresholds=constant(ladder.thresholds),
            copies=constant(ladder.copies),
            steps=steps,
            most_steps=most_steps,
            sums=zeros((len(rows), paths, numbers)),
            visits=zeros((paths * notes, len(ladder.copies))),
            dangers=zeros((paths * notes, _DANGERS)),
            claimed=zeros(1, np.int64),
        )
        for sim in self._sims:
            sim.key = key
        with bar(label, len(rows) * paths, "paths") as shown:
            calls = [partial(kernels.play, climber, work) for climber in self._climbers]
            self._on_threads(calls, work.sums[..., WORK], shown)
        return work

    def ladder(self, key: int, steps: int, parameters: Floats | None = None) -> Ladder:
        """From short runs of so many steps in all: each adds levels, until ends are common."""
        ladder, each = Ladder(), max(steps // _PILOT_PATHS, 1)
        for turn in range(_MOST_ROUNDS):
            sizes = (_PILOT_PATHS, each, _PATIENCE * each)
            work = self._climbs(ladder, key + turn, sizes, parameters, notes=True)
            visits, ends = work.visits.sum(axis=0), work.sums[..., ENDS].sum() * ladder.copies[-1]
            ladder, tops = ladder.retuned(visits), work.visits[:, -1]
            if visits[-1] == 0:
                continue
            if ends >= _ENOUGH_ENDS * visits[-1] or len(ladder.thresholds) >= _MOST_LEVELS:
                break
            before = len(ladder.copies)
            ladder = ladder.raised(work.dangers[np.arange(_DANGERS) < tops[:, None]])
            if len(ladder.copies) == before and ends:
                break
        return ladder

    def estimate(self, ladder: Ladder, key: int, paths: int, steps: int) -> tuple[Sample, Estimate]:
        """A sample with the mean and standard error of an episode's cost; and its steps."""
        sizes = (paths, steps, _PATIENCE * steps)
        sums = self._climbs(ladder, key, sizes, None, label="splitting").sums[0]
        _require_trust(sums, _PATIENCE * steps, self.policy.name)
        costs, lengths = (np.add(*paired_ratio(sums[:, at], sums[:, ENDS])) for at in (COST, STEPS))
        tallies = sums[None, :, TALLY:] / sums[:, ENDS].mean()
        work, none = sums[None, :, WORK].astype(np.int64), np.zeros((1, paths), bool)
        sample = Sample(costs[None], work, none, tallies, np.zeros((0, 0, 0)), None)
        return sample, Estimate(lengths)

    def means(self, key: int, steps: int, parameters: Floats2, typical: Floats) -> Floats:
        """The cost of an episode, to rank the rows by. One that saw no end counts half of one."""
        ladder = self.ladder(key + 1, steps, typical)
        sums = self._climbs(ladder, key, (1, steps, _HASTE * steps), parameters).sums[:, 0]
        return sums[:, COST] / (sums[:, ENDS] + 0.5 / ladder.copies[-1])
