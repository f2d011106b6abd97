"""Follow the gradient of simulated cost. No bit depends on the threads."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from fastndp.core.pathwise import Pathwise
from fastndp.errors import DivergedError
from fastndp.methods.memory import Memory, same_names
from fastndp.support.progress import thread_count
from fastndp.support.schema import Fraction, NonNegative, Positive, PositiveCount, Schema, key
from fastndp_kernels.learners.adam import move
from fastndp_kernels.lowlevel.arrays import Floats, aligned, zeros

_FIRST_STEPS = 20  # over which the rate rises
_LONGEST = 2.0  # gradient, in the usual lengths of one


class Gradient(Schema):
    """Adam on the gradient of simulated cost in a policy's weights."""

    kind: Literal["gradient"] = "gradient"
    discount: Annotated[Fraction, Field(ge=1)] = key(1.0, "always 1: the cost is an average")
    rate: Annotated[Positive, Field(le=1)] = key(0.01, "Adam's step, which falls to 0 by the end")
    paths: Annotated[PositiveCount, Field(le=4096, multiple_of=16)] = key(
        32, "simulated for a step; a core takes 16 at a time"
    )
    decay: Annotated[NonNegative, Field(le=10)] = key(
        0.0, "the network's weights shrink by this × the rate at each step"
    )
    average: PositiveCount = key(50, "the policy has the mean weights of about so many steps")
    leak: Fraction = key(0.5, "the share of an order's rounding that is undone in training")

    advice: ClassVar[str] = "lower learner.rate"

    def needs(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        return {}


class Descent:
    def __init__(self, family: Pathwise, settings: Gradient, weights: Floats, key: int) -> None:
        self._family, self._settings, self._key = family, settings, key
        self._gradients = zeros((settings.paths // family.paths, family.size), np.float32)
        self._batches = [family.batch() for _ in range(min(thread_count(), len(self._gradients)))]
        self._pool = ThreadPoolExecutor(max(len(self._batches) - 1, 1))
        self._free = family.is_free.astype(np.float32)
        self._decays = (settings.decay * family.is_network).astype(np.float32)
        self.transitions = settings.paths * family.steps  # of a step
        self.latest, self.weights = aligned(weights, np.float32), weights.copy()
        self.first, self.second = zeros((2, family.size), np.float32)
        self.steps, self.length, self._is_moving = 0, 0.0, False
        self.memory = Memory((self, same_names("latest weights first second steps length")))

    @property
    def stage(self) -> int:
        """Of the family's stages, or one more while the weights move."""
        return len(self._family.stages) if self._is_moving else self._batches[0].stage

    def _work(self, thread: int, number: int) -> None:
        batch, count = self._batches[thread], len(self._gradients)
        for at in range(thread, count, len(self._batches)):
            key = self._key ^ (number * count + at)
            batch(self.latest, key, self._settings.leak, self._gradients[at])

    def _find_gradient(self, number: int) -> np.ndarray:
        if not self.steps:  # the first call compiles, so it is made here, where Ctrl-C is heard
            self._work(0, number)
        others = [self._pool.submit(self._work, at, number) for at in range(1, len(self._batches))]
        try:
            self._work(0, number)
        finally:
            wait(others)
        for other in others:
            other.result()
        return self._gradients.sum(axis=0) * self._free

    def step(self, number: int, progress: float) -> None:
        """`number` picks the paths, and `progress` runs from 0 to 1."""
        self._is_moving = False
        gradient = self._find_gradient(number)
        self._is_moving, length = True, math.sqrt(gradient @ gradient)
        if not math.isfinite(length):
            raise DivergedError("the gradient is not finite")
        kept = min(length, _LONGEST * self.length or length)
        gradient *= kept / ((length or 1) * (self.length or length or 1))
        self.steps += 1
        self.length += max(1 / self.steps, 0.01) * (kept - self.length)
        rate = self._settings.rate * min(self.steps / _FIRST_STEPS, 1) * (1 - progress)
        self.latest -= rate * self._decays * self.latest
        move(self.latest, gradient, self.first, self.second, rate, self.steps)
        np.minimum(self.latest, self._family.highest, out=self.latest)
        self.weights += max(1 / self._settings.average, min(8 / self.steps, 1)) * (
            self.latest - self.weights
        )
