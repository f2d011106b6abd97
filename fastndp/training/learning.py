"""The learning stage: the compiled loop, with history, validation and checkpoints around it."""

import copy
import math

import numpy as np

from fastndp.core.failures import kernel_errors
from fastndp.core.simulation import Pace, new_simulation
from fastndp.errors import DivergedError
from fastndp.methods.learners import Prior
from fastndp.methods.memory import Memory, same_names
from fastndp.support.progress import bar
from fastndp.training.history import History
from fastndp.training.pilot import new_learning
from fastndp.training.record import Arrays
from fastndp.training.state import Training
from fastndp.training.validation import Validation
from fastndp_kernels.lowlevel.arrays import Floats, constant
from fastndp_kernels.lowlevel.structs import run_closure

_HISTORY_ROWS = 512
_ABSURD = 1e15  # times a step's typical cost: no true weight comes near it
_CONDITION_UP_TO = 512  # features; with more, only the final condition is worth its time
_MOST_DIVERGENCES = 10


class Learning:
    """Ready to go on from wherever the record ends."""

    def __init__(self, training: Training) -> None:
        self.training, record = training, training.record
        self._build()
        sim, learning = self.sim, self.sim.learning
        self._weights = Memory(
            (learning, same_names("weights")), (sim.policy, {"acting_weights": "weights"})
        )
        self._position = Memory(
            (sim, same_names("state path path_key day time total_cost ended listed listed_rows")),
            (learning.transition, same_names("phi cost first")),
            (learning, same_names("pending")),
        )
        if record.loop:
            self._recall(record.learner)
            self._position.write(record.loop)
        self._history = History(record.history, 1, _HISTORY_ROWS, training.settings.transitions)
        self._validation = Validation(training)

    def _build(self) -> None:
        training, settings, value = self.training, self.training.settings, self.training.value
        first, period = training.record.first_weights, settings.control.period
        acting = training.greedy(first)
        if not period and (settings.weights is None or training.fixed_policy):
            acting = training.pilot_policy
        self.sim = sim = new_simulation(
            training.model,
            acting,
            training.key("learning"),
            explore=settings.exploration.build(
                training.model, training.record.levels, training.record.cost_scale
            ),
            dynamics=training.model.training_dynamics(),
            step=value.step,
        )
        # Improving after every transition needs no copy: the policy reads the learner's weights.
        shared = period == 1 and settings.control.kind == "optimistic"
        weights = sim.policy.weights if shared else value.padded(first)
        prior = training.record.prior
        self.learner = settings.learner.build(
            weights, value.size, Prior(prior["a"], prior["b"], prior["gram"], int(prior["count"]))
        )
        sim.learning = learning = new_learning(
            value, weights, self.learner, settings.learner.discount
        )
        learning.features = sim.policy.features if period else copy.deepcopy(value.kernel)
        learning.greedy_targets = settings.exploration.targets == "greedy"
        learning.improve_every = 0 if shared else period
        learning.forget = settings.control.kind == "approximate"
        learning.restart_every = settings.control.restart_every
        learning.restart_states = constant(training.record.pilot_states)

    @property
    def weights(self) -> Floats:
        return self.sim.learning.weights[: self.training.value.size].copy()

    def _is_sane(self) -> bool:
        return bool(
            np.abs(self.sim.learning.weights).max() < _ABSURD * self.training.record.cost_scale
        )

    def _learnt(self) -> Arrays:
        return self.learner.memory.read() | self._weights.read()

    def _recall(self, learnt: Arrays) -> None:
        self.learner.memory.write(learnt)
        self._weights.write(learnt)

    def _store(self) -> None:
        record = self.training.record
        record.learner, record.loop = self._learnt(), self._position.read()
        record.history = self._history.columns()
        self._validation.store()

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
        record, sim = self.training.record, self.sim
        self._recall(record.best_learner)
        sim.state[:] = sim.learning.restart_states[sim.time % len(sim.learning.restart_states)]
        sim.learning.pending = False
        record.recoveries += 1

    def _observe(self) -> None:
        sim, validation = self.sim, self._validation
        checks = validation.is_on and validation.checks.wants(sim.time)
        if (checks or self._history.wants(sim.time)) and not self._is_sane():
            raise DivergedError("the weights are absurdly large, or not finite")
        if self._history.wants(sim.time):
            self._history.add(
                sim.time, weights=self.weights, total_cost=sim.total_cost, episodes=sim.path
            )
        if checks:
            condition = (
                self._condition() if self.training.value.size <= _CONDITION_UP_TO else math.nan
            )
            verdict = validation.check(sim.time, self.weights, condition)
            if verdict == "best":
                self.training.record.best_learner = self._learnt()
            elif verdict == "collapse":
                self._go_back()

    def _survive(self, error: DivergedError) -> None:
        """Unless the best weights are being kept, divergence is the user's result."""
        record = self.training.record
        record.divergences += 1
        if not record.best_learner or record.divergences > _MOST_DIVERGENCES:
            raise DivergedError(
                f"learning diverged by transition {self.sim.time:,}: {error}. "
                f"To cure it, {self.training.settings.learner.advice}."
            ) from None
        self._go_back()

    def _last_weights(self) -> Floats:
        """The weights with a last, partial block counted. An extended run goes on without it."""
        learning = copy.deepcopy(self.sim.learning)
        with kernel_errors():
            run_closure(learning.catch_up, False)
        if not (self._is_sane() and np.isfinite(learning.weights).all()):
            raise DivergedError("the weights are absurdly large, or not finite")
        return learning.weights[: self.training.value.size]

    def run(self) -> None:
        training, sim, pace, end = (
            self.training,
            self.sim,
            Pace(),
            self.training.settings.transitions,
        )
        with bar("learning", end, "transitions", sim.time) as progress:
            while True:
                try:
                    self._observe()
                    if sim.time >= end:
                        last = self._last_weights()
                        break
                    marks = (
                        each.next_after(sim.time)
                        for each in (self._history, self._validation.checks)
                    )
                    for count in pace.advance(sim, min(end, *marks)):
                        progress.update(count)
                        if training.due() and self._is_sane():
                            self._store()
                            training.save()
                except DivergedError as error:
                    self._survive(error)
        self._store()
        self._conclude(last)

    def _conclude(self, last: Floats) -> None:
        record, gram, condition = self.training.record, self.learner.gram(), self._condition()
        record.last_weights, record.kept_weights = last.copy(), self._validation.kept(last.copy())
        if self.training.settings.search.generations and gram is not None and gram.any():
            record.search_gram = gram
        record.condition = condition if math.isfinite(condition) else None
