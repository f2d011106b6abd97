"""Solve a model, or cost one of its policies, exactly."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.evaluation import require_policy
from fastndp.core.model import BuiltIn, ModelBase, require_states
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.exact.expectation import Supplied
from fastndp.exact.grids import Grid, lost_sales_grid, machines_grid
from fastndp.exact.iteration import Answer, Start, iterate
from fastndp.exact.listing import Rules, tabulate
from fastndp.exact.options import Options
from fastndp.exact.policy import ExactPolicy
from fastndp.exact.process import Process
from fastndp.exact.solution import Solution
from fastndp.exact.spaces import Space
from fastndp.models.lost_sales.model import LostSales
from fastndp.models.machines.model import Machines
from fastndp.models.retailer import exact as retailer
from fastndp.models.retailer.model import Retailer
from fastndp.support.progress import working
from fastndp.support.schema import named_errors
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.exact.listing import draw_starts
from fastndp_kernels.lowlevel.arrays import Floats, Floats2
from fastndp_kernels.lowlevel.structs import Closure

_START_DRAWS = 2**16
_START_CELLS = 2**24
_START_ERRORS = 4  # standard errors that a random start adds to the bound


@dataclass(frozen=True)
class _Starts:
    states: Floats2
    counts: Floats  # how often each was drawn


def _starts(model: ModelBase, given: ArrayLike | None) -> _Starts:
    if given is not None:
        try:
            state = np.array(given, np.float64).reshape(1, model.public_state_size)
        except (TypeError, ValueError):
            raise InputError(f"start: must be {model.public_state_size} numbers") from None
        require_states(np.isfinite(state), "must not hold NaN or infinity")
        return _Starts(model.to_kernel_states(state), np.ones(1))
    draws = 1 if isinstance(model, BuiltIn) else min(_START_DRAWS, _START_CELLS // model.state_size)
    states = np.zeros((draws, model.state_size))
    draw_starts(model.dynamics(), Stream(), states)
    if (states == states[0]).all():
        return _Starts(states[:1].copy(), np.ones(1))
    states, counts = np.unique(states, axis=0, return_counts=True)
    return _Starts(np.ascontiguousarray(states), counts.astype(float))


def _outcomes(model: ModelBase) -> tuple[Closure, int] | None:
    if isinstance(model, Retailer):
        return retailer.outcomes(model)
    return model.outcomes()


def _rules(model: ModelBase, policy: Policy | None, options: Options) -> Rules:
    if policy is not None:
        return Rules(model, policy, _outcomes(model), follows=True)
    if isinstance(model, Retailer):
        retailer.require_room(model, options)
        return Rules(model, retailer.every_control(model), _outcomes(model))
    if isinstance(model, Machines):
        model = model.with_keys({"controls": "all"})
    return Rules(model, Policy.from_parts(model, "controls", model.candidates()), _outcomes(model))


def _own_step(rules: Rules, options: Options) -> Grid | Supplied | None:
    """The process under the model's own expectation step, if it has one that suits."""
    model = rules.model
    if (expectation := getattr(model, "expectation", None)) is not None:
        return None if rules.follows and rules.outcomes else Supplied(rules, expectation, options)
    if rules.follows:
        return None
    fused = options.method in ("auto", "value")
    if isinstance(model, LostSales):
        grid = lost_sales_grid(model, options)  # refuses what listing could not hold either
        return grid if fused else None
    if isinstance(model, Machines):
        grid = machines_grid(model, options)
        if not fused:
            options.require_room(grid.size, 24 * grid.size << model.machines, "listing ")
        # Without repairs, states that the start never reaches have average costs of their own.
        return grid if fused and model.repair > 0 else None
    return None


def _process(rules: Rules, starts: _Starts, options: Options) -> tuple[Process, Space, Start]:
    weights = starts.counts / starts.counts.sum()
    if (own := _own_step(rules, options)) is not None:
        numbers = own.space.numbers(starts.states)
        if numbers.min() >= 0:
            return own, own.space, Start(numbers, weights)
        if rules.outcomes is None:
            raise InputError("start: the state is outside expectation.state_shape")
    if rules.outcomes is None:
        raise InputError(
            f"model: {rules.model.name} does not list its outcomes, so it cannot be solved exactly"
        )
    process, space, numbers = tabulate(rules, starts.states, options)
    return process, space, Start(numbers, weights)


def _with_start_error(answer: Answer, start: Start, draws: float) -> Answer:
    variance = np.sum(start.weights * (answer.values[start.numbers] - answer.cost) ** 2)
    error = _START_ERRORS * math.sqrt(variance / draws)
    return replace(answer, error_bound=answer.error_bound + error)


def _solve(
    model: ModelBase,
    policy: Policy | None,
    given_start: ArrayLike | None,
    progress: bool | None,
    settings: dict[str, Any],
) -> tuple[Rules, Process, Space, Answer, Options]:
    if not isinstance(model, ModelBase):
        raise InputError(
            f"model: must be a model, not a {type(model).__name__}; solve_arrays takes arrays"
        )
    with named_errors():
        options = Options(**settings).resolved(model.episodic)
    model.check()
    rules, starts = _rules(model, policy, options), _starts(model, given_start)
    with working(progress):
        process, space, start = _process(rules, starts, options)
        answer = iterate(process, options, start)
    if model.episodic or options.discount is not None:
        answer = _with_start_error(answer, start, starts.counts.sum())
    return rules, process, space, answer, options


def solve(
    model: ModelBase,
    *,
    discount: float | None = None,
    start: ArrayLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Solution[Policy]:
    """The optimal long-run average cost or, with a discount or episodes, the start's value.

    The settings are `method` ("auto", "value", "policy" or "modified"), `tolerance` (relative),
    `max_sweeps`, `max_states` and `memory` (bytes). `start` replaces the model's start state.
    """
    rules, process, space, answer, options = _solve(
        model, None, start, progress, {**settings, "discount": discount}
    )
    policy: Policy = ExactPolicy(rules, process, space, answer, options)
    shown = replace(answer, values=answer.values[space.members()])
    shown.values.flags.writeable = False  # the policy reads them
    return Solution.of(
        shown, process, options, policy, lambda: model.to_public_states(space.states())
    )


def exact_cost(
    model: ModelBase,
    policy: Policy,
    discount: float | None = None,
    *,
    start: ArrayLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> float:
    """What `solve` gives as the cost, but for this policy. The settings are the same."""
    require_policy(model, policy)
    return _solve(model, policy, start, progress, {**settings, "discount": discount})[3].cost
