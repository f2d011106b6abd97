"""What training, the search and a run ask of a value function, whatever its kind."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.policy import Policy
from fastndp_kernels.lowlevel.arrays import Floats, Floats2
from fastndp_kernels.lowlevel.structs import Closure


class ValueFunction(ABC):
    """The cost-to-go of a post-decision state, as a function of `size` weights."""

    size: int
    constant: bool  # whether the first weight is an offset, which no decision depends on
    step: Closure | None  # replaces the model's step in training

    @abstractmethod
    def __call__(self, weights: Floats, posts: Floats2) -> Floats:
        """Safe on threads."""

    @abstractmethod
    def policy(self, weights: ArrayLike, name: str = "learned", cost_weight: float = 1.0) -> Policy:
        """The greedy policy."""

    @abstractmethod
    def directions(self, gram: Floats2) -> Floats2:
        """Rows along which a search should move the weights, given the learner's matrix B."""

    def judging_step(self, weights: Floats) -> Closure | None:
        """A step with far less noise, and exactly the same long-run cost under any policy."""
        return None

    def step_work(self, policy: Policy) -> float:
        """Roughly the nanoseconds that a step of its policy takes, if that can be a great many."""
        return 0.0


def whitened(gram: Floats2, free: np.ndarray) -> Floats2:
    """Rows that span the `free` weights, scaled by their block of B⁻¹."""
    gram = gram / (np.trace(gram) / len(gram) or 1.0)
    free = free & (np.diag(gram) > 0)
    inverse = np.linalg.inv(gram + np.diag(1e-6 * np.diag(gram) + 1e-12))
    variances, axes = np.linalg.eigh(inverse[np.ix_(free, free)])
    directions = np.zeros((len(variances), len(gram)))
    directions[:, free] = (axes * np.sqrt(np.abs(variances))).T
    return directions
