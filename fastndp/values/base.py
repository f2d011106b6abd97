"""What training, the search and a run ask of a value function, whatever its kind."""

from abc import ABC, abstractmethod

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
