"""A finite decision process, as the iterations see it."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastndp_kernels.exact import sweeps
from fastndp_kernels.exact.listing import SparseRows
from fastndp_kernels.lowlevel.arrays import Floats, Ints, Ints32

WORK_A_CALL = 2**24  # items that a kernel handles before Python looks for Ctrl-C
BYTES_A_STATE = 56  # the vectors that an iteration keeps


def in_pieces(function: Callable[..., None], lists: SparseRows, *arguments: Any) -> None:
    """Run a sweep over all rows of `lists`."""
    edges = [0, lists.rows]
    if lists.count > WORK_A_CALL:
        marks = np.arange(WORK_A_CALL, lists.count, WORK_A_CALL)
        edges[1:1] = np.searchsorted(lists.firsts[: lists.rows], marks).tolist()
    for first, last in itertools.pairwise(edges):
        function(lists, *arguments, first, last)


def sparse_rows(firsts: np.ndarray, numbers: np.ndarray, weights: np.ndarray) -> SparseRows:
    return SparseRows(
        firsts=np.ascontiguousarray(firsts, np.int64),
        numbers=np.ascontiguousarray(numbers, np.int32),
        weights=np.ascontiguousarray(weights, np.float64),
        rows=len(firsts) - 1,
        count=int(firsts[-1]),
    )


@dataclass(frozen=True)
class Chain:
    """A process under fixed choices."""

    back_up: Callable[[Floats, float, Floats], None]
    rows: SparseRows | None = None  # its transition probabilities, if they are listed


class Process(ABC):
    size: int  # the length of a vector of values
    ends: bool  # whether probability leaks out, as episodes end
    choices: Ints32
    post_count: int | None = None
    by_action = False  # whether a choice is an action, or else a place in the list of candidates

    @abstractmethod
    def back_up(self, values: Floats, discount: float, out: Floats) -> None:
        """Apply the Bellman operator."""

    @abstractmethod
    def choose_greedily(self, values: Floats, discount: float) -> None:
        """Make `choices` greedy for the values, which are those of the last backup."""

    def chain(self) -> Chain | None:
        """The process under the last backup's choices; None if that is no quicker to sweep."""
        return None

    def least_paid(self, starts: Ints) -> float | None:
        """The smallest size of a cost, 0 aside, that can bear on the start's under the choices.

        Infinite if there is none, and None if that is not known.
        """
        return None


class ListedProcess(Process):
    """A process whose candidates are listed. Subclasses take the expectation."""

    def __init__(self, candidates: SparseRows, post_count: int, ends: bool) -> None:
        self.candidates, self.post_count, self.ends = candidates, post_count, ends
        self.size = candidates.rows
        self.choices = np.zeros(self.size, np.int32)

    @abstractmethod
    def post_values(self, values: Floats, discount: float) -> Floats: ...

    def back_up(self, values: Floats, discount: float, out: Floats) -> None:
        post_values = self.post_values(values, discount)
        in_pieces(sweeps.minimise, self.candidates, post_values, out, self.choices)

    def choose_greedily(self, values: Floats, discount: float) -> None:
        """Every backup does."""

    def chosen(self) -> tuple[Ints32, Floats]:
        """Each state's post-decision state and immediate cost."""
        items = self.candidates.firsts[: self.size] + self.choices
        return self.candidates.numbers[items], self.candidates.weights[items]

    def chain(self) -> Chain:
        posts, costs = self.chosen()

        def back_up(values: Floats, discount: float, out: Floats) -> None:
            np.add(costs, self.post_values(values, discount)[posts], out=out)

        return Chain(back_up)


class Tabular(ListedProcess):
    """Outcomes are listed too: one sparse row for each post-decision state."""

    def __init__(
        self, candidates: SparseRows, outcomes: SparseRows, costs: Floats, ends: bool
    ) -> None:
        super().__init__(candidates, outcomes.rows, ends)
        self._outcomes, self._costs = outcomes, costs
        self._post_values = np.empty(outcomes.rows)
        self._lengths = np.diff(outcomes.firsts[: outcomes.rows + 1])
        self._picked = sparse_rows(np.zeros(self.size + 1), np.empty(0), np.empty(0))

    def post_values(self, values: Floats, discount: float) -> Floats:
        in_pieces(sweeps.expect, self._outcomes, self._costs, discount, values, self._post_values)
        return self._post_values

    def chain(self) -> Chain:
        """The chosen rows are copied side by side, over those of the last chain."""
        (posts, costs), picked = self.chosen(), self._picked
        costs += self._costs[posts]
        picked.count = int(np.cumsum(self._lengths[posts], out=picked.firsts[1:])[-1])
        if picked.count > len(picked.numbers):
            room = picked.count + picked.count // 2
            picked.numbers, picked.weights = np.empty(room, np.int32), np.empty(room)
        in_pieces(sweeps.gather, picked, self._outcomes, posts)

        def back_up(values: Floats, discount: float, out: Floats) -> None:
            in_pieces(sweeps.expect, picked, costs, discount, values, out)

        return Chain(back_up, picked)

    def chosen_matrix(self) -> tuple[Any, Floats]:
        """The transition matrix and the mean costs under the choices."""
        from scipy.sparse import csr_array

        (posts, costs), rows = self.chosen(), self._outcomes
        items = (
            rows.weights[: rows.count],
            rows.numbers[: rows.count],
            rows.firsts[: rows.rows + 1],
        )
        matrix = csr_array(items, (rows.rows, self.size))[posts]
        matrix.sum_duplicates()  # SciPy's search for components never ends on duplicates
        matrix.eliminate_zeros()
        return matrix, costs + self._costs[posts]

    def least_paid(self, starts: Ints) -> float:
        from scipy.sparse.csgraph import dijkstra

        (matrix, costs), listed = self.chosen_matrix(), self.candidates
        steps = dijkstra(matrix, indices=np.unique(starts), unweighted=True, min_only=True)
        paid = costs[np.isfinite(steps) & (costs != 0)]
        if not len(paid):  # then only a gain elsewhere could beat 0
            every = listed.weights[: listed.count] + self._costs[listed.numbers[: listed.count]]
            paid = every[every < 0]
        return float(np.abs(paid).min(initial=np.inf))
