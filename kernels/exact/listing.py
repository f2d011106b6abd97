"""List every state that can be reached, with its candidates and their outcomes."""

from fastndp_kernels.engine.interfaces import Dynamics, Policy
from fastndp_kernels.engine.loop import choose, list_candidates
from fastndp_kernels.engine.menu import ModelError, take
from fastndp_kernels.engine.outcomes import ListOutcomes, Outcomes, list_outcomes
from fastndp_kernels.engine.streams import Stream, subkey
from fastndp_kernels.exact.points import Locate, PointSet, include
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Ints, Ints32, finite
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.structs import Struct, call, present


class SparseRows(Struct):
    """A list of numbered, weighted items for each row, end to end."""

    firsts: Ints  # row r has items firsts[r] to firsts[r + 1] - 1
    numbers: Ints32
    weights: Floats
    rows: int = 0
    count: int = 0


class Listing(Struct):
    policy: Policy
    follows: bool  # list only the candidate that the policy takes
    episodic: bool
    list_outcomes: ListOutcomes
    listed: Outcomes
    states: PointSet
    posts: PointSet
    candidates: SparseRows  # by state: post-decision states and immediate costs
    outcomes: SparseRows  # by post-decision state: next states and probabilities
    post_costs: Floats
    locate_post: Locate  # if given, it numbers post-decision states, and no outcome is listed
    locate_solved: Locate  # states at which the listing stops, charging their known values
    solved_values: Floats


@inline
def _append(lists: SparseRows, number: int, weight: float) -> None:
    lists.numbers[lists.count], lists.weights[lists.count] = number, weight
    lists.count += 1


@inline
def _close_row(lists: SparseRows) -> None:
    lists.rows += 1
    lists.firsts[lists.rows] = lists.count


@inline
def _list_candidates(listing: Listing, state: Floats) -> None:
    menu = listing.policy.menu
    list_candidates(listing.policy, state)
    first, last = 0, menu.count
    if listing.follows:
        choose(listing.policy)
        first, last = menu.chosen, menu.chosen + 1
    for index in range(first, last):
        take(menu, index)
        if not finite(menu.cost):
            raise ModelError("candidates() gave a cost that is NaN or infinite")
        if present(listing.locate_post):
            post = call(listing.locate_post, menu.post)
            if post < 0:
                raise ModelError("candidates() gave a state outside expectation.post_shape")
        else:
            post = include(listing.posts, menu.post)
        _append(listing.candidates, post, menu.cost)
    _close_row(listing.candidates)


@inline
def _list_outcomes(listing: Listing, post: int) -> None:
    listed, scratch = listing.listed, listing.policy.menu.post
    for j in range(len(scratch)):  # a copy, in case the model writes into it
        scratch[j] = listing.posts.points[post, j]
    list_outcomes(listing.list_outcomes, scratch, listed)
    cost = 0.0
    for index in range(listed.count):
        probability = listed.probabilities[index]
        if probability == 0:
            continue
        cost += probability * listed.costs[index]
        if listed.ended[index]:
            if not listing.episodic:
                raise ModelError("outcomes() ended an episode: build the model with episodic=True")
            continue
        state, solved = listed.states[index], -1
        if present(listing.locate_solved):
            solved = call(listing.locate_solved, state)
        if solved >= 0:
            cost += probability * listing.solved_values[solved]
        else:
            _append(listing.outcomes, include(listing.states, state), probability)
    listing.post_costs[post] = cost
    _close_row(listing.outcomes)


@inline
def _has_room(points: PointSet, lists: SparseRows, more: int) -> bool:
    return points.count + more <= len(points.points) and lists.count + more <= len(lists.numbers)


@kernel
def advance(listing: Listing, rows: int) -> None:
    """List so many rows, or fewer if an array may fill up or nothing is left."""
    states, posts = listing.states, listing.posts
    for _ in range(rows):
        if listing.outcomes.rows < posts.count:
            if not _has_room(states, listing.outcomes, len(listing.listed.costs)):
                return
            _list_outcomes(listing, listing.outcomes.rows)
        elif listing.candidates.rows < states.count:
            if not _has_room(posts, listing.candidates, len(listing.policy.menu.costs)):
                return
            _list_candidates(listing, states.points[listing.candidates.rows])
        else:
            return


@kernel
def draw_starts(dynamics: Dynamics, rng: Stream, states: Floats2) -> None:
    for row in range(len(states)):
        rng.state = subkey(0, row)
        call(dynamics.start, rng, states[row])
