"""The shapes of a model's states and actions: inside the kernels, and as users see them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.translation import Translation, require_states
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp_kernels.engine.menu import Menu, new_menu
from fastndp_kernels.engine.outcomes import Outcomes, new_outcomes
from fastndp_kernels.lowlevel.arrays import Floats2


@dataclass(frozen=True)
class Layout:
    """The sizes and structure of a menu of post-decision states."""

    post_size: int
    max_candidates: int
    max_rows: int  # calls of menu.add in one decision
    action_slot: int = -1  # the coordinate that holds the action, if one does
    controlled: tuple[int, ...] | None = None  # coordinates that the control can change; None: all
    label_size: int = 1  # numbers in a candidate's action
    parts: int = 0  # of a candidate's cost
    hidden: int = 0  # last coordinates, which users' functions do not see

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
        return new_menu(
            self.post_size,
            self.max_rows,
            self.max_candidates,
            self.action_slot,
            self.label_size,
            self.parts,
            self.post_size - self.hidden,
        )

    def outcomes(self, state_size: int, most: int) -> Outcomes:
        return new_outcomes(state_size, most, self.parts, self.hidden)

    def is_controlled(self) -> np.ndarray:
        every = np.arange(self.post_size)
        chosen = every if self.controlled is None else self.controlled
        return np.isin(every, chosen) | (every == self.action_slot)


class Shapes(ABC):
    """The part of a model that translates between users' arrays and the kernels'."""

    if TYPE_CHECKING:
        name: Any  # a string; `Any` lets a model narrow it to a literal

    @property
    @abstractmethod
    def state_size(self) -> int:
        """The length of a state inside the kernels."""

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    def state_names(self) -> list[str]:
        """One for each number of a state as users see it."""
        return [f"state[{index}]" for index in range(self.state_size)]

    @property
    def action_names(self) -> list[str]:
        """One for each number of an action."""
        return ["action"]

    @property
    def public_state_size(self) -> int:
        return self.state_size

    def code(self) -> str | None:
        """Identifies the user's code in this model as it is now; None if there is none."""
        return None

    def translation(self) -> Translation:
        """By default any state is possible, and an action is its candidate's label."""
        return Translation(self.state_size, self.layout.label_size)

    def require_posts(self, posts: Floats2) -> None:
        """Refuse post-decision states that no feature map should be given."""
        return

    def to_public_states(self, states: Floats2) -> Floats2:
        return states

    def measures(self, states: Floats2, actions: Floats2) -> dict[str, np.ndarray]:
        """Quantities that a figure may show, besides each number of users' states and actions."""
        return {"total": states.sum(axis=1)}

    def figure_axes(self) -> list[tuple[tuple[str, ...], str]]:
        """What the policy figure shows unless told: variables, and an action to draw over them."""
        over = self.state_names if self.public_state_size <= 2 else ["total"]
        return [(tuple(over), action) for action in self.action_names[:4]]


def rows_of(name: str, given: ArrayLike, size: int) -> tuple[Floats2, bool]:
    """A user's point or points as finite rows, and whether there was a single point."""
    try:
        array = np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: must be an array of numbers ({error})") from None
    if array.ndim > 2 or (array.shape[-1] if array.ndim else 1) != size:
        raise InputError(f"{name}: must have shape ({size},) or (rows, {size}), not {array.shape}")
    rows = array.reshape(-1, size)
    require_states(np.isfinite(rows), "must not hold NaN or infinity")
    return rows, array.ndim < 2
