"""The paths on which a network's rules are learnt, and the tuning of its baseline."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastndp.core.operations import Operations
from fastndp.core.pathwise import Pathwise
from fastndp.core.policy import Policy
from fastndp.core.simulation import stream_key
from fastndp.errors import InputError
from fastndp.methods.descent import Descent, Gradient
from fastndp.models.network.policies import levels_of, policy_of
from fastndp.models.network.rules import Design, Forecast
from fastndp.models.network.series import series_of
from fastndp.support import limits
from fastndp.support.progress import bar
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats, Singles, constant, zeros
from fastndp_kernels.lowlevel.lanes import PATHS
from fastndp_kernels.models.network import batch as kernels
from fastndp_kernels.models.network import dynamics, flows

_DRAWN = 2**22  # demands, which stand for a law in training
# Against overfitting: the power of its size by which an item is drawn, the share of paths on which
# stores swap their sales, and the noise on the signs.
_EVENNESS, _SWAPS, _BLUR = 0.5, 0.5, 0.3
_LONGEST_STAY = 60  # periods, that a path allows for a pack to be sold
_TUNING_WORK, _TUNING_STEPS = 2e7, (150, 1000)  # periods of a site
_FORECASTS = list(
    itertools.starmap(Forecast, itertools.product((0.07, 0.15, 0.3, 0.5), (0, 0.5, 1)))
)


@dataclass(frozen=True)
class _Batch:
    data: kernels.Batch

    @property
    def stage(self) -> int:
        return self.data.stage

    def __call__(self, weights: Singles, key: int, leak: float, gradient: Singles) -> float:
        return kernels.descend(self.data, weights, key, leak, gradient)


@dataclass(frozen=True, eq=False)
class Course:
    """The demand that training may see, and the length of its paths."""

    model: Any
    seed: int

    @cached_property
    def series(self) -> np.ndarray:
        chain = self.model.chain
        if not chain.demand:
            return chain.series
        demand = zeros(
            (max(_DRAWN // len(chain.sites), 8 * self.steps), len(chain.sites)), np.float32
        )
        rng = Stream(state=stream_key(self.seed, "demand"))
        dynamics.draw_history(chain.demand.kernel(chain.whole), rng, demand)
        return series_of(demand[None], chain.sites, chain.own)

    @property
    def stop(self) -> int:
        return self.model.split.validation if self.model.split else self.series.shape[1]

    @cached_property
    def _means(self) -> np.ndarray:
        return self.model.chain.mean_demand(self.model.split and self.model.split.validation)

    @cached_property
    def sizes(self) -> Floats:
        """What each item's stock of one period would cost to hold."""
        costs = (
            self.model.chain.terms[..., flows.HOLDING]
            + 0.01 * self.model.chain.terms[..., flows.SHORTAGE]
        )
        sizes = (self._means * costs).sum(axis=1)
        return sizes if sizes.any() else np.ones(len(sizes))

    @cached_property
    def warmup(self) -> int:
        chain, sold = self.model.chain, self._means.sum(axis=0)
        stay = chain.terms[..., flows.PACK].sum(axis=0)[sold > 0] / sold[sold > 0]
        wanted = int(
            1.5 * chain.reach + 4 + min(2 * np.median(stay) if len(stay) else 0, _LONGEST_STAY)
        )
        return min(wanted, self.stop // 3) if chain.history else wanted

    @property
    def leak(self) -> float:
        """Much of a large pack would be another problem altogether."""
        return 0.05 if (self.model.chain.terms[..., flows.PACK] > 1).any() else 0.5

    @property
    def steps(self) -> int:
        return min(4 * self.warmup, self.stop) if self.model.split else 5 * self.warmup


class Rules(Pathwise):
    paths, stages = PATHS, kernels.STAGES

    def __init__(self, course: Course, design: Design, factors: Floats) -> None:
        self.course, self.design, self._factors = course, design, factors
        self.size, self.steps, sites = design.size, course.steps, len(design.chain.sites)
        self.is_network = np.arange(self.size) >= design.head
        self.is_free = (np.arange(self.size) < sites) | bool(design.network)
        self.highest = np.full(self.size, np.inf, np.float32)
        self.highest[sites : sites + 2] = 1  # a greater gain overshoots, and stock then swings
        rows = design.sizes(1)["inputs"] + design.sizes(1)["depth"] * design.sizes(1)["width"]
        if (
            PATHS * self.steps * sites * (rows + design.chain.frame_shape[1])
            > 4 * limits.ARRAY_CELLS
        ):
            raise InputError(
                f"model: {sites:,} sites with goods {design.chain.reach} periods on their way are "
                "too many for a batch of paths to fit in 2 GiB"
            )

    def first_weights(self, rng: np.random.Generator) -> Floats:
        """The baseline's rule: the last layers are 0."""
        weights = self.design.plain_weights(self._factors)
        for matrices in self.design.matrices(weights):
            for matrix in matrices[:-1]:
                matrix[:] = rng.normal(0, matrix.shape[1] ** -0.5, matrix.shape)
        return weights

    def batch(self) -> _Batch:
        course, chain = self.course, self.design.chain
        shapes = {
            "draws": (1, 2),
            "terms": (len(chain.sites), flows.TERMS),
            "frames": (self.steps + 1, *chain.frame_shape),
            "slopes": (2, *chain.frame_shape),
            "weights": (self.steps, 1, 1),
        }
        latest = course.stop - (course.warmup + self.steps) // 2
        shortage, holding = chain.terms[..., [flows.SHORTAGE, flows.HOLDING]].max(axis=1).T
        may_overfit = bool(self.design.network and chain.history)
        noise = np.random.default_rng(0).standard_normal(4096 * may_overfit)
        return _Batch(
            kernels.Batch(
                rule=self.design.rule(course.series, course.stop, PATHS, self.steps),
                all_terms=chain.terms,
                odds=constant(np.cumsum(course.sizes ** (_EVENNESS if may_overfit else 1))),
                sizes=constant(course.sizes),
                steepest=constant(2 * (shortage * (chain.reach + 1) + holding * course.warmup)),
                earliest=min(4 * chain.history.calendar.cycle, latest // 4) if chain.history else 0,
                latest=latest,
                warmup=course.warmup,
                rng=Stream(),
                swaps=_SWAPS * may_overfit,
                noise=constant(_BLUR * noise, np.float32),
                **{name: zeros((*shape, PATHS), np.float32) for name, shape in shapes.items()},  # type: ignore[arg-type]
            )
        )

    def policy(self, weights: Floats, name: str) -> Policy:
        return policy_of(self.course.model, self.design, weights, name)

    @property
    def _multiplications(self) -> int:
        """Of the networks, for all sites."""
        suppliers, counts = (
            np.count_nonzero(self.design.chain.sites.customers),
            self.design.counts,
        )
        return int((len(self.design.chain.sites) - suppliers) * counts[0] + suppliers * counts[1])

    def operations(self) -> dict[str, Operations | None]:
        work = {"policy": 2 * self._multiplications, "gradient": 4 * self._multiplications}
        return {name: Operations(0.0, work[name]) if name in work else None for name in self.stages}

    def step_work(self) -> float:
        return 500 + 100 * len(self.design.chain.sites) + sum(self.design.counts) / 2


def _tuned(rules: Rules, first: Floats, key: int, steps: int, progress: Any) -> Floats:
    settings = Gradient(rate=0.05, average=max(steps // 8, 1), leak=rules.course.leak)
    descent = Descent(rules, settings, first, key)
    for step in range(steps):
        descent.step(step, step / steps)
        progress.update()
    return descent.weights


def tuned_levels(course: Course) -> Floats:
    """The safety factors by their gradient; between two such searches, the forecast on a grid."""
    chain, key = course.model.chain, stream_key(course.seed, "baseline")
    design, sites = Design(chain, Forecast(), None), len(chain.sites)
    steps = int(np.clip(_TUNING_WORK / (2 * PATHS * course.steps * sites), *_TUNING_STEPS))
    weights = design.plain_weights(0)

    def cost(forecast: Forecast) -> float:
        batch = Rules(course, replace(design, forecast=forecast), weights).batch()
        singles, unused = weights.astype(np.float32), np.zeros(len(weights), np.float32)
        return sum(batch(singles, key ^ at, 0.0, unused) for at in range(steps // 12))

    with bar("tuning the baseline", steps + steps // 4 * bool(chain.history), "steps") as progress:
        if chain.history:
            weights = _tuned(Rules(course, design, weights), weights, key, steps // 4, progress)
            design = replace(design, forecast=min(_FORECASTS, key=cost))
        weights = _tuned(Rules(course, design, weights), weights, key, steps, progress)
    return levels_of(chain, design.forecast, weights[:sites])
