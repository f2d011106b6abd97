"""The arguments of `Model`, and how they must fit together."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from fastndp.core.summary import Summary
from fastndp.support import limits
from fastndp.support.schema import AsList, Count, PositiveCount, Schema

_Size = Annotated[Count, Field(ge=1, le=limits.STATE_SIZE)]
_Function = Callable[..., Any]
_Name = Annotated[str, Field(min_length=1)]
_Names = Annotated[tuple[_Name, ...], AsList]
_Bounds = Annotated[tuple[Any, Any] | None, AsList]


class Definition(Schema):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: _Name = "custom"
    start: _Function
    step: _Function | None = None
    candidates: _Function | None = None
    baseline: _Function | None = None
    outcomes: _Function | None = None
    transition: _Function | None = None
    events: Any = None
    params: dict[str, Any] = Field(default_factory=dict)
    state_size: _Size | None = None
    post_size: _Size | None = None
    action_size: _Size | None = None
    state_names: _Names = ()
    action_names: _Names = ()
    cost_parts: _Names = ()
    rewards: bool = False
    episodic: bool = False
    horizon: PositiveCount | None = None
    warmup: Count = 200
    max_candidates: PositiveCount = 1000
    max_outcomes: Annotated[PositiveCount, Field(le=limits.CANDIDATES)] = 1000
    max_levels: Annotated[tuple[Count, ...], AsList] = ()
    action_slot: Count | None = None
    controlled: Annotated[tuple[Count, ...] | None, AsList] = None
    summaries: dict[str, Summary] = Field(default_factory=dict)
    scratch: dict[str, Any] = Field(default_factory=dict)
    perturb: _Function | None = None
    danger: _Function | None = None
    mean_step: _Function | None = None
    training_step: _Function | None = None
    symmetrise: _Function | None = None
    check_state: _Function | None = None
    state_bounds: _Bounds = None
    action_bounds: _Bounds = None
    expectation: Any = None
    defaults: dict[str, Any] = Field(default_factory=dict)

    @property
    def states(self) -> int:
        """The numbers in a state, as the user's functions see it."""
        return self.state_size or len(self.state_names)

    @property
    def posts(self) -> int:
        return self.post_size or self.states

    @property
    def actions(self) -> int:
        return self.action_size or len(self.action_names) or 1

    def _taken_names(self) -> set[str]:
        """Attributes of `p` that are fastndp's own."""
        groups = {
            "name levels": True,
            "period horizon": self.horizon,
            "tally_ parts_": self.cost_parts,
            "event_table": self.transition,
            "events": self.transition
            and not (isinstance(self.events, str) or callable(self.events)),
        }
        return {name for names, taken in groups.items() if taken for name in names.split()}

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        for name in (*self.params, *self.scratch):
            twice = name in self.params and name in self.scratch
            if twice or not name.isidentifier() or name in self._taken_names() or name[0] == "_":
                raise ValueError(f"{name!r} cannot be a name in params or scratch")
        columns = [*self.state_names, *self.action_names, "path", "step", "cost", "reward"]
        columns += ["period"] * bool(self.horizon)
        rules = {
            "give state_size or state_names": not self.states,
            "danger needs episodic=True, and no horizon": (
                self.danger and (self.horizon or not self.episodic)
            ),
            "state_names must have state_size names": len(self.state_names) not in (0, self.states),
            "action_names must have action_size names": (
                len(self.action_names) not in (0, self.actions)
            ),
            "state_names and action_names must all differ, and not be path, step, cost, reward or, "
            "with a horizon, period": len(set(columns)) < len(columns),
            "cost_parts must all differ, and not be other": (
                len({*self.cost_parts, "other"}) <= len(self.cost_parts)
            ),
            "give step, or else transition and events": not (self.step or self.transition),
            "transition and events go together, in place of step and outcomes": (
                (self.transition is None) != (self.events is None)
                or (self.transition and (self.step or self.outcomes))
            ),
            f"events: {self.events!r:.60} is not in params": (
                isinstance(self.events, str) and self.events not in self.params
            ),
            f"action_slot and controlled must be below post_size ({self.posts})": (
                max((self.action_slot or 0, *(self.controlled or ()))) >= self.posts > 0
            ),
            "action_slot needs actions of one number": (
                self.action_slot is not None and self.actions > 1
            ),
            "without candidates, post_size must equal state_size and there is no action": (
                self.candidates is None and (self.posts != self.states or self.actions > 1)
            ),
            "expectation cannot be used with a horizon": self.horizon and self.expectation,
        }
        for rule in (rule for rule, is_broken in rules.items() if is_broken):
            raise ValueError(rule)
        return self
