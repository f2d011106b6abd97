"""Checks of the greedy policy during learning, and the choice of the weights to keep."""

import math
from dataclasses import replace

import numpy as np

from fastndp.core.estimate import Estimate
from fastndp.core.sampling import UNFINISHED, Sampler, score_of
from fastndp.core.timescale import working_timescale
from fastndp.methods.memory import Arrays
from fastndp.training.history import History
from fastndp.training.state import Training
from fastndp_kernels.lowlevel.arrays import Floats

_LATE_CHECKS = 2
_COLLAPSE = 0.1  # a check this much dearer than the best, and clearly so, is a collapse


class Validation:
    """Every check meets the same random numbers."""

    def __init__(self, training: Training, most: int) -> None:
        self._training, record, settings = training, training.record, training.settings
        sizes = (settings.validation.every or 2**62, most, training.transitions)
        self.checks = History(record.checks, *sizes)
        self._contenders = History(record.contenders, *sizes)
        self.is_on = bool(settings.validation.every)
        if self.is_on:
            self._sampler = training.sampler(training.greedy(record.first_weights))
        if record.best and "costs" not in record.best:
            record.best = self._play(self._sampler, record.best["weights"])

    def _play(self, sampler: Sampler, weights: Floats | None = None) -> Arrays:
        training = self._training
        sizes = (training.settings.validation.paths, training.check_window())
        sample = sampler(training.key("checks"), *sizes, weights)
        return {
            "weights": np.array(weights),
            "costs": sample.costs[0],
            "doubtful": sample.doubtful[0],
        }

    def store(self) -> None:
        record = self._training.record
        record.checks, record.contenders = self.checks.columns(), self._contenders.columns()

    def check(self, time: int, weights: Floats, condition: float) -> str | None:
        """Returns "best" or "collapse", if the best weights are being kept and this is either."""
        training, record = self._training, self._training.record
        if training.baseline and record.baseline_check_costs is None:
            found = self._play(training.sampler(training.baseline))
            record.baseline_check_costs = np.where(found["doubtful"], np.inf, found["costs"])
        found = self._play(self._sampler, weights)
        mean, se = (math.inf, 0.0) if found["doubtful"].any() else Estimate(found["costs"])
        self.checks.add(time, cost=mean, cost_se=se, condition=condition)
        if not training.settings.validation.keep_best:
            return None
        self._contenders.add(time, **found)
        if not record.best or _score(found) < _score(record.best):
            record.best = found
            return "best"
        if found["doubtful"].any():
            return (
                "collapse" if _score(found) - _score(record.best) > _COLLAPSE * UNFINISHED else None
            )
        rise = Estimate(found["costs"] - record.best["costs"])
        return (
            "collapse"
            if rise.mean > max(_COLLAPSE * abs(_score(record.best)), 3 * rise.se)
            else None
        )

    def _kept_of_the_last(self, last: Floats) -> Floats:
        training, late = self._training, self._contenders.rows[-_LATE_CHECKS:]
        found = [last, *(each["weights"] for each in (training.record.best, *late))]
        found = list({each.tobytes(): each for each in found}.values())
        policy = training.greedy(last)
        window = training.check_window(working_timescale(training.model, policy))
        race = training.race("keeping", training.settings.validation.paths, window, policy)
        sampler = training.judge(policy, last)
        return found[replace(race, incumbent=0).winner([(sampler, each) for each in found])]

    def kept(self, last: Floats, anneals: bool) -> Floats:
        """A check is too short to choose by, so all that were checked race on from there."""
        training = self._training
        if not training.record.best:
            return last
        if anneals and not training.model.replay("validation"):  # on records, it may overfit
            return self._kept_of_the_last(last)
        found = [self._play(self._sampler, last), training.record.best, *self._contenders.rows]
        found = list({each["weights"].tobytes(): each for each in found}.values())
        window, known = training.check_window(), np.array([each["costs"] for each in found])
        leader = min(found, key=_score)["weights"]
        longer = training.check_window(working_timescale(training.model, training.greedy(leader)))
        is_slower = longer.steps > 2 * window.steps or longer.warmup > max(
            4 * window.warmup, window.steps
        )
        race = training.race("checks", len(known[0]), longer if is_slower else window)
        if training.settings.search.generations:  # the search has the last word
            race = replace(race, budget=race.budget / 4, tolerance=2 * race.tolerance)
        is_known = not (is_slower or any(each["doubtful"].any() for each in found))
        contenders = [(self._sampler, each["weights"]) for each in found]
        return found[race.winner(contenders, known if is_known else None)]["weights"]


def _score(check: Arrays) -> float:
    return float(score_of(check["costs"], check["doubtful"]))
