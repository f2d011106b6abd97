"""A policy: baseline, learned, exact, rollout or the user's own, all in one form."""

import copy
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.failures import kernel_errors
from fastndp.core.layout import Layout, Shapes, rows_of
from fastndp_kernels.engine import interfaces, loop
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, zeros
from fastndp_kernels.lowlevel.structs import Closure, run_closure

Compiled = TypeVar("Compiled")


class Copies(Generic[Compiled]):
    """Lends copies of something compiled, so that no two threads share its scratch space."""

    def __init__(self, original: Compiled) -> None:
        self.original = original
        self._idle: list[Compiled] = []

    def take(self) -> Compiled:
        try:
            return self._idle.pop()
        except IndexError:
            return copy.deepcopy(self.original)

    def give_back(self, borrowed: Compiled) -> None:
        self._idle.append(borrowed)


class Policy:
    """A rule that gives an action for each state.

    You get one from `run.policy`, `run.baseline`, `solution.policy`, `baseline` or `rollout`.
    Wherever one is asked for, a function of your own will do too.

    Attributes
    ----------
    name : str
        Such as "learned" or "base-stock".
    model : model
        The model that it was made for.

    Examples
    --------
    >>> policy = fastndp.baseline(fastndp.LostSales(lead_time=2), [18])
    >>> policy([5, 4]), policy([[5, 4], [9, 9]]).tolist()
    (9, [9, 0])
    """

    batch = 1024  # states a kernel call, so that Ctrl-C is answered and memory stays small
    levels: Floats | None = None  # if it is the model's baseline rule
    in_python: Callable[[Floats2], Floats2] | None = None  # decides for many public states
    on_records: Callable[[Any], "Policy"] | None = None  # remakes it on a model's
    paced_by: "Policy | None" = None  # a quicker policy, under which the system moves much alike

    def __init__(self, model: Shapes, kernel: interfaces.Policy, name: str) -> None:
        self.model: Any = model
        self.name, self.code = name, model.code()
        self.timescales: dict[
            str, tuple[int | None, int]
        ] = {}  # by model; and how far it was sought
        self._copies = Copies(kernel)

    @classmethod
    def from_parts(
        cls,
        model: Shapes,
        name: str,
        candidates: Closure,
        parameters: Floats | None = None,
        features: interfaces.Features | None = None,
        layout: Layout | None = None,
        cost_weight: float = 1.0,
    ) -> "Policy":
        """For fastndp's own use. `candidates` may be bound to the very array of `parameters`."""
        parameters = zeros(1) if parameters is None else parameters
        kernel = interfaces.Policy(
            candidates=candidates,
            features=features or interfaces.Features(),
            weights=parameters,
            menu=(layout or model.layout).menu(),
            phi=zeros(len(parameters)),
            cost_weight=cost_weight,
        )
        return cls(model, kernel, name)

    def __repr__(self) -> str:
        return f"<{self.name} policy for {self.model.name}>"

    @property
    def parameters(self) -> Floats:
        """A baseline's levels, or the weights padded with zeros."""
        return self._copies.original.weights.copy()

    def kernel(self, memo: dict[int, Any] | None = None) -> interfaces.Policy:
        """The compiled form, with scratch space of its own. `memo` is that of `copy.deepcopy`."""
        return copy.deepcopy(self._copies.original, memo)

    def __call__(self, state: ArrayLike) -> Any:
        """The action in a state or, for a 2-D array of states, an action a row."""
        states, single = rows_of("state", state, self.model.public_state_size)
        states = self.model.to_kernel_states(states)
        if single:
            action = self._act(states)[0]
            return action if action.ndim else action.item()
        firsts = range(0, max(len(states), 1), self.batch)
        return np.concatenate([self._act(states[at : at + self.batch]) for at in firsts])

    def _act(self, states: np.ndarray) -> np.ndarray:
        kernel = self._copies.take()
        posts, labels = _choices(kernel, states := states.copy())  # users' may be read-only
        self._copies.give_back(kernel)
        return self.model.to_public_actions(states, posts, labels)


def _choices(kernel: interfaces.Policy, states: Floats2) -> tuple[Floats2, Floats2]:
    posts = np.empty((len(states), len(kernel.menu.post)))
    labels = np.empty((len(states), kernel.menu.vectors.shape[1] or 1))
    with kernel_errors():
        loop.decide(kernel, states, posts, labels)
    return posts, labels


def choices_under(
    kernel: interfaces.Policy, weights: Floats, states: Floats2
) -> tuple[Floats2, Floats2]:
    """Give a compiled policy these weights, and find its post-decision states and labels."""
    kernel.weights[: len(weights)] = weights
    if kernel.features.load:
        run_closure(kernel.features.load, kernel.weights)
    return _choices(kernel, states)
