"""A model made of the user's own functions."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.agreement import expected_step
from fastndp.core.layout import Layout
from fastndp.core.model import LevelRange, ModelBase, Spaces
from fastndp.core.policy import Policy
from fastndp.core.roles import ROLES, Binder
from fastndp.core.summary import CompiledSummary
from fastndp.core.translation import Rule, Translation, require_states
from fastndp.core.usercode import argument_count, fingerprint, require_function
from fastndp.errors import InputError, named
from fastndp.models.user import adapters
from fastndp.models.user.checker import Findings, check_model
from fastndp.models.user.definition import Definition
from fastndp.models.user.parameters import (
    Distribution,
    as_distribution,
    changed,
    parameter,
    params_of,
    plain,
)
from fastndp.models.user.spaces import bounds_of, found_bounds, label_rule
from fastndp.support.schema import named_errors, unknown
from fastndp_kernels.engine import expected, guards, interfaces
from fastndp_kernels.engine.actions import ActionRule
from fastndp_kernels.engine.uncontrolled import stay
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, aligned, zeros
from fastndp_kernels.lowlevel.structs import Closure

_ROLE_OF = {"baseline": "candidates", "mean_step": "step", "training_step": "step"}
# These change no step of a run, or are recorded with it in another way.
_NOT_CODE = ("params", "defaults", "expectation", "symmetrise", "check_state")
_CHEAP_OUTCOMES = 64  # a step; with more, training is quicker on drawn costs
_checked: dict[str, Findings] = {}


class Model(ModelBase):
    """Your own problem, from a few plain or jitted functions. docs/your-model.md shows how.

    Parameters
    ----------
    start : function(p, rng, state)
        Fills in a start state. Each function first receives `p`, which holds the `params`.
    candidates : function(p, state, menu), optional
        For each control, fills in the post-decision state that `menu.add(action, cost)` returns.
    step : function(p, post, rng, state)
        Fills in the next state, and returns `(cost, ended)`.
    outcomes : function(p, post, listed), optional
        Fills in the state that `listed.add(probability, cost, ended)` returns, for each outcome.
    transition : function(p, post, event, state)
        In place of `step` and `outcomes`: as `step`, for the event 0, 1, 2, ...
    events : str, array or function(p, post)
        The events' probabilities, or the name of the parameter that holds them.
    baseline : function(p, state, menu) or function(state), optional
        The rule to beat. The first adds one candidate; the second returns an action.
    max_levels : list of int, optional
        The baseline's whole-number `p.levels` are tuned from 0 to these.
    params : dict, optional
        Numbers, arrays and `Distribution`s, by name. The functions cannot change them.
    name : str
    state_size, post_size, action_size : int
        The arrays' lengths. By default `post_size` is `state_size`, and an action is one number.
    state_names, action_names : list of str, optional
        For tables and figures. They may stand in for the sizes.
    cost_parts : list of str, optional
        A cost may then be a tuple with a number for each, and reports show each one's mean.
    rewards : bool
        The functions give rewards in place of costs.
    episodic : bool
        Whether a step may end an episode. Costs are then the totals of episodes.
    horizon : int, optional
        Episodes end after so many periods. The functions find `p.period`, from 0. Everywhere else
        the period is one more number at the end of a state.
    warmup : int
        The fewest steps that an average cost leaves out.
    max_candidates, max_outcomes : int
    action_slot, controlled : int and list of int, optional
        The place in `post` that is the action itself, and the places that a control can change.
    summaries : dict of Summary, optional
    scratch : dict, optional
        Arrays, or their lengths, that the functions may write to as `p.name`.
    perturb : function(p, state, post, scale, rng), optional
        Moves `post` to a feasible control nearby, and returns its immediate cost.
    danger : function(p, state), optional
        Returns a number that grows as an episode's end comes nearer. Episodes that are too long to
        play out are then measured by splitting.
    mean_step, training_step : function(p, post, rng, state), optional
        As `step`, with less noise in the cost. The first returns the expected cost, and serves
        reports too. The second need only keep the long-run cost, and serves training alone.
    symmetrise : function(posts), optional
        In Python: averages each row over the system's interchangeable parts.
    check_state : function(state), optional
        In Python: returns the reason, if a state given to a policy is impossible.
    state_bounds, action_bounds : (low, high), optional
        For Gymnasium's spaces. Give ints if the numbers are whole.
    expectation : object, optional
        A quicker expectation step for exact solving.
    defaults : dict, optional
        Training settings that suit this model.

    Examples
    --------
    >>> def start(p, rng, state):
    ...     state[0] = 0
    >>> def candidates(p, state, menu):
    ...     for order in range(4 - int(state[0])):
    ...         menu.add(order, 2.0 * (order > 0))[0] = state[0] + order
    >>> def transition(p, post, demand, state):
    ...     state[0] = max(post[0] - demand, 0)
    ...     return state[0] + 5 * max(demand - post[0], 0), False
    >>> shop = fastndp.Model(state_names=["stock"], start=start, candidates=candidates,
    ...                      transition=transition, events=[0.3, 0.4, 0.3])
    >>> fastndp.solve(shop).policy([0])
    2
    """

    def __init__(self, **definition: Any) -> None:
        with named_errors("model"):
            self.definition = found = Definition(**definition)
        self.name, self._changed = found.name, []  # type: ignore[var-annotated]
        vars(self).update(
            episodic=found.episodic or bool(found.horizon),
            reward_name="reward" if found.rewards else None,
        )
        is_rule = found.baseline is None or argument_count(found.baseline) not in (None, 1)
        self._own_baseline = None if is_rule else found.baseline
        self._values = {name: parameter(name, each) for name, each in found.params.items()}
        self._events = found.events if isinstance(found.events, str) else None
        if not (found.events is None or self._events or callable(found.events)):
            self._events, self._values["events"] = "events", as_distribution(found.events)
        _ = self.layout, self._event_law()  # they refuse what is impossible, or beyond the limits

    def __repr__(self) -> str:
        return f"<model {self.name!r}>"

    # Shapes

    @property
    def state_size(self) -> int:
        return self.definition.states + bool(self.definition.horizon)

    @property
    def layout(self) -> Layout:
        found = self.definition
        count, hidden = found.max_candidates if found.candidates else 1, int(bool(found.horizon))
        slot = -1 if found.action_slot is None else found.action_slot
        parts = len(found.cost_parts) + bool(found.cost_parts)
        return Layout(
            found.posts + hidden, count, count, slot, found.controlled, found.actions, parts, hidden
        )

    @property
    def state_names(self) -> list[str]:
        found = self.definition
        names = list(found.state_names) or super().state_names[: found.states]
        return names + ["period"] * bool(found.horizon)

    @property
    def action_names(self) -> list[str]:
        found = self.definition
        numbered = [f"action[{index}]" for index in range(found.actions)]
        return list(found.action_names) or (numbered if found.actions > 1 else ["action"])

    def translation(self) -> Translation:
        found, last = self.definition, (self.definition.horizon or 0) - 1
        period = Rule(
            f"must end with the period, from 0 to {last}", [found.states], 0, last, whole=True
        )
        check = self._check_states if found.check_state else None
        return Translation(self.state_size, found.actions, [period] * (last >= 0), check=check)

    def _check_states(self, states: Floats2) -> None:
        for row, state in enumerate(states):
            try:
                reason = self.definition.check_state(state.copy())  # type: ignore[misc]
            except Exception as error:
                reason = named(error)
            if isinstance(reason, str | bool | np.bool_) and reason not in (True, ""):
                require_states(np.arange(len(states)) != row, reason or "check_state refuses it")  # type: ignore[arg-type]

    def symmetrised(self, posts: Floats2) -> Floats2:
        function = self.definition.symmetrise
        result = np.array(function(posts.copy()), float, order="C") if function else posts
        if result.shape != posts.shape or not np.isfinite(result).all():
            raise InputError("model: symmetrise must return finite rows of the shape it was given")
        return result

    # Compiling

    def _event_law(self) -> Distribution | None:
        if self._events is None:
            return None
        return as_distribution(self._values[self._events])

    def _binder(self, levels: ArrayLike | None = None) -> Binder:
        found = self.definition
        fixed = {
            **self._values,
            "levels": aligned(self.first_levels() if levels is None else levels),
        }
        writable: dict[str, Any] = {
            name: aligned(each, np.asarray(each).dtype) if np.ndim(each) else zeros(each)
            for name, each in found.scratch.items()
        }
        if self._events:
            fixed["event_table"] = self._event_law()
        if found.horizon:
            fixed["horizon"], writable["period"] = found.horizon, 0
        if found.cost_parts:
            writable |= {name: zeros(self.layout.parts) for name in ("tally_", "parts_")}
        wanted = (found.cost_parts, found.rewards, found.horizon)

        def adapt(role: str, function: Any) -> Any:
            wrappers = (adapters.in_parts, adapters.as_costs, adapters.timed)
            for wrap, is_wanted in zip(wrappers, wanted, strict=True):
                function = wrap(role, function) if is_wanted else function
            return function

        return Binder(params_of(fixed, writable), self.episodic, adapt)

    def _functions(self) -> dict[str, Any]:
        """Those that are compiled, by the name of their argument."""
        found = self.definition
        functions = {name: getattr(found, name, None) for name in (*ROLES, *_ROLE_OF)}
        if found.baseline is not None and argument_count(found.baseline) in (None, 1):
            functions["baseline"] = None
        if found.transition:
            require_function("transition", "p, post, event, state", found.transition)
            law = found.events if callable(found.events) else None
            if law:
                require_function("events", "p, post", law)
            functions |= adapters.from_events(found.transition, law)
        return {name: function for name, function in functions.items() if function}

    def _title(self, name: str) -> str:
        return "transition" if self.definition.transition and name in ("step", "outcomes") else name

    def _bind(self, name: str, binder: Binder | None = None) -> Closure:
        bind = binder or self._binder()
        return bind(_ROLE_OF.get(name, name), self._functions()[name], self._title(name))

    # How it moves

    @property
    def warmup(self) -> int:
        return 0 if self.episodic else self.definition.warmup

    def dynamics(self, step: str = "step") -> interfaces.Dynamics:
        binder = self._binder()
        return interfaces.Dynamics(
            start=Closure(guards.start, guards.Starting(start=self._bind("start", binder))),
            step=binder.step(self._functions()[step], self._title(step)),
            tally=getattr(binder.params, "tally_") if self.definition.cost_parts else zeros(0),  # noqa: B009
        )

    def mean_dynamics(self) -> interfaces.Dynamics:
        if self.definition.mean_step:
            return self.dynamics("mean_step")
        dynamics = self.dynamics()
        if "outcomes" in self._functions():
            dynamics.step = Closure(expected.step, expected_step(self, dynamics))
        return dynamics

    def training_dynamics(self) -> interfaces.Dynamics:
        if self.definition.training_step:
            return self.dynamics("training_step")
        found = self._findings()
        is_worth_it = found.random_costs and found.outcomes <= _CHEAP_OUTCOMES
        return self.mean_dynamics() if is_worth_it or self.definition.mean_step else self.dynamics()

    def danger(self) -> Closure | None:
        return self._bind("danger") if self.definition.danger else None

    def outcomes(self) -> tuple[Closure, int] | None:
        if "outcomes" not in self._functions():
            return None
        law = self._event_law()
        return self._bind("outcomes"), len(
            law.probabilities
        ) if law else self.definition.max_outcomes

    @property
    def cost_parts(self) -> tuple[str, ...]:
        return (*self.definition.cost_parts, "other")

    def parts(self, tally: Floats) -> dict[str, float]:
        named_parts = dict(zip(self.definition.cost_parts, tally.tolist(), strict=False))
        return named_parts | ({"other": float(tally[-1])} if len(tally) and tally[-1] else {})

    def exact_form(self) -> Any:
        from fastndp.models.user.exact import Form  # only when it is wanted

        return Form(self)

    # How it is controlled

    def candidates(self) -> Closure:
        if self.definition.candidates is None:
            return Closure(stay, interfaces.Features())
        return self._bind("candidates")

    def action_rule(self, like: Policy | None = None) -> ActionRule:
        """A baseline may take actions that are no candidates, so its own rule is asked first."""
        levels = like.levels if like else None
        if (
            levels is None
            or "baseline" not in self._functions()
            or len(levels) != len(self.first_levels())
        ):
            return label_rule(self)
        return label_rule(self, preferred=self._bind("baseline", self._binder(levels)))

    def spaces(self) -> Spaces:
        found = self.definition
        bounds = bounds_of(
            "action_bounds", found.action_bounds or found_bounds(self), found.actions
        )
        low, high = bounds_of("state_bounds", found.state_bounds or (-np.inf, np.inf), found.states)
        if found.horizon:
            low, high = np.append(low, 0), np.append(high, found.horizon)
        return Spaces(label_rule(self, bounds), (low, high))

    def accepts(self, policy: Policy) -> bool:
        same_keys = policy.model is self or policy.model.keys() == self.keys()
        return same_keys and policy.code == self.code()

    def noises(self, levels: Floats) -> Mapping[str, Callable[[], Closure]]:
        return {"perturb": partial(self._bind, "perturb")} if self.definition.perturb else {}

    def level_range(self) -> LevelRange | None:
        high = np.array(self.definition.max_levels)
        return LevelRange(high // 2, high) if len(high) else None

    def baseline(self, levels: ArrayLike) -> Policy | None:
        if "baseline" not in self._functions():
            return None
        binder = self._binder(levels)
        tuned = getattr(binder.params, "levels")  # noqa: B009
        rule = self._bind("baseline", binder)
        policy = Policy.from_parts(self, "baseline", rule, tuned if len(tuned) else None)
        policy.levels = tuned.copy()
        return policy

    def summaries(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        def compiled(name: str) -> CompiledSummary:
            return self._binder().summary(name, self.definition.summaries[name])

        return {name: partial(compiled, name) for name in self.definition.summaries}

    def defaults(self) -> dict[str, Any]:
        return self.definition.defaults

    # What it is

    def keys(self) -> dict[str, Any]:
        return {"name": self.name, **{name: plain(value) for name, value in self._values.items()}}

    def changed_keys(self) -> dict[str, Any]:
        return {name: plain(self._values[name]) for name in self._changed}

    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        """This model with other values for some of its parameters, as in `{"wage": 4}`."""
        if changes.get("name", self.name) != self.name:
            raise InputError(f"model.name: the model supplied is {self.name!r}")
        new = {name: value for name, value in changes.items() if name != "name"}
        for name in new.keys() - self._values.keys():
            raise InputError(f"model: {unknown('key', name, self._values)}")
        twin = copy.copy(self)
        twin._values = self._values | {k: changed(k, self._values[k], v) for k, v in new.items()}
        twin._changed = [*self._changed, *new]
        twin._event_law()
        return twin

    def user_code(self) -> Definition:
        return self.definition

    def code(self) -> str:
        """Of the arguments that were given, so that a new one changes no model's identity."""
        fields, given = Definition.model_fields, {}
        for name, value in self.definition:
            usual = fields[name].get_default(call_default_factory=True)
            if name not in _NOT_CODE and not (type(value) is type(usual) and value == usual):
                given[name] = value
        given["summaries"] = {
            name: each.given() for name, each in self.definition.summaries.items()
        }
        given["events"] = self._events or self.definition.events
        given["baseline"] = self._functions().get("baseline")
        return fingerprint(given)

    def _findings(self) -> Findings:
        identity = repr((self.code(), self.keys()))
        if identity not in _checked:
            functions = {name: self._bind(name) for name in self._functions()}
            _checked[identity] = check_model(self, functions, bool(self.definition.transition))
        return _checked[identity]

    def check(self) -> str:
        return self._findings().digest


def _signature() -> inspect.Signature:
    """So that help() shows the arguments, which `Definition` declares."""
    kind = inspect.Parameter
    keywords = [
        kind(
            name,
            kind.KEYWORD_ONLY,
            default=kind.empty
            if field.is_required()
            else field.get_default(call_default_factory=True),
        )
        for name, field in Definition.model_fields.items()
    ]
    return inspect.Signature([kind("self", kind.POSITIONAL_ONLY), *keywords])


Model.__init__.__signature__ = _signature()  # type: ignore[attr-defined]
