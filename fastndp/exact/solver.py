"""Solve a model, or cost one of its policies, exactly."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.adoption import AnyPolicy, adopt
from fastndp.core.failures import kernel_errors
from fastndp.core.layout import rows_of
from fastndp.core.model import ModelBase, require_model
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.exact.classes import average_cost
from fastndp.exact.form import ExactForm
from fastndp.exact.iteration import Answer, Start, iterate
from fastndp.exact.listing import Rules, tabulate
from fastndp.exact.options import Options
from fastndp.exact.policy import ExactPolicy
from fastndp.exact.process import Process, Tabular
from fastndp.exact.solution import Solution
from fastndp.exact.spaces import Space
from fastndp.support.progress import working
from fastndp.support.schema import named_errors
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.exact.listing import draw_starts
from fastndp_kernels.lowlevel.arrays import Floats, Floats2
from fastndp_kernels.lowlevel.structs import run_closure

_START_DRAWS = 2**16
_START_CELLS = 2**24
_START_ERRORS = 4  # standard errors that a random start adds to the bound


@dataclass(frozen=True)
class _Starts:
    states: Floats2
    counts: Floats  # how often each was drawn


def _starts(model: ModelBase, given: ArrayLike | None) -> _Starts:
    if given is not None:
        state = rows_of("start", given, model.public_state_size)[0]
        if len(state) != 1:
            raise InputError(f"start: must be {model.public_state_size} numbers")
        return _Starts(model.translation().states(state.copy()), np.ones(1))
    dynamics, rng = model.dynamics(), Stream()
    states = np.zeros((1, model.state_size))
    with kernel_errors():
        run_closure(dynamics.start, rng, states[0])
        if not rng.state:  # it drew nothing
            return _Starts(states, np.ones(1))
        states = np.zeros((min(_START_DRAWS, _START_CELLS // model.state_size), model.state_size))
        draw_starts(dynamics, rng, states)
    states, counts = np.unique(states, axis=0, return_counts=True)
    return _Starts(np.ascontiguousarray(states), counts.astype(float))


def _process(
    form: ExactForm, rules: Rules, starts: _Starts, options: Options
) -> tuple[Process, Space, Start]:
    weights = starts.counts / starts.counts.sum()
    if (own := form.process(rules, options)) is not None:
        numbers = own.space.numbers(starts.states)
        if numbers.min() >= 0:
            return own, own.space, Start(numbers, weights)
        if rules.outcomes is None:
            raise InputError("start: the state is outside expectation.state_shape")
    if rules.outcomes is None:
        raise InputError(
            f"model: {rules.model.name} does not list its outcomes, so it cannot be solved exactly"
        )
    process, space, numbers = tabulate(rules, starts.states, options, verify=form.verify)
    return process, space, Start(numbers, weights)


def _with_start_error(answer: Answer, start: Start, draws: float) -> Answer:
    variance = np.sum(start.weights * (answer.values[start.numbers] - answer.cost) ** 2)
    error = _START_ERRORS * math.sqrt(variance / draws)
    return replace(answer, error_bound=answer.error_bound + error)


def _prepared(model: ModelBase, settings: dict[str, Any]) -> tuple[ExactForm, Options]:
    require_model(model)
    with named_errors():
        options = Options(**settings).resolved(model.episodic)
    return model.exact_form() or ExactForm(model), options


def solve(
    model: ModelBase,
    *,
    discount: float | None = None,
    start: ArrayLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Solution[Policy]:
    """The optimal long-run average cost or, with a discount or episodes, the start's value.

    Parameters
    ----------
    model : model
        One that lists its outcomes, or supplies an expectation.
    discount : float, optional
    start : array, optional
        Replaces the model's start state.
    progress : bool, optional
    **settings
        `method` ("auto", "value", "policy" or "modified"), `tolerance` (relative), `max_sweeps`,
        `max_states` and `memory` (bytes).

    Returns
    -------
    Solution
        With the `cost`, its `error_bound`, the `policy`, and the `states` and their `values`.

    Examples
    --------
    >>> solution = fastndp.solve(fastndp.LostSales(lead_time=3))
    >>> round(solution.cost, 4), solution.policy([4, 5, 6])
    (6.5314, 6)
    """
    form, options = _prepared(model, {**settings, "discount": discount})
    controls = form.controls(options)
    rules, starts = Rules(controls.model, controls, form.outcomes()), _starts(model, start)
    with working(progress):
        process, space, first = _process(form, rules, starts, options)
        answer = iterate(process, options, first)
    if model.episodic or options.discount is not None:
        answer = _with_start_error(answer, first, starts.counts.sum())
    policy: Policy = ExactPolicy(rules, process, space, answer, options)
    shown = replace(answer, values=answer.values[space.members()])
    shown.values.flags.writeable = False  # the policy reads them
    return Solution.of(
        shown, process, options, policy, lambda: model.to_public_states(space.states())
    )


def exact_cost(
    model: ModelBase,
    policy: AnyPolicy,
    discount: float | None = None,
    *,
    start: ArrayLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> float:
    """What `solve` gives as the cost, but for this policy.

    Parameters
    ----------
    model, discount, start, progress, **settings
        As for `solve`.
    policy : Policy or callable
        As for `evaluate`. It is asked once for each state, so it must not be random.

    Returns
    -------
    float
        The cost from the start. For a model of rewards, it is minus the reward.

    Examples
    --------
    >>> model = fastndp.LostSales(lead_time=2)
    >>> round(fastndp.exact_cost(model, lambda state: max(19 - state.sum(), 0)), 3)
    6.316
    """
    form, options = _prepared(model, {**settings, "discount": discount})
    rules = Rules(model, adopt(model, policy), form.outcomes(), follows=True)
    with working(progress):
        process, _, first = _process(form, rules, _starts(model, start), options)
        if isinstance(process, Tabular) and not (model.episodic or options.discount is not None):
            return average_cost(process, options, first)
        return iterate(process, options, first).cost
