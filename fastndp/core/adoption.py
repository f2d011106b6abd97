"""Make any policy fit a model: a user's function, or a policy made for other parameters."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from fastndp.core.failures import callback, shown
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import random_walk
from fastndp.core.usercode import argument_count, compile_function
from fastndp.errors import InputError, RunError, named
from fastndp_kernels.engine import actions as kernels
from fastndp_kernels.engine.menu import ModelError
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, zeros
from fastndp_kernels.lowlevel.intrinsics import as_sequence
from fastndp_kernels.lowlevel.structs import Closure

AnyPolicy = Callable[..., Any]


class _InPython:
    """Asks a function for many states at once if it can answer so, and else one at a time."""

    def __init__(self, model: ModelBase, function: AnyPolicy) -> None:
        self._model, self._function, self._size = model, function, len(model.action_names)
        self._lock = threading.Lock()  # nothing says that it is safe on threads

    def _ask(self, states: np.ndarray) -> Floats2:
        rows, wanted = (
            states.shape[:-1],
            "one number" if self._size == 1 else f"{self._size} numbers",
        )
        place = f"in the state {shown(states)}" if states.ndim == 1 else "on an array of states"
        try:
            answer = self._function(states.copy())
        except (InputError, RunError):
            raise
        except Exception as error:
            raise RunError(f"your policy failed {place}: {named(error)}") from error
        with suppress(TypeError, ValueError, RuntimeError):
            actions = np.asarray(answer, np.float64)
            if answer is not None and actions.shape[: len(rows)] == rows:
                return actions.reshape(len(states) if rows else 1, self._size)
        raise RunError(f"your policy must give {wanted}, but gave {answer!r:.80} {place}")

    @cached_property
    def _batched(self) -> bool:
        model = self._model
        log = random_walk(model, 200).log
        count = min({5, 6, 7} - {model.public_state_size, self._size})  # no axis passes for another
        states = model.to_public_states(
            log.states[np.linspace(0, max(log.count - 1, 0), count, dtype=int)]
        )
        try:
            together = self._ask(states)
        except (InputError, RunError):
            return False
        try:
            apart = np.vstack([self._ask(state) for state in states])
        except (InputError, RunError):
            return True
        is_random = not np.array_equal(together, self._ask(states))
        return is_random or np.allclose(together, apart, rtol=1e-4, atol=1e-6)

    def __call__(self, states: Floats2) -> Floats2:
        with self._lock:
            if self._batched:
                return self._ask(states)
            return np.vstack([self._ask(state) for state in states])


def _compiled(function: AnyPolicy) -> Closure | None:
    def decide(unused: Any, state: Floats, action: Floats) -> None:
        given = as_sequence(function(state))
        if len(given) != len(action):
            raise ModelError("your policy gave an action with the wrong count of numbers")
        for index in range(len(action)):
            action[index] = given[index]

    with suppress(InputError):
        if argument_count(function) is not None:
            nothing = kernels.InPython(address=0, failed=zeros(1, np.int64))
            return compile_function("policy", decide, nothing, kernels.Decide)
    return None


def _refuse(state: Floats, action: Floats) -> NoReturn:
    chosen = shown(action).strip("[]") if len(action) == 1 else shown(action)
    raise RunError(f"the policy chose {chosen}, which is not feasible in the state {shown(state)}")


def _follower(model: ModelBase, given: AnyPolicy, name: str) -> Policy:
    like = given if isinstance(given, Policy) else None
    rule, sizes = model.action_rule(like), (model.public_state_size, len(model.action_names))
    if like is None:
        decide = _compiled(given)
    elif rule.by_label and not like.in_python:
        decide = Closure(kernels.ask_policy, like.kernel())
    else:
        decide = None
    callbacks, in_python = [callback(_refuse, *sizes, fails=True)], None
    if decide is None:
        in_python = asked = _InPython(model, given)
        callbacks.append(
            callback(lambda state, action: np.copyto(action, asked(state[None])[0]), *sizes)
        )
        asking = kernels.InPython(address=callbacks[1][1], failed=zeros(1, np.int64))
        decide = Closure(kernels.ask_python, asking)
    follower = kernels.Follower(
        rule=rule,
        decide=decide,
        refuse=callbacks[0][1],
        observation=zeros(sizes[0]),
        action=zeros(sizes[1]),
    )
    policy = Policy.from_parts(model, name, Closure(kernels.follow, follower, owns=callbacks))
    policy.in_python = in_python
    if like and like.paced_by:
        policy.paced_by = adopt(model, like.paced_by)
    return policy


def adopt(model: ModelBase, policy: Any) -> Policy:
    """The policy that decides as this one does, and is charged as this model says."""
    if isinstance(policy, Policy):
        if model.accepts(policy := model.remade(policy)):
            return policy
        theirs = policy.model
        if (theirs.name, theirs.public_state_size, len(theirs.action_names)) != (
            model.name,
            model.public_state_size,
            len(model.action_names),
        ):
            raise InputError("policy: it was made for a model with other states or actions")
        return _follower(model, policy, policy.name)
    if hasattr(policy, "predict"):  # a Stable-Baselines3 agent
        return _follower(model, lambda states: policy.predict(states, deterministic=True)[0], "own")
    if not callable(policy):
        hint = "; use its .policy" * hasattr(policy, "policy")
        raise InputError(
            f"policy: should be a function from a state to an action, not {policy!r:.60}{hint}"
        )
    return _follower(model, policy, "own")
