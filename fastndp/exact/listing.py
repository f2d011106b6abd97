"""List a model's reachable states into sparse rows, in arrays that grow as needed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastndp.core.failures import kernel_errors
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import Pace
from fastndp.errors import InputError, RunError, named
from fastndp.exact.options import Options
from fastndp.exact.process import BYTES_A_STATE, Tabular
from fastndp.exact.spaces import FoundSpace
from fastndp.support.progress import bar
from fastndp_kernels.exact import listing as kernels
from fastndp_kernels.exact.points import PointSet, include_rows
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints
from fastndp_kernels.lowlevel.structs import Closure

_REHASH_ROWS = 2**20


@dataclass(frozen=True)
class Rules:
    """What can be done in a state, and what may follow."""

    model: ModelBase
    controls: Policy  # its candidates are the controls
    outcomes: tuple[Closure, int] | None
    follows: bool = False  # the only control is the one that the policy takes


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    result = np.empty((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result


def _reserve_points(known: PointSet, more: int) -> None:
    if known.count + more <= len(known.points):
        return
    old = known.points[: known.count]
    capacity = 1 << (known.count + more - 1).bit_length()
    known.points = np.empty((capacity, old.shape[1]))
    known.slots, known.count = np.zeros(2 * capacity, np.int32), 0
    _include(known, old)


def _include(known: PointSet, points: Floats2) -> Ints:
    numbers = np.empty(len(points), np.int64)
    for first in range(0, len(points), _REHASH_ROWS):
        rows = slice(first, first + _REHASH_ROWS)
        include_rows(known, points[rows], numbers[rows])
    return numbers


def _reserve_items(lists: kernels.SparseRows, rows: int, more: int) -> None:
    lists.firsts = _grown(lists.firsts, rows + 1)
    lists.numbers = _grown(lists.numbers, lists.count + more)
    lists.weights = _grown(lists.weights, lists.count + more)


def _no_points(width: int) -> PointSet:
    return PointSet(points=np.empty((0, width)), slots=np.zeros(1, np.int32))


def _no_rows() -> kernels.SparseRows:
    return kernels.SparseRows(
        firsts=np.zeros(1, np.int64), numbers=np.empty(0, np.int32), weights=np.empty(0)
    )


def _require_room(listing: kernels.Listing, options: Options) -> None:
    """Judge by all states found, supposing that those not yet listed are like the rest."""
    states, posts, listed = listing.states, listing.posts, max(listing.candidates.rows, 1)
    items = 12 * (listing.candidates.count + listing.outcomes.count)
    each = (items + posts.count * (8 * posts.points.shape[1] + 40)) / listed
    # Post-decision states are shared, so the first states overstate what later ones add.
    expected = min(states.count, 8 * listed) * each
    size = expected + states.count * (8 * states.points.shape[1] + 16 + BYTES_A_STATE)
    options.require_room(states.count, int(1.5 * size), "at least ")  # arrays grow by copying


def _run(listing: kernels.Listing, options: Options, most_states: int) -> None:
    def work(most: int) -> int:
        before = listing.candidates.rows + listing.outcomes.rows
        with kernel_errors():
            kernels.advance(listing, most)
        return listing.candidates.rows + listing.outcomes.rows - before

    states, posts, pace = listing.states, listing.posts, Pace()
    candidates, outcomes = len(listing.policy.menu.costs), len(listing.listed.costs)
    with bar("listing states", states.count, "states") as progress:
        while listing.candidates.rows < states.count or listing.outcomes.rows < posts.count:
            if states.count > most_states:
                raise InputError(
                    f"too large to solve exactly: at least {states.count:,} states, and perhaps "
                    f"no end of them; max_states is {most_states:,}"
                )
            _require_room(listing, options)
            _reserve_points(states, outcomes)
            _reserve_points(posts, candidates)
            _reserve_items(listing.candidates, len(states.points), candidates)
            _reserve_items(listing.outcomes, len(posts.points), outcomes)
            listing.post_costs = _grown(listing.post_costs, len(posts.points))
            pace.call(work)
            progress.total = states.count
            progress.update(listing.candidates.rows - progress.n)


def list_from(
    rules: Rules,
    seeds: Floats2,
    options: Options,
    locate_post: Closure | None = None,
    solved: tuple[Closure, Floats] | None = None,
) -> tuple[kernels.Listing, Ints]:
    """The listing of all that follows from the seeds, and the seeds' numbers."""
    model, policy = rules.model, rules.controls.kernel()
    function, most = rules.outcomes if rules.outcomes and not locate_post else (None, 0)
    options.require_room(most, most * 8 * (2 * model.state_size + 8), "one step's ")
    listing = kernels.Listing(
        policy=policy,
        follows=rules.follows,
        episodic=model.episodic,
        list_outcomes=function,  # type: ignore[arg-type]
        listed=model.layout.outcomes(model.state_size, most),
        states=_no_points(model.state_size),
        posts=_no_points(len(policy.menu.post)),
        candidates=_no_rows(),
        outcomes=_no_rows(),
        post_costs=np.empty(0),
        locate_post=locate_post,
        locate_solved=solved[0] if solved else None,
        solved_values=solved[1] if solved else np.empty(0),
    )
    try:
        _reserve_points(listing.states, len(seeds))
        numbers = _include(listing.states, seeds)
        _run(listing, options, max(options.max_states, len(seeds)))
    except RunError as error:
        if error.__cause__ is None or rules.controls.in_python:  # it is the policy's fault
            raise
        raise InputError(f"model: {named(error.__cause__)}{_whereabouts(listing)}") from None
    return listing, numbers


def _whereabouts(listing: kernels.Listing) -> str:
    for name, known, row in (
        ("post-decision state", listing.posts, listing.outcomes.rows),
        ("state", listing.states, listing.candidates.rows),
    ):
        if row < known.count:
            return f", at the {name} {known.points[row].tolist()}"
    return ""


def tabulate(
    rules: Rules,
    seeds: Floats2,
    options: Options,
    solved: tuple[Closure, Floats] | None = None,
    verify: Callable[[Floats2], None] = lambda posts: None,
) -> tuple[Tabular, FoundSpace, Ints]:
    """`solved` locates states whose values it gives: the process ends on reaching one."""
    listing, numbers = list_from(rules, seeds, options, solved=solved)
    verify(listing.posts.points[: listing.posts.count])
    ends = rules.model.episodic or solved is not None
    process = Tabular(listing.candidates, listing.outcomes, listing.post_costs, ends)
    return process, FoundSpace(listing.states), numbers
