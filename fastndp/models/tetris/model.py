"""Tetris without preview, as in Bertsekas and Ioffe (1996) and Scherrer et al. (2015)."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, FiniteFloat, TypeAdapter

from fastndp.core.layout import Layout, rows_of
from fastndp.core.model import Spaces
from fastndp.core.policy import Policy
from fastndp.core.summary import CompiledSummary
from fastndp.core.translation import Rule, Translation, require_states
from fastndp.errors import InputError
from fastndp.models.built_in import BuiltIn, action_rule_of, dynamics_of
from fastndp.support.schema import AsList, Count, key, named_errors
from fastndp.values.features.base import encode_rows
from fastndp.values.features.custom import Custom
from fastndp.values.linear import LinearValue
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant, round_up, zeros
from fastndp_kernels.lowlevel.bits import LANES
from fastndp_kernels.lowlevel.structs import Closure
from fastndp_kernels.models.tetris import actions as action_kernels
from fastndp_kernels.models.tetris import dynamics as kernels
from fastndp_kernels.models.tetris import features as tetris_features

# I, O, T, S, Z, J and L at rotation 0, top row first. Each further rotation turns clockwise.
_DRAWINGS = ("####", "##/##", ".#./###", ".##/##.", "##./.##", "#../###", "..#/###")
_ROTATIONS = (2, 1, 4, 2, 2, 4, 4)
_Weights = Annotated[list[FiniteFloat], AsList]


def piece_cells(piece: int, rotation: int) -> np.ndarray:
    """Bottom row first."""
    drawn = np.array([[cell == "#" for cell in row] for row in _DRAWINGS[piece].split("/")])
    return np.rot90(drawn, -rotation)[::-1]


@cache
def placements(width: int) -> np.ndarray:
    """The rotation and column of each piece's placements, padded with -1."""
    table = np.full((kernels.PIECES, kernels.GROUPS * LANES, 2), -1)
    for piece, rotations in enumerate(_ROTATIONS):
        listed = [
            (rotation, column)
            for rotation in range(rotations)
            for column in range(width + 1 - piece_cells(piece, rotation).shape[1])
        ]
        table[piece, : len(listed)] = listed
    return constant(table, np.int64)


@cache
def _counts(width: int) -> np.ndarray:
    return constant(np.sum(placements(width)[:, :, 0] >= 0, axis=1), np.int64)


