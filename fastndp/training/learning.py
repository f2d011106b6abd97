"""The learning stage: the compiled loop, with history, validation and checkpoints around it."""

import copy
import math
from typing import Any

import numpy as np

from fastndp.core.evaluation import Estimate
from fastndp.core.policy import kernel_errors
from fastndp.core.simulation import Pace, Sampler, new_simulation, stream_key
from fastndp.errors import DivergedError
from fastndp.methods.learners import BlockLspe, Prior
from fastndp.support.progress import bar
from fastndp.training.history import History
from fastndp.training.pilot import new_learning
from fastndp.training.record import Training
from fastndp_kernels.lowlevel.arrays import Floats, constant
from fastndp_kernels.lowlevel.structs import Struct, run_closure

_HISTORY_ROWS = 512
_CHECKS = 64
_COLLAPSE = 0.1  # a check this much dearer than the best, and clearly so, is a collapse
_ABSURD = 1e15  # times a step's typical cost: no true weight comes near it
_CONDITION_UP_TO = 512  # features; with more, only the final condition is worth its time
_MOST_DIVERGENCES = 10
_SIMULATION_FIELDS = ("state", "path", "path_key", "day", "time", "total_cost", "ended")
_COUNTERS = ("listed", "listed_rows")

Fields = dict[str, tuple[Struct, str]]


def _read(fields: Fields) -> dict[str, Any]:
    return {name: getattr(*place) for name, place in fields.items()}


def _write(fields: Fields, values: dict[str, np.ndarray]) -> None:
    for name, (struct, field) in fields.items():
        if values[name].ndim:
            getattr(struct, field)[...] = values[name]
        else:
            setattr(struct, field, values[name].item())


