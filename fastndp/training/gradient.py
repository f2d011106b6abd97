"""Learn a policy by the gradient of its simulated cost."""

from collections.abc import Iterator

import numpy as np

from fastndp.core.operations import Operations
from fastndp.methods.descent import Descent
from fastndp.methods.memory import Arrays, Memory
from fastndp.training.learning import Learning
from fastndp.training.state import Training
from fastndp.values.direct import DirectPolicy
from fastndp_kernels.lowlevel.arrays import Floats

_UPDATE_OPERATIONS = 20  # a weight


class GradientLearning(Learning):
    history_rows, check_rows, anneals = 32, 12, True

    @classmethod
    def begin(cls, training: Training) -> None:
        assert isinstance(training.value, DirectPolicy)
        rng = np.random.default_rng(training.key("network"))
        training.record.first_weights = training.value.family.first_weights(rng)

    def __init__(self, training: Training) -> None:
        assert isinstance(training.value, DirectPolicy)
        self._family, first = training.value.family, training.record.first_weights
        self._descent = Descent(
            self._family, training.settings.learner, first, training.key("paths")
        )
        self._time, self.stages = 0, (*self._family.stages, "update")
        self._position = Memory((self, {"time": "_time", "listed": "_time"}))
        if training.model.replay("validation"):  # any check may be the best
            self.check_rows *= 4
        super().__init__(training)

    @property
    def time(self) -> int:
        return self._time

    @property
    def weights(self) -> Floats:
        return self._descent.weights.copy()

    @property
    def stage(self) -> int:
        return self._descent.stage

    def advance(self, until: int) -> Iterator[int]:
        """A step is made as time enters its transitions, so no result depends on `until`."""
        size = self._descent.transitions
        while (before := self._time) < until:
            self._time = min((before // size + 1) * size, until)
            if before % size == 0:
                self._descent.step(before // size, before / max(self.total, until))
            yield self._time - before

    def operations(self) -> tuple[float, dict[str, Operations | None]]:
        update = _UPDATE_OPERATIONS * self._family.size / self._descent.transitions
        return 1.0, {**self._family.operations(), "update": Operations(0.0, update)}

    def _weight_unit(self) -> float:
        return 1.0

    def _learnt(self) -> Arrays:
        return self._descent.memory.read()

    def _recall(self, learnt: Arrays) -> None:
        self._descent.memory.write(learnt)

    def _gram(self) -> None:
        return None
