"""The one loop: list the post-decision states, score them, choose, update, sample the noise."""

import math
from typing import Annotated

from fastndp_kernels.engine.interfaces import (
    Candidates,
    CatchUp,
    Dynamics,
    Explore,
    Features,
    Policy,
    Transition,
    Update,
)
from fastndp_kernels.engine.menu import (
    Menu,
    ModelError,
    clear,
    least_score,
    start_scores,
    take,
    write_action,
)
from fastndp_kernels.engine.streams import Stream, integers, subkey
from fastndp_kernels.lowlevel.arrays import (
    Floats,
    Floats2,
    Ints,
    add_scaled,
    all_finite,
    dot,
    finite,
)
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Closure, Struct, call, present, signature

STAGES = ("candidates", "scoring", "update", "noise")
CANDIDATES, SCORING, UPDATE, NOISE = range(4)
START_DAY, _EXPLORATION = -1, -2  # stream indices that no day uses


class DivergenceError(ArithmeticError):
    """A value function stopped being finite."""


class Learning(Struct):
    """A learner, and how it is tied to the policy. With no `update`, nothing is learnt."""

    features: Features
    transition: Transition
    weights: Floats
    restart_states: Floats2
    update: Update = None
    catch_up: CatchUp = None
    discount: float = 1.0
    greedy_targets: bool = False  # evaluate the greedy policy, not the exploring one
    improve_every: int = 0  # transitions between copies of `weights` to the policy; 0 for never
    forget: bool = False  # whether each improvement starts a new evaluation
    restart_every: int = 0
    pending: bool = False  # `transition` waits for its next post-decision state


class Log(Struct):
    """Keeps as many transitions as it has rows for. All but the costs may be 0 wide."""

    states: Floats2
    posts: Floats2
    actions: Floats2
    costs: Floats
    count: int = 0


class Simulation(Struct):
    dynamics: Dynamics
    policy: Policy
    learning: Learning
    log: Log
    state: Floats
    rng: Stream
    halt: Ints  # another thread sets halt[0] to stop the loop
    explore: Explore = None
    key: int = 0
    path: int = 0
    path_key: int = 0
    day: int = 0  # within the path
    time: int = 0  # transitions in all
    total_cost: float = 0.0
    listed: int = 0  # candidates in all
    listed_rows: int = 0
    notes_signs: bool = False
    paid: bool = False  # if so, whether any step's cost was above 0
    gained: bool = False  # or below
    ended: bool = False
    stop_at_end: bool = False
    stage: int = 0  # index into STAGES, for the sampling profiler


Advance = Annotated[Closure | None, signature(Simulation, int)]


class Fused(Struct):
    advance: Advance


@inline
def encode(features: Features, post: Floats, phi: Floats) -> None:
    phi[0] = 1.0
    call(features.encode, post, phi[features.constant :])


@inline
def list_on(candidates: Candidates | None, state: Floats, menu: Menu) -> None:
    clear(menu)
    call(candidates, state, menu)
    if menu.count == 0:
        raise ModelError("candidates() listed no candidate for a state that was reached")


@inline
def list_candidates(policy: Policy, state: Floats) -> None:
    list_on(policy.candidates, state, policy.menu)


@kernel
def _break_near_tie(policy: Policy, threshold: float) -> int:
    """The best of the candidates that score at most `threshold`, in full precision."""
    menu, best, least = policy.menu, 0, math.inf
    for index in range(menu.count):
        if menu.scores[index] <= threshold:
            take(menu, index)
            encode(policy.features, menu.post, policy.phi)
            score = policy.cost_weight * menu.cost + dot(policy.phi, policy.weights)
            if score < least:
                best, least = index, score
    return best


@kernel
def _require_finite(menu: Menu) -> None:
    for index in range(menu.count):
        take(menu, index)
        if not (finite(menu.cost) and all_finite(menu.post)):
            raise ModelError("candidates() gave a cost or a state that is NaN or infinite")


@inline
def least_finite_score(menu: Menu, margin: float) -> tuple[int, float, bool]:
    best, least, close = least_score(menu, margin)
    if not finite(least):
        _require_finite(menu)
        raise DivergenceError("a candidate's value is not finite")
    return best, least, close


@inline
def choose(policy: Policy) -> None:
    """Take the greedy candidate of the listed ones. Ties go to the first."""
    menu, features, best = policy.menu, policy.features, 0
    if menu.count > 1:
        start_scores(menu, policy.cost_weight)
        error = 0.0
        if present(features.score):
            error = call(features.score, menu, policy.weights[features.constant :])
        best, least, close = least_finite_score(menu, 2 * error)
        if close:
            best = _break_near_tie(policy, least + 2 * error)
    take(menu, best)