class Learning:
    """Ready to go on from wherever the job's record ends."""

    def __init__(self, job: Training) -> None:
        self.job, settings, record, basis = job, job.settings, job.record, job.value
        self._build()
        sim, learning = self.sim, self.sim.learning
        self._learnt: Fields = {
            **self.learner.memory,
            "weights": (learning, "weights"),
            "acting_weights": (sim.policy, "weights"),
        }
        self._position: Fields = {
            **{name: (sim, name) for name in (*_SIMULATION_FIELDS, *_COUNTERS)},
            **{name: (learning.transition, name) for name in ("phi", "cost", "first")},
            "pending": (learning, "pending"),
        }
        if record.group("loop"):
            _write(self._learnt, record.group("learner"))
            _write(self._position, record.group("loop"))
        self._history = History(record, "history", 1, _HISTORY_ROWS, settings.transitions)
        every = settings.validation.every
        self._checks = History(record, "checks", every or 2**62, _CHECKS, settings.transitions)
        if every:
            self._sampler = Sampler(job.model, job.greedy(self.weights), basis.term.step)

    def _build(self) -> None:
        job, settings, basis = self.job, self.job.settings, self.job.value
        first, period = job.record.arrays["weights/first"], settings.control.period
        acting = job.greedy(first)
        if not period and (settings.weights is None or job.fixed_policy):
            acting = job.pilot_policy
        self.sim = sim = new_simulation(
            job.model,
            acting,
            stream_key(settings.seed, "learning"),
            explore=settings.exploration.build(job.model, job.levels, job.cost_scale),
            step=basis.term.step,
        )
        # Improving after every transition needs no copy: the policy reads the learner's weights.
        shared = period == 1 and settings.control.kind == "optimistic"
        weights = sim.policy.weights if shared else basis.padded(first)
        prior = job.record.group("prior")
        self.learner = settings.learner.build(
            weights, basis.size, Prior(prior["a"], prior["b"], prior["gram"], int(prior["count"]))
        )
        sim.learning = learning = new_learning(
            basis, weights, self.learner, settings.learner.discount
        )
        learning.features = sim.policy.features if period else copy.deepcopy(basis.kernel)
        learning.greedy_targets = settings.exploration.targets == "greedy"
        learning.improve_every = 0 if shared else period
        learning.forget = settings.control.kind == "approximate"
        learning.restart_every = settings.control.restart_every
        learning.restart_states = constant(job.record.arrays["pilot/states"])

    @property
    def weights(self) -> Floats:
        return self.sim.learning.weights[: self.job.value.size].copy()

    def _is_sane(self) -> bool:
        return bool(np.abs(self.sim.learning.weights).max() < _ABSURD * self.job.cost_scale)

    def _store(self) -> None:
        record = self.job.record
        record.put("learner", _read(self._learnt))
        record.put("loop", _read(self._position))
        self._history.store()
        self._checks.store()

    def _validate(self, sampler: Sampler, weights: Floats | None = None) -> Floats:
        validation, key = self.job.settings.validation, stream_key(self.job.settings.seed, "checks")
        return sampler(key, validation.paths, validation.steps, weights).costs[0]

    def _condition(self) -> float:
        """Of B, over the features that have been seen; NaN if the learner keeps no B."""
        gram = self.learner.gram()
        if gram is None or not np.isfinite(gram).all() or not gram.any():
            return math.nan
        seen = np.diag(gram) > 0
        values = np.abs(np.linalg.eigvalsh(gram[np.ix_(seen, seen)]))
        return float(values.max() / max(values.min(), values.max() * 1e-17))

    def _go_back(self) -> None:
        """To the best check's weights and sums, but on with new random numbers."""
        record, sim = self.job.record, self.sim
        _write(self._learnt, record.group("best_learner"))
        sim.state[:] = sim.learning.restart_states[sim.time % len(sim.learning.restart_states)]
        sim.learning.pending = False
        record.facts["recoveries"] = record.facts.get("recoveries", 0) + 1

    def _check(self) -> None:
        job, record = self.job, self.job.record
        if job.baseline and "baseline/check_costs" not in record.arrays:
            sampler = Sampler(job.model, job.baseline, job.value.term.step)
            record.put("baseline", {"check_costs": self._validate(sampler)})
        costs = self._validate(self._sampler, self.weights)
        mean, se = Estimate(costs)
        condition = self._condition() if job.value.size <= _CONDITION_UP_TO else math.nan
        self._checks.add(self.sim.time, cost=mean, cost_se=se, condition=condition)
        if not job.settings.validation.keep_best:
            return
        best = record.arrays.get("best/check_costs")
        if best is None or mean < best.mean():
            record.put("best", {"check_costs": costs, "weights": self.weights})
            record.put("best_learner", _read(self._learnt))
            return
        rise = Estimate(costs - best)
        if rise.mean > max(_COLLAPSE * abs(best.mean()), 3 * rise.se):
            self._go_back()

    def _observe(self) -> None:
        sim = self.sim
        if self._history.wants(sim.time):
            if not self._is_sane():
                raise DivergedError("the weights are absurdly large, or not finite")
            self._history.add(
                sim.time, weights=self.weights, total_cost=sim.total_cost, episodes=sim.path
            )
        if self.job.settings.validation.every and self._checks.wants(sim.time):
            self._check()

    def _survive(self, error: DivergedError) -> None:
        """Only the default learner recovers: with others, divergence is the user's result."""
        settings, facts = self.job.settings, self.job.record.facts
        facts["divergences"] = facts.get("divergences", 0) + 1
        recovers = isinstance(settings.learner, BlockLspe) and self.job.record.group("best_learner")
        if not recovers or facts["divergences"] > _MOST_DIVERGENCES:
            raise DivergedError(
                f"learning diverged by transition {self.sim.time:,}: {error}. "
                f"To cure it, {settings.learner.advice}."
            ) from None
        self._go_back()

    def _settled_weights(self) -> Floats:
        """The weights with a last, partial block counted. An extended run goes on without it."""
        learning = copy.deepcopy(self.sim.learning)
        with kernel_errors():
            run_closure(learning.catch_up, False)
        if not (self._is_sane() and np.isfinite(learning.weights).all()):
            raise DivergedError("the weights are absurdly large, or not finite")
        return learning.weights[: self.job.value.size]

    def run(self) -> None:
        job, sim, pace, end = self.job, self.sim, Pace(), self.job.settings.transitions
        with bar("learning", end, "transitions", sim.time) as progress:
            while True:
                try:
                    self._observe()
                    if sim.time >= end:
                        last = self._settled_weights()
                        break
                    marks = (each.next_after(sim.time) for each in (self._history, self._checks))
                    for count in pace.advance(sim, min(end, *marks)):
                        progress.update(count)
                        if job.due() and self._is_sane():
                            self._store()
                            job.save()
                except DivergedError as error:
                    self._survive(error)
        self._store()
        self._conclude(last)

    def _conclude(self, last: Floats) -> None:
        job, record, kept = self.job, self.job.record, last
        best = record.group("best")
        if best and best["check_costs"].mean() < self._validate(self._sampler, last).mean():
            kept = best["weights"]
        record.put("weights", {"last": last, "kept": kept})
        gram = self.learner.gram()
        if job.settings.search.generations and gram is not None and gram.any():
            record.put("search", {"gram": gram})
        condition = self._condition()
        record.facts["condition"] = condition if math.isfinite(condition) else None
