"""What the engine asks of a model, built in or the user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PrivateAttr

from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.schema import Schema, named_errors
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.engine.menu import Menu, new_menu
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints
from fastndp_kernels.lowlevel.structs import Closure

if TYPE_CHECKING:
    from fastndp.core.policy import Policy

Behaviour = dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]  # axis labels: points


@dataclass(frozen=True)
class Layout:
    """The sizes and structure of a menu of post-decision states."""

    post_size: int
    max_candidates: int
    max_rows: int  # calls of menu.add in one decision
    action_slot: int = -1  # the coordinate that holds the action, if one does
    controlled: tuple[int, ...] | None = None  # coordinates that the control can change; None: all

    def __post_init__(self) -> None:
        if self.max_candidates > limits.CANDIDATES:
            raise InputError(
                f"model: {self.max_candidates:,} candidates a decision; "
                f"the limit is {limits.CANDIDATES:,}"
            )
        if (
            self.post_size > limits.STATE_SIZE
            or self.post_size * self.max_rows > limits.ARRAY_CELLS
        ):
            raise InputError(
                f"model: {self.max_rows:,} post-decision states of {self.post_size:,} numbers; the "
                f"limits are {limits.STATE_SIZE:,} numbers each and {limits.ARRAY_CELLS:,} in all"
            )

    def menu(self) -> Menu:
        return new_menu(self.post_size, self.max_rows, self.max_candidates, self.action_slot)

    def is_controlled(self) -> np.ndarray:
        every = np.arange(self.post_size)
        chosen = every if self.controlled is None else self.controlled
        return np.isin(every, chosen) | (every == self.action_slot)


@dataclass(frozen=True)
class Summary:
    """A user's `function(p, post, out)`, which fills `out` with `size` numbers about `post`."""

    function: Callable[..., None]
    size: int


@dataclass(frozen=True)
class CompiledSummary:
    """A compiled summary. Features may be built on it, or it may be the features itself."""

    encode: Closure
    size: int
    action_slot: int = -1  # an output that is the action itself, if no other depends on the action
    controlled: tuple[int, ...] | None = None
    score: Closure | None = None  # a quicker way to score a menu by the outputs, used as features
    step: Closure | None = None  # replaces the model's in training, if the outputs are the features


@dataclass(frozen=True)
class LevelRange:
    """Where to look for a baseline's whole-number levels."""

    start: Ints
    high: Ints  # levels run from 0 to here
    grid: tuple[Ints, ...] = ()  # each level's values in an exhaustive search; default: all


