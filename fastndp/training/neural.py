"""Learn a neural value in rounds: actors play the weights while Adam fits their last samples.

There are always two actors, and each task has its own random numbers, so no bit depends on the
threads.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numpy as np

from fastndp.core.operations import Operations
from fastndp.methods import actors
from fastndp.methods.adam import Fit
from fastndp.methods.memory import Arrays, Memory
from fastndp.support.progress import bar, thread_count
from fastndp.training.learning import Learning
from fastndp.training.state import Training
from fastndp.values.neural import NeuralValue
from fastndp_kernels.engine.loop import UPDATE
from fastndp_kernels.lowlevel.arrays import Floats, Floats2

_ACTORS = 2
_FEWEST_ROWS, _MOST_ROWS, _MOST_NUMBERS = 256, 2**15, 2**22  # of a round
_FIRST_ROUNDS = 8  # over which the rate rises
_PASS_WORK = 3.5  # forward passes
_PASSES, _MOST_PASSES = 2, 8  # more than the usual overfit targets that are sampled
_SAMPLES = ("inputs", "values", "targets", "firsts")


class _Position(Memory):
    """Where the actors are, and the samples that have yet to be fitted."""

    def __init__(self, learning: "NeuralLearning") -> None:
        groups: list[Any] = [(learning, {"time": "_time", "rounds": "_rounds"})]
        for at, actor in enumerate(learning.actors):
            groups.append((actor, {f"paths_{at}": "paths"}))
        groups.append((learning.actors[0].valuer, {"listed": "scored", "menus": "menus"}))
        super().__init__(*groups)
        self._samples = learning.samples

    def read(self) -> Arrays:
        return super().read() | self._samples

    def write(self, saved: Mapping[str, np.ndarray]) -> None:
        super().write(saved)
        self._samples |= {name: saved[name] for name in _SAMPLES if name in saved}


class NeuralLearning(Learning):
    history_rows, check_rows, anneals = 32, 12, True

    def __init__(self, training: Training) -> None:
        value, self._settings = training.value, training.settings.learner
        assert isinstance(value, NeuralValue)
        self._value, self._fit = value, Fit(value, self._settings, training.key("network"))
        self._most = max(min(_MOST_ROWS, _MOST_NUMBERS // value.inputs), _FEWEST_ROWS)
        self.actors = [actors.new_actor(value, self._settings, self._most) for _ in range(_ACTORS)]
        self.samples: Arrays = {}
        self._time = self._rounds = self._fitted = 0
        self._busy: Any = None  # the actor at work; None while fitting
        self._position = _Position(self)
        self._pool = ThreadPoolExecutor(thread_count()) if thread_count() > 1 else None
        super().__init__(training)

    @property
    def time(self) -> int:
        return self._time

    @property
    def weights(self) -> Floats:
        return self._fit.weights()

    @property
    def stage(self) -> int:
        busy = self._busy
        return UPDATE if busy is None else int(busy.valuer.stage)

    def _weight_unit(self) -> float:
        return 1.0

    def _play(self, at: int, weights: Floats, rows: int) -> None:
        self._busy, key = self.actors[at], self.training.key(f"actor {at}", self._rounds)
        actors.play(self.actors[at], weights, key, rows, self._rounds)
        self._busy = None

    def _round(self, rows: int, passes: float, progress: float) -> None:
        weights, share = self._sane(self.weights), -(-rows // _ACTORS)
        tasks: list[Callable[[], None]] = []
        if len(self.samples.get("targets", ())):
            rate = self._settings.rate * min(self._rounds / _FIRST_ROUNDS, 1) * (1 - progress)
            key = self.training.key("order", self._rounds)
            tasks.append(partial(self._fit, self.samples, key, passes, rate))
            self._fitted += int(passes * len(self.samples["targets"]))
        tasks += [partial(self._play, at, weights, share) for at in range(_ACTORS)]
        # The first rounds compile, so they run here, where Ctrl-C is heard.
        if self._pool and self._fitted > passes * rows:
            futures = [self._pool.submit(task) for task in tasks]
            wait(futures)
            tasks = [future.result for future in futures]
        for task in tasks:
            task()
        self.samples.update(actors.gathered(self.actors))
        self._rounds, self._time = self._rounds + 1, self._time + rows

    def _rows(self, wanted: float) -> int:
        return int(min(max(wanted, _FEWEST_ROWS), self._most))

    def advance(self, until: int) -> Iterator[int]:
        size = self._rows(self.total / self._settings.rounds)
        while (left := until - self._time) > 0:
            rows = left // math.ceil(left / size)
            self._round(rows, self._settings.passes or _PASSES, self._time / max(self.total, until))
            yield rows

    def _playing_work(self) -> float:
        return sum(self._value.work_of(each.valuer) + 100 * each.steps for each in self.actors)

    def trial(self, budget: float, most: int) -> tuple[float, float]:
        """Learn for so much work, or so many transitions, and no more.

        Returns the work of a transition at the end, and the passes that keep two cores busy.
        """
        most_passes = _MOST_PASSES if self._value.ahead else _PASSES
        a_pass = _PASS_WORK * self._value.row_work
        playing, passes, rounds = 20 * a_pass, 1.0, self._settings.rounds / 3
        with bar("racing", 100, "%") as shown:
            while True:
                before = self._playing_work()
                progress = max((before + a_pass * self._fitted) / budget, self._time / most)
                if progress >= 1:
                    return playing + passes * a_pass, passes
                rows = self._rows(min(budget / (playing + passes * a_pass), most) / rounds)
                self._round(rows, passes, progress)
                playing += 0.2 * ((self._playing_work() - before) / rows - playing)
                balanced = round(min(max(playing / a_pass, 1), most_passes), 1)
                passes = self._settings.passes or balanced
                shown.update(int(100 * progress) - shown.n)

    def operations(self) -> tuple[float, dict[str, Operations | None]]:
        valuers, a_row = [actor.valuer for actor in self.actors], 2 * self._value.size / self._time
        return valuers[0].scored / valuers[0].menus, {
            "candidates": None,
            "scoring": Operations(0.0, a_row * sum(each.points.evaluated for each in valuers)),
            "update": Operations(0.0, 3 * a_row * self._fitted),
            "noise": None,
        }

    def _learnt(self) -> Arrays:
        return self._fit.memory.read() | {"weights": self.weights}

    def _recall(self, learnt: Arrays) -> None:
        self._fit.memory.write(learnt)

    def _go_back(self) -> None:
        super()._go_back()
        self.samples.clear()
        self._rounds += 1

    def _gram(self) -> Floats2 | None:
        inputs = self.samples.get("inputs", ())
        return self._fit.gram(self.samples["inputs"]) if len(inputs) else None
