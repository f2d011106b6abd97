"""A model made of the user's own functions."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, TypeAdapter, model_validator

from fastndp.core.model import Layout, LevelRange, ModelBase, Summary, require_states
from fastndp.core.policy import Policy
from fastndp.core.usercode import compile_function, fingerprint
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.schema import (
    AsList,
    Count,
    PositiveCount,
    Real,
    Schema,
    Whole,
    named_errors,
    unknown,
)
from fastndp_kernels.engine import interfaces
from fastndp_kernels.engine.outcomes import ListOutcomes
from fastndp_kernels.engine.uncontrolled import stay
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, aligned, array_annotation, zeros
from fastndp_kernels.lowlevel.structs import Closure, Struct

_Size = Annotated[Count, Field(ge=1, le=limits.STATE_SIZE)]
_Function = Callable[..., Any]
_RESERVED = ("name", "levels")
# Each function's arguments, as errors word them, and the type of the field that it fills.
ROLES = {
    "start": ("p, rng, state", interfaces.Start),
    "candidates": ("p, state, menu", interfaces.Candidates),
    "step": ("p, post, rng, state", interfaces.Step),
    "baseline": ("p, state, menu", interfaces.Candidates),
    "perturb": ("p, state, post, scale, rng", interfaces.Perturb),
    "outcomes": ("p, post, outcomes", ListOutcomes),
}


class Definition(Schema):
    """The arguments of `Model`. docs/your-model.md explains each."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: Annotated[str, Field(min_length=1)] = "custom"
    start: _Function
    step: _Function
    candidates: _Function | None = None
    baseline: _Function | None = None
    perturb: _Function | None = None
    outcomes: _Function | None = None
    expectation: Any = None
    state_size: _Size
    post_size: _Size | None = None
    max_candidates: PositiveCount = 1000
    max_outcomes: Annotated[PositiveCount, Field(le=limits.CANDIDATES)] = 1000
    action_slot: Count | None = None
    controlled: Annotated[tuple[Count, ...] | None, AsList] = None
    max_levels: Annotated[tuple[Count, ...], AsList] = ()
    episodic: bool = False
    warmup: Count = 200
    params: dict[str, Any] = Field(default_factory=dict)
    summaries: dict[str, Summary] = Field(default_factory=dict)
    defaults: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        size = self.post_size or self.state_size
        if max((self.action_slot or 0, *(self.controlled or ()))) >= size:
            raise ValueError(f"action_slot and controlled must be below post_size ({size})")
        if self.candidates is None and size != self.state_size:
            raise ValueError("without candidates, post_size must equal state_size")
        return self


def _parameter(name: str, value: Any) -> Any:
    """A bool, int or float, or a read-only array of ints or floats."""
    if not name.isidentifier() or name in _RESERVED or name[0] == "_":
        raise InputError(f"model.params: {name!r} cannot be a parameter's name")
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf" or array.ndim > 3 or not np.isfinite(array).all():
        raise InputError(f"model.{name}: should be a finite number or an array of them")
    if array.ndim == 0:
        return array.item()
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


def _changed(name: str, old: Any, new: Any) -> Any:
    """`new`, which may be text from --set, as a value of the same sort as `old`."""
    if not isinstance(old, np.ndarray):
        sort: Any = {bool: bool, int: Whole | Real, float: Real}[type(old)]
        with named_errors(f"model.{name}"):
            new = TypeAdapter(sort).validate_python(new)
    new = _parameter(name, new)
    if np.ndim(new) != np.ndim(old):
        raise InputError(f"model.{name}: should be an array of {np.ndim(old)} dimensions")
    return new.astype(np.result_type(old, new)) if np.ndim(new) else new


@dataclass
class _Values:
    now: dict[str, Any]
    changed: list[str] = field(default_factory=list)