class ModelBase(ABC):
    """A stochastic control problem in post-decision form.

    Methods that return a `Closure` or a struct build new scratch space on each call.
    """

    if TYPE_CHECKING:
        name: Any  # a string; `Any` lets a model narrow it to a literal
    episodic: ClassVar[bool] = False
    reward_name: ClassVar[str | None] = None  # if set, users see minus the cost under this name
    default_summary: ClassVar[str | None] = None  # for a model whose own layout suits no features

    @property
    @abstractmethod
    def state_size(self) -> int:
        """The length of a state inside the kernels."""

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    def warmup(self) -> int:
        """Steps that an average cost leaves out, to forget the start state."""
        return 0 if self.episodic else 200

    @abstractmethod
    def dynamics(self) -> Dynamics: ...

    @abstractmethod
    def candidates(self) -> Closure: ...

    @abstractmethod
    def keys(self) -> dict[str, Any]:
        """The `[model]` table of this model's settings."""

    @abstractmethod
    def with_keys(self, changes: Mapping[str, Any]) -> Self: ...

    @abstractmethod
    def summaries(self) -> Mapping[str, Summary]:
        """The user's summaries."""

    def views(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        """The model's own summaries, each built when it is asked for."""
        return {}

    @abstractmethod
    def params(self) -> Any:
        """The struct that the model's functions receive first."""

    def outcomes(self) -> tuple[Closure, int] | None:
        """The function that lists the noise's outcomes, and the most that it lists."""
        return None

    def noises(self, levels: Floats) -> Mapping[str, Callable[[], Closure]]:
        """Ways to perturb a control, given the baseline's levels. The first is the default."""
        return {}

    def level_range(self) -> LevelRange | None:
        """None if the baseline has nothing to tune, or there is no baseline."""
        return None

    def first_levels(self) -> Floats:
        """The baseline's levels before any tuning."""
        space = self.level_range()
        return np.zeros(0) if space is None else space.start.astype(float)

    def baseline(self, levels: ArrayLike) -> "Policy | None":
        return None

    def with_control_ranges(self, levels: Floats) -> Self:
        """This model, with any control ranges left open set around the baseline's levels."""
        return self

    def symmetrised(self, posts: Floats2) -> Floats2:
        """Post-decision states averaged over any interchangeable parts, such as stores."""
        return posts

    def defaults(self) -> dict[str, Any]:
        """Training settings that suit this model."""
        return {}

    def shares_controls_with(self, other: "ModelBase") -> bool:
        """Whether the other model's candidates are feasible here, at the same immediate cost."""
        return self.keys() == other.keys()

    def fingerprint(self) -> str | None:
        """Identifies the user's code in this model; None if there is none."""
        from fastndp.core.usercode import fingerprint

        return fingerprint(dict(self.summaries())) if self.summaries() else None

    def changed_keys(self) -> dict[str, Any]:
        """The keys to apply to the user's own object to get this model."""
        return self.keys()

    def check(self) -> None:
        """Raise an error that names any mistake in the user's code."""
        from fastndp.core.checker import check_summaries

        check_summaries(self)

    def parts(self, tally: Floats) -> dict[str, float]:
        """Named parts of the cost, and other measures, from the step's mean tally."""
        return {}

    def behaviour(self, states: Floats2, actions: np.ndarray) -> Behaviour:
        """What to draw of users' states and a policy's actions in them."""
        action = actions if actions.ndim == 1 else actions.sum(axis=1)
        name = "action" if actions.ndim == 1 else "sum of the action's numbers"
        return {("sum of the state's numbers", name): (states.sum(axis=1), action)}

    @property
    def public_state_size(self) -> int:
        return self.state_size

    def to_kernel_states(self, states: Floats2) -> Floats2:
        """Users' states, finite and of the right width, in the kernels' layout.

        Raises an `InputError` that names what is impossible about one.
        """
        return states

    def require_posts(self, posts: Floats2) -> None:
        """Refuse post-decision states that no feature map should be given."""
        require_counts(posts)
        require_states(posts <= 2.0**53, "must be finite")

    def to_public_states(self, states: Floats2) -> Floats2:
        return states

    def to_public_actions(self, states: Floats2, posts: Floats2, actions: Floats) -> np.ndarray:
        """Users' actions, from the kernels' states, post-decision states and actions."""
        return actions.astype(np.int64)


class BuiltIn(Schema, ModelBase):
    """A model whose keys are validated settings."""

    _summaries: dict[str, Summary] = PrivateAttr(default_factory=dict)

    def __init__(self, **keys: Any) -> None:
        with named_errors("model"):
            super().__init__(**keys)
        _ = self.layout  # refuses sizes beyond the limits

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BuiltIn) and self.keys() == other.keys()

    def keys(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def with_keys(self, changes: Mapping[str, Any]) -> Self:
        changed = type(self)(**{**self.keys(), **changes})
        changed._summaries = self._summaries
        return changed

    def summaries(self) -> Mapping[str, Summary]:
        return self._summaries

    def with_summaries(self, **summaries: Summary) -> Self:
        """This model with your own summaries, which features can then name."""
        changed = self.with_keys({})
        changed._summaries = {**self._summaries, **summaries}
        return changed


def dynamics_of(kernels: Any, params: Any) -> Dynamics:
    """From a module with `start` and `step`, and a struct with `tally`."""
    start, step = Closure(kernels.start, params), Closure(kernels.step, params)
    return Dynamics(start=start, step=step, tally=params.tally)


def parts_with_fill_rate(names: tuple[str, ...], tally: Floats) -> dict[str, float]:
    """For a tally of costs, then the demand, then the demand lost."""
    *costs, demand, lost = tally.tolist()
    fill_rate = 1 - lost / demand if demand else 1.0
    return {**dict(zip(names, costs, strict=False)), "fill rate": fill_rate}


def require_states(possible: Any, rule: str) -> None:
    """`possible` has a row, or a flag, for each state."""
    if not possible.all():
        row = int(np.argmin(possible.reshape(len(possible), -1).all(axis=1)))
        raise InputError(f"state{f' {row}' if len(possible) > 1 else ''}: {rule}")


def require_counts(states: Floats2) -> None:
    require_states(np.abs(np.rint(states)) == states, "must hold whole numbers, none negative")
