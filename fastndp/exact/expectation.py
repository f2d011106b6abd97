"""A model's own expectation step, which saves listing the outcomes."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastndp.errors import InputError
from fastndp.exact.listing import Rules, list_from
from fastndp.exact.options import Options
from fastndp.exact.process import BYTES_A_STATE, ListedProcess
from fastndp.exact.spaces import BoxSpace
from fastndp_kernels.engine.outcomes import SUM_TOLERANCE
from fastndp_kernels.lowlevel.arrays import Floats


class Expectation(Protocol):
    """States and post-decision states are the whole-number points of two boxes, from 0."""

    state_shape: tuple[int, ...]
    post_shape: tuple[int, ...]

    def __call__(self, values: np.ndarray) -> ArrayLike:
        """The mean of the step's cost plus `values[next state]`, for each post-decision state.

        `values` comes discounted. An outcome that ends the episode adds no value.
        """


def _shape(expectation: Any, name: str, axes: int) -> tuple[int, ...]:
    shape = np.asarray(getattr(expectation, name, ()))
    if shape.shape != (axes,) or shape.dtype.kind not in "iu" or shape.min() < 1:
        raise InputError(f"expectation.{name}: must be {axes} whole numbers, each at least 1")
    return tuple(shape.tolist())


class Supplied(ListedProcess):
    def __init__(self, rules: Rules, expectation: Expectation, options: Options) -> None:
        model = rules.model
        if not callable(expectation):
            raise InputError("expectation: must be callable, as expectation(values)")
        self._expectation = expectation
        self._state_shape = _shape(expectation, "state_shape", model.state_size)
        self._post_shape = _shape(expectation, "post_shape", model.layout.post_size)
        states, posts = math.prod(self._state_shape), math.prod(self._post_shape)
        options.require_room(states, states * (BYTES_A_STATE + 24 * model.state_size))
        options.require_room(posts, 32 * posts, "post-decision states: ")
        self.space = BoxSpace(self._state_shape)
        locate_post = BoxSpace(self._post_shape).locate
        listing, _ = list_from(rules, self.space.states(), options, locate_post)
        super().__init__(listing.candidates, posts, model.episodic)
        self._used = np.zeros(posts, bool)
        self._used[listing.candidates.numbers[: listing.candidates.count]] = True
        self._check_probabilities()

    def post_values(self, values: Floats, discount: float) -> Floats:
        given = self._expectation((discount * values).reshape(self._state_shape))
        if np.shape(given) != self._post_shape:
            raise InputError(
                f"expectation: must return the shape {self._post_shape}, not {np.shape(given)}"
            )
        result = np.require(given, np.float64, ["C", "W"]).ravel()
        if not np.isfinite(result).all(where=self._used):
            raise InputError("expectation: gave NaN or infinity for a candidate")
        return result

    def _check_probabilities(self) -> None:
        """Raising all values by a constant shows each row's total probability."""
        costs = self.post_values(np.zeros(self.size), 1.0)[self._used]
        lift = float(np.abs(costs).max()) or 1.0
        totals = (self.post_values(np.full(self.size, lift), 1.0)[self._used] - costs) / lift
        least = 0 if self.ends else 1
        if totals.max() > 1 + SUM_TOLERANCE or totals.min() < least - SUM_TOLERANCE:
            raise InputError(
                f"expectation: its probabilities sum to between {totals.min():.12g} and "
                f"{totals.max():.12g}, not to 1"
            )