@kernel
def decide(policy: Policy, states: Floats2, posts: Floats2, actions: Floats2) -> None:
    """The policy's post-decision state and action for each state."""
    for row in range(len(states)):
        list_candidates(policy, states[row])
        choose(policy)
        copy(policy.menu.post, posts[row])
        write_action(policy.menu, policy.menu.chosen, actions[row])


@kernel
def begin_path(sim: Simulation, path: int) -> None:
    sim.path, sim.path_key, sim.day, sim.ended = path, subkey(sim.key, path), 0, False
    sim.rng.state, sim.rng.path = subkey(sim.path_key, START_DAY), path
    call(sim.dynamics.start, sim.rng, sim.state)


@inline
def _explore(sim: Simulation) -> bool:
    if not present(sim.explore):
        return False
    sim.rng.state = subkey(subkey(sim.path_key, _EXPLORATION), sim.day)
    return call(sim.explore, sim.state, sim.policy.menu, sim.time, sim.rng)


@inline
def _explore_and_update(sim: Simulation) -> None:
    """Finish the pending transition with today's choice, and open the next."""
    learning, menu = sim.learning, sim.policy.menu
    transition = learning.transition
    if not learning.greedy_targets:
        _explore(sim)
    encode(learning.features, menu.post, transition.phi_next)
    sim.stage = UPDATE
    if learning.pending:
        transition.cost += learning.discount * menu.cost
        transition.discount = learning.discount
        call(learning.update, transition)
    transition.first = not learning.pending
    if learning.greedy_targets and _explore(sim):
        encode(learning.features, menu.post, transition.phi)
    else:
        copy(transition.phi_next, transition.phi)


@inline
def require_finite_cost(cost: float) -> None:
    if not finite(cost):
        raise ModelError("step() or candidates() gave a cost that is NaN or infinite")


@inline
def total_of(menu: Menu, cost: float) -> float:
    """A step's cost with that of the candidate taken."""
    require_finite_cost(cost + menu.cost)
    return cost + menu.cost


@inline
def _note(sim: Simulation, cost: float) -> None:
    menu = sim.policy.menu
    add_scaled(sim.dynamics.tally[: menu.parts.shape[1]], 1.0, menu.parts[menu.chosen])
    sim.paid |= cost > 0
    sim.gained |= cost < 0


@inline
def _after_step(sim: Simulation, cost: float) -> None:
    learning = sim.learning
    learning.transition.cost, learning.pending = cost, not sim.ended
    if sim.ended:
        learning.transition.discount = 0.0
        call(learning.update, learning.transition)
    if learning.improve_every and sim.time % learning.improve_every == 0:
        if learning.forget:
            call(learning.catch_up, True)
        copy(learning.weights, sim.policy.weights)
    if learning.restart_every and sim.time % learning.restart_every == 0:
        states = learning.restart_states
        copy(states[integers(sim.rng, len(states))], sim.state)
        learning.pending = False


@kernel
def advance(sim: Simulation, transitions: int) -> None:
    """Run so many transitions, or until halted. Where calls begin and end changes no result."""
    policy, menu, log = sim.policy, sim.policy.menu, sim.log
    learns = present(sim.learning.update)
    looks_closer = sim.notes_signs or menu.parts.shape[1] > 0
    for _ in range(transitions):
        if sim.halt[0] or (sim.ended and sim.stop_at_end):
            return
        if sim.ended:
            begin_path(sim, sim.path + 1)
        sim.stage = CANDIDATES
        list_candidates(policy, sim.state)
        sim.listed += menu.count
        sim.listed_rows += menu.rows
        sim.stage = SCORING
        choose(policy)
        if learns:
            _explore_and_update(sim)
        else:
            _explore(sim)

        sim.stage = NOISE
        logs = 0 <= log.count < len(log.costs)
        if logs and log.states.size:
            copy(sim.state, log.states[log.count])
            copy(menu.post, log.posts[log.count])
            write_action(menu, menu.chosen, log.actions[log.count])
        sim.rng.state = subkey(sim.path_key, sim.day)
        cost, sim.ended = call(sim.dynamics.step, menu.post, sim.rng, sim.state)
        charged = total_of(menu, cost)
        sim.total_cost += charged
        if looks_closer:
            _note(sim, charged)
        sim.day += 1
        sim.time += 1
        if logs:
            log.costs[log.count] = charged
            log.count += 1
        if learns:
            _after_step(sim, cost)


@kernel
def advance_fused(fused: Fused, sim: Simulation, transitions: int) -> None:
    call(fused.advance, sim, transitions)