@cache
def _groups(width: int) -> np.ndarray:
    table = np.full((kernels.PIECES, kernels.GROUPS, kernels.GROUP_VECTORS, LANES), kernels.FAR)
    table[:, :, kernels.SHAPE] = 0
    for piece, number in np.argwhere(placements(width)[:, :, 0] >= 0):
        rotation, column = placements(width)[piece, number]
        cells, lane = piece_cells(piece, rotation), table[piece, number // LANES, :, number % LANES]
        lane[kernels.SHAPE] = np.sum(2 ** (np.argwhere(cells) @ [4, 1]))
        lane[kernels.SHIFT], lane[kernels.HEIGHT] = 1 << column, len(cells)
        lane[kernels.UNDERSIDE + column :][: cells.shape[1]] = cells.argmax(axis=0)
    return constant(table.ravel(), np.int16)


@cache
def _translation(width: int, height: int) -> Translation:
    cells = width * height
    rules = [
        Rule("cells must be 0 or 1", range(cells), high=1, whole=True),
        Rule("the piece must be one of 0 to 6", [cells], high=kernels.PIECES - 1, whole=True),
        Rule("a full row would have been cleared", range(0, cells, width), 0, width - 1, width),
    ]
    listed = placements(width).reshape(kernels.PIECES, -1)
    board = action_kernels.Board(width=width, height=height, placements=listed)
    ways = (Closure(each, board) for each in (action_kernels.to_state, action_kernels.to_action))
    return Translation(height + width + 2, 2, rules, *ways)  # type: ignore[arg-type]


class Tetris(BuiltIn):
    """Tetris without preview, scored in lines. docs/tetris.md has the definition.

    Parameters
    ----------
    width, height : int, default 10
        The full game is 10 by 20.

    Examples
    --------
    >>> fastndp.Tetris(height=20).public_state_size
    201
    """

    control_keys = ("width", "height")
    episodic: ClassVar[bool] = True
    reward_name: ClassVar[str | None] = "lines"
    default_summary: ClassVar[str | None] = "bertsekas"

    name: Literal["tetris"] = "tetris"
    width: Annotated[Count, Field(ge=4, le=LANES)] = key(10, "columns")
    height: Annotated[Count, Field(ge=1, le=20)] = key(10, "rows; the full game has 20")

    @property
    def state_size(self) -> int:
        return self.height + self.width + 2

    @property
    def public_state_size(self) -> int:
        return self.height * self.width + 1

    @property
    def layout(self) -> Layout:
        most = round_up(4 * self.width - 6, LANES)  # the kernels write whole vectors
        return Layout(self.state_size + 1, most, 1, self.state_size, ())

    def params(self) -> kernels.Tetris:
        return kernels.Tetris(
            width=self.width,
            height=self.height,
            counts=_counts(self.width),
            groups=_groups(self.width),
            column_bits=constant((1 << np.arange(LANES)) % (1 << self.width), np.int16),
            numbers=constant(np.arange(kernels.GROUPS * LANES)),
            ends_early=True,
            ceiling=self.height,
            tally=zeros(1),
            board=zeros(self.state_size - 1, np.int16),
            rows=zeros((self.height + 2) * LANES, np.int16),
            lanes=zeros(kernels.GROUPS * LANES, np.int16),
        )

    def dynamics(self) -> Dynamics:
        return dynamics_of(kernels.start, kernels.step, self.params())

    def danger(self) -> Closure:
        return Closure(kernels.danger, self.params())

    def spaces(self) -> Spaces:
        listed = placements(self.width)[:, None]  # piece, action, placement, (rotation, column)
        asked = np.argwhere(np.ones((4, self.width)))[:, None]
        turns = listed[..., 0].max(axis=2, keepdims=True) + 1
        same_shape = listed[..., 0] == asked[..., 0] % turns
        distance = np.where(same_shape, np.abs(listed[..., 1] - asked[..., 1]), np.inf)
        moves = action_kernels.Moves(
            game=self.params(),
            nearest=constant(distance.argmin(axis=2), np.int64),
            exact=constant((listed == asked).all(axis=3).any(axis=2), np.int64),
        )
        rule = action_rule_of(action_kernels, moves, [3, self.width - 1])
        rule.observe = Closure(action_kernels.observe, moves)
        whole_game = self.params()
        whole_game.ends_early = False
        highest = [1] * (self.public_state_size - 1) + [kernels.PIECES - 1]
        dynamics = dynamics_of(kernels.start, kernels.step, whole_game)
        return Spaces(rule, (0, highest), dynamics=dynamics)

    @property
    def state_names(self) -> list[str]:
        cells = np.ndindex(self.height, self.width)
        return [*(f"row {row} column {column}" for row, column in cells), "piece"]

    @property
    def action_names(self) -> list[str]:
        return ["rotation", "column"]

    def figure_axes(self) -> list[tuple[tuple[str, ...], str]]:
        return [(("piece", "rotation"), "column")]

    def candidates(self) -> Closure:
        return Closure(kernels.candidates, self.params())

    @property
    def practice_height(self) -> int:
        """A height at which good games last some thousands of lines, and so can be compared."""
        return min(self.height, math.ceil(70 / (self.width - 3)))  # fitted to trials

    def _practice_step(self) -> Closure:
        params = self.params()
        params.ceiling = self.practice_height
        return Closure(kernels.step, params)

    def _summary(self, kind: int, units: list[float], practises: bool = False) -> CompiledSummary:
        largest = self.width * (self.height + 4) ** 2 / 4  # no feature exceeds this
        data = tetris_features.FeatureSet(
            game=self.params(),
            kind=kind,
            units=constant(units),
            found=zeros(len(units) * LANES, np.int16),
            rounding=(len(units) + 2) * largest * 2.0**-24,
            factors=zeros(len(units), np.float32),
            values=zeros(kernels.GROUPS * LANES, np.float32),
        )
        score = Closure(tetris_features.score, data)
        step = self._practice_step() if practises else None
        return CompiledSummary(
            Closure(tetris_features.encode, data), len(units), score=score, step=step
        )

    def own_summaries(self) -> Mapping[str, Callable[[], CompiledSummary]]:
        nine = [0.5] + [1.0] * 8
        return {
            "bertsekas": partial(
                self._summary, tetris_features.BERTSEKAS, [1.0] * (2 * self.width + 1)
            ),
            "dellacherie": partial(self._summary, tetris_features.DELLACHERIE, nine),
            "extended": partial(self._summary, tetris_features.EXTENDED, [*nine, 1.0, 1.0], True),
            "tall": partial(self._summary, tetris_features.TALL, nine + [1.0] * 7, True),
        }

    def weighted_policy(self, weights: ArrayLike, on: str = "dellacherie") -> Policy:
        """Plays the placement whose features have the highest weighted sum, as papers do."""
        value = LinearValue(self, [Custom(on=on, constant=False)], [{}])
        with named_errors("weights"):
            checked = TypeAdapter(_Weights).validate_python(weights)
        return value.policy(np.negative(checked), "weighted", cost_weight=0.0)

    def baseline(self, levels: ArrayLike) -> Policy:
        """The usual start: lines, less 10 for each row of the greatest height and 1 a hole."""
        value = LinearValue(self, [Custom(on="bertsekas")], [{}])
        return value.policy([0.0] * (value.size - 2) + [10.0, 1.0], "low-stack")

    def defaults(self) -> dict[str, Any]:
        search: dict[str, Any] = {"generations": 48, "population": 300, "paths": 2, "spread": 0.6}
        is_tall = self.height > self.practice_height
        if is_tall:
            search |= {"splitting": True, "keep_length": True}
            search |= {"generations": 70, "population": 150, "spread": 0.12}
        return {
            "transitions": 200_000,
            "features": {"kind": "custom", "on": "tall" if is_tall else "extended"},
            "exploration": {"kind": "greedy"},
            "pilot": {"exploration": {"kind": "greedy"}},
            "validation": {"every": 20_000, "paths": 50, "steps": 20_000},
            "search": {**search, "steps": 60_000},
            # Each row about triples a good game's length: play fewer games as they grow.
            "evaluation": {"paths": max(2000 // 3 ** (self.height - self.practice_height), 100)},
        }

    def parts(self, tally: Floats) -> dict[str, float]:
        return {"pieces": float(tally[0])}

    def translation(self) -> Translation:
        return _translation(self.width, self.height)

    def post(self, state: ArrayLike, action: ArrayLike) -> Floats:
        """The post-decision state, as `Run.value` takes it, of a public state and action."""
        given = rows_of("state", state, self.public_state_size)[0].squeeze()
        if given.shape != (self.public_state_size,):
            raise InputError(
                f"state: must have shape ({self.public_state_size},), not {given.shape}"
            )
        inner = self.translation().states(given[None])[0]
        listed, move = placements(self.width)[int(inner[-1])].tolist(), np.ravel(action).tolist()
        if move not in listed or move[0] < 0:
            raise InputError(f"action: {move} is not a rotation and a column for this piece")
        return np.append(inner, listed.index(move))

    def features(self, state: ArrayLike, action: ArrayLike, on: str = "dellacherie") -> Floats:
        """The features of a placement; zeros if it loses."""
        summary = self.summary(on)
        return encode_rows(summary.encode, self.post(state, action)[None], summary.size)[0]

    def require_posts(self, posts: Floats2) -> None:
        super().require_posts(posts)
        states, rule = posts[:, :-1], "must come from Tetris.post(state, action)"
        require_states(self.translation().states(self.to_public_states(states)) == states, rule)
        require_states(posts[:, -1] < _counts(self.width)[states[:, -1].astype(int)], rule)

    def to_public_states(self, states: Floats2) -> Floats2:
        rows = states[:, : self.height, None].astype(np.int64)
        cells = ~rows >> np.arange(self.width) & 1
        return np.hstack([cells.reshape(-1, self.height * self.width), states[:, -1:]])
