"""The learner of a neural value: its settings, and its fit of the network to samples."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from fastndp.methods.memory import Arrays, Memory, same_names
from fastndp.support.schema import Fraction, Positive, PositiveCount, Schema, key
from fastndp.values.features.base import spreads
from fastndp.values.neural import NeuralValue
from fastndp_kernels.learners import adam
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, round_up, zeros
from fastndp_kernels.values import network
from fastndp_kernels.values.dense import ROWS

_KEPT = 0.8  # of the means and spreads, from round to round
_BATCH = 128
_MEASURED_ROWS = 512


class Adam(Schema):
    """Adam on the λ-returns of rival candidates, played on the same random numbers."""

    kind: Literal["adam"] = "adam"
    discount: Annotated[Fraction, Field(gt=0)] = key(1.0, "α; at 1, the average or the total cost")
    trace_decay: Fraction = key(0.5, "λ")
    siblings: Annotated[PositiveCount, Field(le=64)] = key(4, "candidates played from one state")
    days: Annotated[PositiveCount, Field(le=4096)] = key(8, "the most steps that each is played")
    paths: Annotated[PositiveCount, Field(le=4096)] = key(16, "that each of two actors follows")
    level: Fraction = key(0.01, "the weight of the siblings' mean error, beside their differences")
    rate: Annotated[Positive, Field(le=1)] = key(0.01, "Adam's step, which falls to 0 by the end")
    batch: Annotated[PositiveCount, Field(le=8192)] | None = key(
        None, "samples a step; default: 128, or after a race enough for 50,000 steps"
    )
    rounds: PositiveCount = key(600, "how often the actors get new weights")
    passes: Annotated[Positive, Field(ge=1, le=100)] | None = key(
        None, "how often a sample is fitted; default: 2, or after a race what keeps two cores busy"
    )

    advice: ClassVar[str] = "lower learner.rate or learner.trace_decay, or give a discount"

    def needs(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        return {}


def _relevance(values: Floats, firsts: np.ndarray) -> np.ndarray:
    """A sibling that is far dearer than its set's best matters little to any decision."""
    excess = values - np.repeat(np.minimum.reduceat(values, firsts[:-1]), np.diff(firsts))
    usual = np.median(excess[excess > 0][: 4 * _MEASURED_ROWS]) if excess.any() else 1.0
    return (1 / (1 + (excess / usual) ** 2)).astype(np.float32)


class Fit:
    """Adam, on inputs and targets that it keeps standardised as the policy moves."""

    def __init__(self, value: NeuralValue, settings: Adam, seed: int) -> None:
        batch = settings.batch or _BATCH
        room, self._value = round_up(batch + settings.siblings, ROWS), value
        self._network = own = value.new_network(room)
        singles: dict[str, Any] = {
            **dict.fromkeys(("first", "second"), len(own.weights)),
            **dict.fromkeys(("targets", "weights", "errors"), room),
            "inputs": (room, round_up(value.inputs, ROWS)),
        }
        self._adam = adam.Adam(
            network=own,
            gradient=network.new_gradient(own),
            level=settings.level,
            batch=batch,
            ends=zeros(room, np.int64),
            **{name: zeros(shape, np.float32) for name, shape in singles.items()},  # type: ignore[arg-type]
        )
        rng, (_, later, first) = np.random.default_rng(seed), self._layers(own.weights)
        later[:, :-1] = rng.normal(0, own.width**-0.5, later[:, :-1].shape)
        first[:-1] = rng.normal(0, value.inputs**-0.5, first[:-1].shape)
        first[-1] = rng.uniform(-1, 1, own.width)
        # For each input and last for the target, whose mean is the network's offset.
        self.means, self.spreads = np.zeros((2, value.inputs))
        self.memory = Memory(
            (own, {"network": "weights"}),
            (self._adam, same_names("first second steps")),
            (self, same_names("means spreads")),
        )

    def _layers(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Views of the output's weights, the later layers' and the first's."""
        width, inputs = self._network.width, self._value.inputs
        rows = weights[: self._value.size - 1].reshape(-1, width)
        return rows[:2], rows[2:-inputs].reshape(-1, width + 1, width), rows[-inputs:]

    def _stretches(self) -> Floats:
        return 1 / np.where(self.spreads > 0, self.spreads, np.inf)

    def weights(self) -> Floats:
        """In the value's own units."""
        weights = np.append(self.means[-1], self._network.weights[: self._value.size - 1])
        head, _, first = self._layers(weights[1:])
        head *= self.spreads[-1]
        first[:-1] *= self._stretches()[:-1, None]
        first[-1] -= self.means[:-1] @ first[:-1]
        return weights

    def _follow(self, inputs: np.ndarray, targets: Floats) -> None:
        """Move to the samples' means and spreads, and leave the network's values as they are."""
        some = slice(None, None, len(targets) // _MEASURED_ROWS + 1)
        table = np.vstack([inputs[some, : len(self.means) - 1].T, targets[some]]).T
        means, found, kept = table.mean(axis=0), spreads(table), _KEPT * (self.spreads > 0)
        means, stretches = kept * self.means + (1 - kept) * means, self._stretches()
        found = np.sqrt(kept * self.spreads**2 + (1 - kept) * found**2)
        found = np.where(found > 1e-6 * self.spreads, np.maximum(found, 1e-6), self.spreads)
        head, _, first = self._layers(self._network.weights)
        first[-1] += ((means - self.means) * stretches)[:-1] @ first[:-1]
        growth = np.where(self.spreads > 0, found * stretches, 1)
        first[:-1] *= growth[:-1, None]
        head /= growth[-1]
        self.means[:-1], self.spreads[:] = means[:-1], found
        if not found[-1]:  # the offset alone fits targets that are all alike
            self.means[-1] = means[-1]

    def _standardised(self, inputs: np.ndarray) -> np.ndarray:
        shift, stretch = np.zeros(inputs.shape[1], np.float32), np.ones(inputs.shape[1], np.float32)
        given = slice(len(self.means) - 1)
        shift[given], stretch[given] = self.means[given], self._stretches()[given]
        return (inputs - shift) * stretch

    def __call__(self, samples: Arrays, seed: int, passes: float, rate: float) -> None:
        targets, firsts = samples["targets"], samples["firsts"]
        self._follow(samples["inputs"], targets)
        rng, sets = np.random.default_rng(seed), len(firsts) - 1
        order = np.concatenate([rng.permutation(sets) for _ in range(math.ceil(passes))])
        self._adam.shift = 0.0
        adam.fit(
            self._adam,
            self._standardised(samples["inputs"]),
            ((targets - self.means[-1]) * self._stretches()[-1]).astype(np.float32),
            _relevance(samples["values"], firsts),
            firsts,
            order[: int(passes * sets)],
            rate,
        )
        self.means[-1] -= self._adam.shift * self.spreads[-1]

    def gram(self, inputs: np.ndarray) -> Floats2:
        """B, of the features that the offset and the output's weights multiply."""
        own = self._value.new_network(len(inputs))
        own.weights[:] = self._network.weights
        padded = np.pad(self._standardised(inputs), ((0, ROWS), (0, 0)))
        network.forward(own, padded, len(inputs), np.zeros(len(inputs), np.float32))
        units = own.hidden[-1].reshape(-1, own.width)[: len(inputs)]
        features = np.column_stack([np.ones(len(units)), units, units**2])
        return features.T @ features