class Model(ModelBase):
    """Your own problem, from a few plain or jitted functions. See docs/your-model.md."""

    def __init__(self, **definition: Any) -> None:
        with named_errors("model"):
            self.definition = found = Definition(**definition)
        self.name, self.expectation = found.name, found.expectation
        vars(self)["episodic"] = found.episodic
        self._values = _Values({key: _parameter(key, each) for key, each in found.params.items()})
        _ = self.layout  # refuses sizes beyond the limits

    def __repr__(self) -> str:
        return f"<model {self.name!r}>"

    @property
    def state_size(self) -> int:
        return self.definition.state_size

    @property
    def layout(self) -> Layout:
        found = self.definition
        count = found.max_candidates if found.candidates else 1
        slot = -1 if found.action_slot is None else found.action_slot
        return Layout(found.post_size or found.state_size, count, count, slot, found.controlled)

    @property
    def warmup(self) -> int:
        return 0 if self.episodic else self.definition.warmup

    def params(self, levels: ArrayLike | None = None) -> Any:
        values = {**self._values.now, "levels": self.first_levels() if levels is None else levels}
        values["levels"] = np.array(values["levels"], float)
        hints = {
            name: array_annotation(value) if np.ndim(value) else type(value)
            for name, value in values.items()
        }
        params_class = type("Params", (Struct,), {"__annotations__": hints})
        return params_class(
            **{name: aligned(v, v.dtype) if np.ndim(v) else v for name, v in values.items()}
        )

    def bind(self, role: str, params: Any = None) -> Closure:
        arguments, interface = ROLES[role]
        function = getattr(self.definition, role)
        return compile_function(role, arguments, function, params or self.params(), interface)

    def dynamics(self) -> interfaces.Dynamics:
        return interfaces.Dynamics(start=self.bind("start"), step=self.bind("step"), tally=zeros(0))

    def candidates(self) -> Closure:
        if self.definition.candidates is None:
            return Closure(stay, interfaces.Features())
        return self.bind("candidates")

    def outcomes(self) -> tuple[Closure, int] | None:
        found = self.definition
        return (self.bind("outcomes"), found.max_outcomes) if found.outcomes else None

    def noises(self, levels: Floats) -> Mapping[str, Callable[[], Closure]]:
        return {"perturb": lambda: self.bind("perturb")} if self.definition.perturb else {}

    def level_range(self) -> LevelRange | None:
        high = np.array(self.definition.max_levels)
        return LevelRange(high // 2, high) if len(high) else None

    def baseline(self, levels: ArrayLike) -> Policy | None:
        if self.definition.baseline is None:
            return None
        params = self.params(levels)
        tuned = params.levels if len(params.levels) else None
        return Policy.from_parts(self, "baseline", self.bind("baseline", params), tuned)

    def summaries(self) -> Mapping[str, Summary]:
        return self.definition.summaries

    def defaults(self) -> dict[str, Any]:
        return self.definition.defaults

    def keys(self) -> dict[str, Any]:
        values = {name: np.array(value).tolist() for name, value in self._values.now.items()}
        return {"name": self.name, **values}

    def changed_keys(self) -> dict[str, Any]:
        return {name: self.keys()[name] for name in self._values.changed}

    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        """This model with other values for some of its parameters."""
        if changes.get("name", self.name) != self.name:
            raise InputError(f"model.name: the model supplied is {self.name!r}")
        values = copy.deepcopy(self._values)
        for name in (name for name in changes if name != "name"):
            if name not in values.now:
                raise InputError(f"model: {unknown('key', name, values.now)}")
            values.now[name] = _changed(name, values.now[name], changes[name])
            values.changed.append(name)
        changed = copy.copy(self)
        changed._values = values
        return changed

    def shares_controls_with(self, other: ModelBase) -> bool:
        return (self.keys(), self.fingerprint()) == (other.keys(), other.fingerprint())

    def fingerprint(self) -> str:
        ignored = ("params", "defaults", "expectation")
        return fingerprint({key: value for key, value in self.definition if key not in ignored})

    def check(self) -> None:
        from fastndp.core.checker import check_model

        check_model(self)

    def require_posts(self, posts: Floats2) -> None:
        require_states(np.isfinite(posts), "must not hold NaN or infinity")

    def to_public_actions(self, states: Floats2, posts: Floats2, actions: Floats) -> np.ndarray:
        return actions.astype(np.int64) if (actions == np.rint(actions)).all() else actions
