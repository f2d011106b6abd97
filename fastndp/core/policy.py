"""A policy: baseline, learned, exact or rollout, all in one form."""

import copy
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.model import Layout, ModelBase, require_states
from fastndp.errors import DivergedError, InputError, RunError
from fastndp_kernels.engine import interfaces, loop
from fastndp_kernels.lowlevel.arrays import Floats, zeros
from fastndp_kernels.lowlevel.structs import Closure


class kernel_errors:  # a class, because it is entered for every call of a policy
    """Word what a kernel raised. Only users' functions raise anything but divergence."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, loop.DivergenceError):
            raise DivergedError(str(error)) from None
        if isinstance(error, IndexError | ValueError | ZeroDivisionError):
            raise RunError(f"one of the model's functions failed: {error}") from error


class Policy:
    """Call it on a state for the action, or on a 2-D array of states for an action a row."""

    def __init__(self, model: ModelBase, kernel: interfaces.Policy, name: str) -> None:
        self.model, self.name = model, name
        self._kernel = kernel
        self.batch = 1024  # states a kernel call, so that Ctrl-C is answered and memory stays small
        self._scratch_lock = threading.Lock()

    @classmethod
    def from_parts(
        cls,
        model: ModelBase,
        name: str,
        candidates: Closure,
        parameters: Floats | None = None,
        features: interfaces.Features | None = None,
        layout: Layout | None = None,
        cost_weight: float = 1.0,
    ) -> "Policy":
        """`parameters` is used in place: `candidates` may be bound to the same array."""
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
        return self._kernel.weights.copy()

    def kernel(self, memo: dict[int, Any] | None = None) -> interfaces.Policy:
        """The compiled form, with scratch space of its own. `memo` is that of `copy.deepcopy`."""
        return copy.deepcopy(self._kernel, memo)

    def __call__(self, state: ArrayLike) -> Any:
        model = self.model
        try:
            given = np.asarray(state, dtype=np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"state: must be an array of numbers ({error})") from None
        size = model.public_state_size
        if given.ndim > 2 or (given.shape[-1] if given.ndim else 1) != size:
            raise InputError(
                f"state: must have shape ({size},) or (rows, {size}), not {given.shape}"
            )
        states = given.reshape(-1, size)
        require_states(np.isfinite(states), "must not hold NaN or infinity")
        states = model.to_kernel_states(states)
        if given.ndim < 2:
            action = self._act(states)[0]
            return action if action.ndim else action.item()
        firsts = range(0, max(len(states), 1), self.batch)
        return np.concatenate([self._act(states[at : at + self.batch]) for at in firsts])

    def _act(self, states: np.ndarray) -> np.ndarray:
        states = states.copy()  # users' arrays may be read-only, and stay untouched
        posts = np.empty((len(states), len(self._kernel.menu.post)))
        actions = np.empty(len(states))
        with self._scratch_lock, kernel_errors():
            loop.decide(self._kernel, states, posts, actions)
        return self.model.to_public_actions(states, posts, actions)
