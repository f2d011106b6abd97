"""Train each contender on a short budget, and give the run to the best."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastndp.core.policy import Policy
from fastndp.core.sampling import Sampler
from fastndp.core.timescale import working_timescale
from fastndp.errors import DivergedError
from fastndp.settings.merging import merge
from fastndp.settings.tables import validated
from fastndp.training.linear import LinearLearning
from fastndp.training.neural import NeuralLearning
from fastndp.training.pilot import run_pilot
from fastndp.training.record import Record
from fastndp.training.state import Training

_NANOSECONDS = 1e9
_NEURAL_SHARE, _LINEAR_SHARE = 0.08, 0.03  # of the work, for a contender's trial
_SHARE_OF_TRANSITIONS = 0.125  # likewise, if those are given
_LINEAR_WINNERS_SHARE = 0.25  # its search takes the rest
_HEAD_START = 0.02  # of the cost, for a network: more work helps it far more than the others
_SLOW, _MOST_STRETCH = 1000, 5  # each so many steps of timescale add the usual work again
_TOLERANCE = 2e-3


@dataclass(frozen=True)
class _Trial:
    training: Training
    weights: np.ndarray
    step_work: float  # of a transition, roughly in nanoseconds
    changes: dict[str, Any]

    @property
    def policy(self) -> Policy:
        return self.training.greedy(self.weights)


def _trial(parent: Training, changes: dict[str, Any]) -> _Trial:
    settings, given = parent.settings.changed(changes), parent.settings.transitions
    work = _NANOSECONDS * settings.race.work
    most = 2**62 if given is None else int(_SHARE_OF_TRANSITIONS * given) + 1
    short = {"transitions": 0, "validation": {"every": 0}}
    record = Record(parent.record.levels, parent.record.derived_keys, 0)
    training = Training(parent.given_model, validated(merge(settings.table(), short)), record)
    training.fixed_policy = parent.fixed_policy
    run_pilot(training)
    if settings.neural:
        network = NeuralLearning(training)
        step_work, passes = network.trial(_NEURAL_SHARE * work, most)
        if given is None:
            changes = {**changes, "learner": {**settings.table()["learner"], "passes": passes}}
        return _Trial(training, network.weights, step_work, changes)
    linear, size = LinearLearning(training), training.value.size
    sum(linear.advance(min(most, 1000)))
    step_work = 400 + size**2 / 8 + linear.sim.listed / linear.time * (30 + size)
    sum(linear.advance(min(most, int(_LINEAR_SHARE * work / step_work))))
    return _Trial(training, linear.weights, step_work, changes)


def _timescale(parent: Training, trials: list[_Trial]) -> int:
    """The baseline's if there is one, and else that of the first contender's policy."""
    if parent.baseline:
        return parent.record.timescale or 0
    return working_timescale(parent.model, trials[0].policy)


def run_race(parent: Training) -> None:
    settings, record, model, trials = parent.settings, parent.record, parent.model, {}
    for name, changes in settings.race.contenders.items():
        with suppress(DivergedError):
            trial = _trial(parent, changes)
            if np.isfinite(trial.weights).all():
                trials[name] = trial
    if not trials:
        raise DivergedError("every contender of the race diverged: name features and a learner")
    record.timescale = _timescale(parent, list(trials.values()))
    first, window = next(iter(trials.values())), parent.check_window()
    race = first.training.race("race", settings.validation.paths, window, first.policy)
    step = first.training.value.judging_step(first.weights)
    samplers = [
        Sampler(model, each.policy, model.training_dynamics(), step) for each in trials.values()
    ]
    samples = [each(race.key, race.paths, window, label="racing") for each in samplers]
    costs = [None if each.doubtful.any() else float(each.costs.mean()) for each in samples]
    starts = tuple(_HEAD_START * bool(each.training.settings.neural) for each in trials.values())
    known = None if None in costs else np.vstack([each.costs for each in samples])
    race = replace(race, tolerance=_TOLERANCE, head_starts=starts, incumbent=0)
    name = list(trials)[race.winner([(each, each.policy.parameters) for each in samplers], known)]
    winner, work = trials[name], _NANOSECONDS * settings.race.work
    if not winner.training.settings.neural:
        work *= _LINEAR_WINNERS_SHARE
    elif not model.episodic:
        work *= min(max(record.timescale / _SLOW, 1), _MOST_STRETCH)
    changes = {"transitions": int(float(f"{work / winner.step_work:.1e}")), **winner.changes}
    record.race = {
        "winner": name,
        "changes": changes,
        "costs": dict(zip(trials, costs, strict=True)),
    }
    parent.settings = settings.changed(changes)
