"""What gradient learning asks of a model: a policy with weights, and the slope of its cost."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from fastndp.core.operations import Operations
from fastndp.core.policy import Policy
from fastndp_kernels.lowlevel.arrays import Floats, Singles


class Batch(Protocol):
    """Some paths that one thread simulates together."""

    @property
    def stage(self) -> int:
        """Of the `stages`, for another thread to sample."""

    def __call__(self, weights: Singles, key: int, leak: float, gradient: Singles) -> float:
        """The mean cost on new paths, and its gradient. The share `leak` of rounding is undone."""


class Pathwise(ABC):
    """A model's policies of one size, whose simulated cost can be differentiated."""

    size: int  # weights: a whole number of vectors
    paths: int  # of a batch
    steps: int  # of a path
    stages: tuple[str, ...]  # of a batch; the last finds the gradient
    is_free: np.ndarray  # by weight
    is_network: np.ndarray
    highest: np.ndarray

    @abstractmethod
    def first_weights(self, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def batch(self) -> Batch: ...

    @abstractmethod
    def policy(self, weights: Floats, name: str) -> Policy: ...

    @abstractmethod
    def operations(self) -> dict[str, Operations | None]:
        """Each stage's, a transition."""

    @abstractmethod
    def step_work(self) -> float:
        """Roughly the nanoseconds of a step of its policy, in the one loop."""
