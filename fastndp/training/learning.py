"""The learning stage, whatever the value: history, validation and checkpoints around a learner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastndp.core.operations import Operations
from fastndp.errors import DivergedError
from fastndp.methods.learners import System
from fastndp.methods.memory import Arrays, Memory
from fastndp.support.progress import bar
from fastndp.training.convergence import Convergence
from fastndp.training.history import History
from fastndp.training.pilot import run_pilot
from fastndp.training.state import Training
from fastndp.training.validation import Validation
from fastndp_kernels.engine.loop import STAGES
from fastndp_kernels.lowlevel.arrays import Floats, Floats2

_ABSURD = 1e15  # times a step's typical cost: no true weight comes near it
_CONDITION_UP_TO = 512  # features; with more, only the final condition is worth its time
_MOST_DIVERGENCES = 10


class Learning(ABC):
    """Ready to go on from wherever the record ends."""

    history_rows, check_rows = 512, 64
    anneals = False  # if so, early checks are poor as a matter of course, and the last is the best
    stops_anywhere = False  # whether its results are the same wherever `advance` is made to stop
    stages: tuple[str, ...] = STAGES
    _position: Memory

    @classmethod
    def begin(cls, training: Training) -> None:
        """Find the first weights."""
        run_pilot(training)

    def __init__(self, training: Training) -> None:
        self.training, record, self.total = training, training.record, training.transitions
        if record.loop:
            self._recall(record.learner)
            self._position.write(record.loop)
        self._history = History(record.history, 1, self.history_rows, self.total)
        self._validation = Validation(training, self.check_rows)

    @property
    @abstractmethod
    def time(self) -> int: ...

    @property
    @abstractmethod
    def weights(self) -> Floats: ...

    @property
    @abstractmethod
    def stage(self) -> int:
        """Of its `stages`, for another thread to sample."""

    @abstractmethod
    def advance(self, until: int) -> Iterator[int]:
        """Yields the transitions made, several times a second."""

    @abstractmethod
    def operations(self) -> tuple[float, dict[str, Operations | None]]:
        """So far: the candidates a decision, and each stage's operations a transition."""

    @abstractmethod
    def _learnt(self) -> Arrays: ...

    @abstractmethod
    def _recall(self, learnt: Arrays) -> None: ...

    @abstractmethod
    def _gram(self) -> Floats2 | None: ...

    def _system(self) -> System | None:
        return None

    def _totals(self) -> dict[str, float]:
        """More columns of the history."""
        return {}

    def _last_weights(self) -> Floats:
        return self.weights

    def _go_back(self) -> None:
        """To the best check's weights and memory, but on with new random numbers."""
        self._recall(self.training.record.best_learner)
        self.training.record.recoveries += 1

    def _is_sane(self, weights: Floats) -> bool:
        return bool(np.abs(weights).max() < _ABSURD * self._weight_unit())

    def _weight_unit(self) -> float:
        return self.training.record.cost_scale

    def _sane(self, weights: Floats) -> Floats:
        if not self._is_sane(weights):
            raise DivergedError("the weights are absurdly large, or not finite")
        return weights

    def _store(self) -> None:
        record = self.training.record
        record.learner, record.loop = self._learnt(), self._position.read()
        record.history = self._history.columns()
        self._validation.store()
        self._convergence.store()

    def _condition(self) -> float:
        """Of B, over the features that have been seen; NaN if the learner keeps no B."""
        gram = self._gram()
        if gram is None or not np.isfinite(gram).all() or not gram.any():
            return math.nan
        seen = np.diag(gram) > 0
        values = np.abs(np.linalg.eigvalsh(gram[np.ix_(seen, seen)]))
        return float(values.max() / max(values.min(), values.max() * 1e-17))

    @cached_property
    def _convergence(self) -> Convergence:
        return Convergence(self.training)

    def _look(self) -> None:
        if self._convergence.wants(self.time) and self._is_sane(weights := self.weights):
            system = self._system if len(weights) <= _CONDITION_UP_TO else lambda: None
            self._convergence.look(self.time, weights, system)

    def _observe(self) -> None:
        time, validation = self.time, self._validation
        if self._history.wants(time):
            self._history.add(time, weights=self._sane(self.weights), **self._totals())
        if validation.is_on and validation.checks.wants(time):
            weights = self._sane(self.weights)
            condition = self._condition() if len(weights) <= _CONDITION_UP_TO else math.nan
            verdict = validation.check(time, weights, condition)
            if verdict == "best":
                self.training.record.best_learner = self._learnt()
            elif verdict == "collapse" and not self.anneals:
                self._go_back()

    def _survive(self, error: DivergedError) -> None:
        """Unless the best weights are being kept, divergence is the user's result."""
        record = self.training.record
        record.divergences += 1
        if not record.best_learner or record.divergences > _MOST_DIVERGENCES:
            raise DivergedError(
                f"learning diverged by transition {self.time:,}: {error}. "
                f"To cure it, {self.training.settings.learner.advice}."
            ) from None
        self._go_back()

    def run(self) -> None:
        training, marks = self.training, [self._history, self._validation.checks]
        stops = [each.next_after for each in marks] + [Convergence.next_after] * self.stops_anywhere
        with bar("learning", self.total, "transitions", self.time) as progress:
            while True:
                try:
                    self._observe()
                    if self.time >= self.total:
                        last = self._sane(self._last_weights()).copy()
                        break
                    until = min(self.total, *(stop(self.time) for stop in stops))
                    for count in self.advance(until):
                        progress.update(count)
                        self._look()
                        if training.due() and self._is_sane(self.weights):
                            self._store()
                            training.save()
                except DivergedError as error:
                    self._survive(error)
        self._store()
        self._conclude(last)

    def _conclude(self, last: Floats) -> None:
        record, gram, condition = self.training.record, self._gram(), self._condition()
        record.last_weights = last
        record.kept_weights = self._validation.kept(last.copy(), self.anneals)
        if self.training.settings.search.generations and gram is not None and gram.any():
            record.search_gram = gram
        record.condition = condition if math.isfinite(condition) else None
