"""A network's rules, as the gradient learner meets them."""

from dataclasses import dataclass

import numpy as np

from fastndp.core.operations import Operations
from fastndp.core.pathwise import Pathwise
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.models.network.course import Course
from fastndp.models.network.policies import policy_of
from fastndp.models.network.rules import Design
from fastndp.support import limits
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats, Singles, constant, zeros
from fastndp_kernels.lowlevel.lanes import PATHS
from fastndp_kernels.models.network import batch as kernels
from fastndp_kernels.models.network import flows

# Against overfitting: the power of its size by which an item is drawn, the share of paths on which
# stores swap their sales, and the noise on the signs.
_EVENNESS, _SWAPS, _BLUR = 0.5, 0.5, 0.3


@dataclass(frozen=True)
class _Batch:
    data: kernels.Batch

    @property
    def stage(self) -> int:
        return self.data.stage

    def __call__(self, weights: Singles, key: int, leak: float, gradient: Singles) -> float:
        return kernels.descend(self.data, weights, key, leak, gradient)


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
