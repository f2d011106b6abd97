"""A policy: baseline, learned, exact, rollout or the user's own, all in one form."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.failures import kernel_errors
from fastndp.core.layout import Layout, Shapes, rows_of
from fastndp.core.translation import Translation
from fastndp_kernels.engine import interfaces, loop
from fastndp_kernels.engine.translation import REFUSED, WHOLE, Question, answer
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, zeros
from fastndp_kernels.lowlevel.structs import Closure, direct, run_closure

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
        self._original = kernel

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
        return self._original.weights.copy()

    def kernel(self, memo: dict[int, Any] | None = None) -> interfaces.Policy:
        """The compiled form, with scratch space of its own. `memo` is that of `copy.deepcopy`."""
        return copy.deepcopy(self._original, memo)

    @cached_property
    def _translation(self) -> Translation:
        return self.model.translation()  # type: ignore[no-any-return]

    @cached_property
    def _questions(self) -> tuple[Copies[Question], Callable[[Question], int]]:
        found = self._translation
        sizes = (self.model.public_state_size, found.state_size, found.action_size)
        arrays = dict(zip(("given", "state", "action"), map(zeros, sizes), strict=True))
        question = Question(policy=self._original, translator=found.kernel, **arrays)
        return Copies(question), direct(answer, question)

    def _at_once(self, state: ArrayLike) -> Any:
        """None for all but one possible state: the long way then words any error."""
        (questions, ask), found = self._questions, self._translation
        question = questions.take()
        try:
            given = np.asarray(state, np.float64)
            if given.shape != question.given.shape or found.check:
                return None
            question.given[:] = given
            if (kind := ask(question)) == REFUSED:
                return None
            whole = kind == WHOLE if found.whole is None else found.whole
            action = np.rint(question.action) if whole and kind != WHOLE else question.action
            if found.to_action or len(action) > 1:
                return action.astype(np.int64 if whole else np.float64)
            return int(action[0]) if whole else float(action[0])
        except Exception:
            return None
        finally:
            questions.give_back(question)

    def __call__(self, state: ArrayLike) -> Any:
        """The action in a state or, for a 2-D array of states, an action a row."""
        if (action := self._at_once(state)) is not None:
            return action
        states, single = rows_of("state", state, self.model.public_state_size)
        states = self._translation.states(states)
        if single:
            action = self._act(states)[0]
            return action if action.ndim else action.item()
        firsts = range(0, max(len(states), 1), self.batch)
        return np.concatenate([self._act(states[at : at + self.batch]) for at in firsts])

    def _act(self, states: np.ndarray) -> np.ndarray:
        questions = self._questions[0]
        question = questions.take()
        posts, labels = _choices(question.policy, states)
        questions.give_back(question)
        return self._translation.actions(states, posts, labels)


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
