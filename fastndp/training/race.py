"""Train each contender on a short budget, and give the run to the best."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastndp.core.policy import Policy
from fastndp.core.timescale import PATIENCE, timescale_of
from fastndp.errors import DivergedError
from fastndp.settings.merging import merge
from fastndp.settings.tables import Settings, validated
from fastndp.training.linear import LinearLearning
from fastndp.training.neural import NeuralLearning
from fastndp.training.pilot import run_pilot
from fastndp.training.record import Record
from fastndp.training.state import Training
from fastndp.values.neural import NeuralValue

_NANOSECONDS = 1e9
# Shares of race.work:
_NEURAL_TRIAL, _LINEAR_TRIAL = 0.08, 0.02
_LINEAR_WINNER = 0.25  # its search takes the rest
_NOISY_WINNER = 1.75  # a network whose targets are sampled
_TRIAL_TRANSITIONS = 0.125  # of those that are given
_SLOW = 500  # the timescale from which returns must be long
_USUAL, _SLOWEST = 1000, 8192  # work grows with the timescale between these
_SOUGHT = 4096  # the longest timescale of a contender that is sought
# Head starts, as shares of the cost. More work helps a network far more than the others.
_NEURAL_START, _LONG_START = 0.1, 0.2
_TOLERANCE = 2e-3
# Exact targets come cheaper only where few states recur, and more of them then teach nothing.
_LEAST_WORK = 1000.0
_ADAM_STEPS, _BATCHES = 50_000, (64, 1024)


@dataclass(frozen=True)
class _Trial:
    training: Training
    weights: np.ndarray
    transition_work: float  # roughly in nanoseconds
    passes: float = 1.0

    @property
    def policy(self) -> Policy:
        return self.training.greedy(self.weights)


def _is_slow(parent: Training) -> bool:
    return not parent.model.episodic and (parent.record.timescale or 0) > _SLOW


def _trial(parent: Training, settings: Settings, work: float) -> _Trial:
    given = parent.settings.transitions
    most = 2**62 if given is None else int(_TRIAL_TRANSITIONS * given) + 1
    short = {"transitions": 0, "validation": {"every": 0}}
    record = Record(parent.record.levels, parent.record.derived_keys, timescale=0)
    training = Training(parent.given_model, validated(merge(settings.table(), short)), record)
    training.fixed_policy = parent.fixed_policy
    run_pilot(training)
    if settings.neural:
        network, floor = NeuralLearning(training), 0.0
        if (
            isinstance(training.value, NeuralValue)
            and training.value.ahead
            and not _is_slow(parent)
        ):
            floor = _LEAST_WORK
            most = min(most, int(_NEURAL_TRIAL * work / floor) + 1)
        transition_work, passes = network.trial(_NEURAL_TRIAL * work, most)
        return _Trial(training, network.weights, max(transition_work, floor), passes)
    linear, size = LinearLearning(training), training.value.size
    sum(linear.advance(min(most, 1000)))
    transition_work = 400 + size**2 / 8 + linear.sim.listed / linear.time * (30 + size)
    sum(linear.advance(min(most, int(_LINEAR_TRIAL * work / transition_work))))
    return _Trial(training, linear.weights, transition_work)


def _measure_timescale(parent: Training, policy: Policy) -> None:
    """Without a baseline that was seen to settle, it is that of the best policy so far."""
    model, baseline = parent.model, parent.baseline
    if not baseline or (not model.episodic and timescale_of(model, baseline, PATIENCE) is None):
        found = timescale_of(model, policy, _SOUGHT)
        parent.record.timescale = _SOUGHT if found is None else found


def _work(parent: Training) -> float:
    timescale = (parent.record.timescale or 0) * (not parent.model.episodic)
    return _NANOSECONDS * parent.settings.race.work * np.clip(timescale, _USUAL, _SLOWEST) / _USUAL


def _trials(parent: Training) -> dict[str, _Trial]:
    trials: dict[str, _Trial] = {}
    for name, changes in parent.settings.race.contenders.items():
        with suppress(DivergedError):
            trial = _trial(parent, parent.settings.changed(changes), _work(parent))
            if np.isfinite(trial.weights).all():
                trials[name] = trial
                if len(trials) == 1:
                    _measure_timescale(parent, trial.policy)
    if not trials:
        raise DivergedError("every contender of the race diverged: name features and a learner")
    return trials


def _favourite(parent: Training, trials: list[_Trial]) -> int:
    """It wins unless clearly beaten. On a slow system, it is the one of the longest returns."""
    days = [getattr(each.training.settings.learner, "days", 0) for each in trials]
    return int(np.argmax(days)) if _is_slow(parent) else 0


def _winner(parent: Training, trials: list[_Trial]) -> tuple[int, list[float | None]]:
    """And each one's cost in the first round, unless it left episodes unfinished."""
    window, first = parent.check_window(), _favourite(parent, trials)
    judge = trials[first].training
    race = judge.race("race", parent.settings.validation.paths, window, trials[first].policy)
    samplers = [judge.judge(each.policy, trials[first].weights) for each in trials]
    samples = [each(race.key, race.paths, window, label="racing") for each in samplers]
    costs = [None if each.doubtful.any() else float(each.costs.mean()) for each in samples]
    field = [at for at, cost in enumerate(costs) if cost is not None]
    known = np.vstack([samples[at].costs for at in field]) if field else None
    field = field or list(range(len(trials)))
    leads = [_NEURAL_START * bool(each.training.settings.neural) for each in trials]
    if leads[first] and _is_slow(parent):  # more work does not mend returns that are too short
        leads = [_LONG_START * (at == first) for at in range(len(trials))]
    starts = tuple(leads[at] for at in field)
    incumbent = field.index(first) if first in field else None
    race = replace(race, tolerance=_TOLERANCE, head_starts=starts, incumbent=incumbent)
    contenders = [(samplers[at], samplers[at].policy.parameters) for at in field]
    return field[race.winner(contenders, known)], costs


def _plan(parent: Training, winner: _Trial, changes: dict[str, Any]) -> dict[str, Any]:
    """The winner's changes, with what its trial showed the work to pay for."""
    value, settings = winner.training.value, parent.settings.changed(changes)
    share = _LINEAR_WINNER
    if isinstance(value, NeuralValue):
        share = 1.0 if value.ahead else _NOISY_WINNER
    transitions = int(float(f"{share * _work(parent) / winner.transition_work:.1e}"))
    changes = {"transitions": transitions, **changes}
    if settings.neural:
        samples = (settings.transitions or transitions) * winner.passes
        batch = 2 ** round(math.log2(np.clip(samples / _ADAM_STEPS, *_BATCHES)))
        learner = settings.table()["learner"]
        changes["learner"] = {"passes": winner.passes, "batch": batch, **learner}
    return changes


def run_race(parent: Training) -> None:
    trials = _trials(parent)
    place, costs = _winner(parent, list(trials.values()))
    name = list(trials)[place]
    _measure_timescale(parent, trials[name].policy)
    changes = _plan(parent, trials[name], parent.settings.race.contenders[name])
    by_name = dict(zip(trials, costs, strict=True))
    parent.record.race = {"winner": name, "changes": changes, "costs": by_name}
    parent.settings = parent.settings.changed(changes)
