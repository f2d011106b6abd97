"""Try a user's functions on a short random walk, and name any mistake in the user's terms."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastndp.core.agreement import require_agreement
from fastndp.core.mistakes import blaming, check_summary, require, require_filled
from fastndp.core.model import ModelBase
from fastndp_kernels.engine.outcomes import sum_tolerance_of
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import Closure, run_closure

_STEPS = 150
_ENDED = "ended an episode, by a true second result: return (cost, False), or pass episodic=True"


@dataclass
class Findings:
    digest: str = ""  # of the costs and states that the walk met
    outcomes: int = 0  # the most that were listed at once
    random_costs: bool = False  # whether a step's outcomes ever differed in cost


class _Walk:
    def __init__(self, model: ModelBase) -> None:
        self.model, self.layout, self.rng = model, model.layout, Stream()
        self.menu, self.findings, self.met = self.layout.menu(), Findings(), hashlib.sha256()
        states, posts = (
            size - self.layout.hidden for size in (model.state_size, self.layout.post_size)
        )
        self.sizes = f" (a state has {states} numbers and a post {posts})"

    def note(self, *arrays: Any) -> None:
        for array in arrays:
            self.met.update(np.nan_to_num(np.asarray(array, np.float32)).tobytes())

    def start(self, function: Closure) -> Floats:
        state = np.full(self.model.state_size, np.nan)
        with blaming("start()", sizes=self.sizes):
            run_closure(function, self.rng, state)
            require_filled(state, "state")
        return state

    def listed(self, role: str, function: Closure, state: Floats) -> np.ndarray:
        menu, layout = self.menu, self.layout
        menu.posts[: max(menu.rows, 1) if menu.count else None] = np.nan
        menu.rows = menu.count = 0
        with blaming(f"{role}()", state, self.sizes):
            run_closure(function, state, menu)
            require(menu.count, "listed no candidates")
            require(role != "baseline" or menu.count == 1, "must list exactly one candidate")
            posts, actions = menu.posts[menu.row_of[: menu.count]], menu.actions[: menu.count]
            labels = np.append(actions, menu.vectors[: menu.rows])
            require(np.isfinite(labels).all(), "gave an action that is NaN or infinite")
            require(np.isfinite(menu.costs[: menu.count]).all(), "gave a NaN or infinite cost")
            if layout.action_slot >= 0:
                posts[:, layout.action_slot] = actions
            require_filled(posts, "post")
            varied = np.flatnonzero((posts != posts[0]).any(axis=0) & ~layout.is_controlled())
            require(not len(varied), f"varied post{varied[:1]}, which is not in `controlled`")
        self.note(posts, labels, menu.costs[: menu.count])
        return posts

    def step(self, role: str, function: Closure, post: Floats) -> tuple[Floats, bool]:
        results, first = [], self.rng.state
        with blaming(f"{role}()", post, self.sizes):
            for _ in range(2):
                state, self.rng.state = np.full(self.model.state_size, np.nan), first
                cost, ended = run_closure(function, post, self.rng, state)
                require(np.isfinite(cost), "returned a cost that is NaN or infinite")
                require(self.model.episodic or not ended, _ENDED)
                if not ended:
                    require_filled(state, "state")
                results.append((cost, ended, state.tobytes()))
            require(results[0] == results[1], "must take all its random numbers from rng")
        self.note(cost, ended, state)
        return state, ended

    def outcomes(self, function: Closure, listed: Any, post: Floats) -> None:
        listed.states[: listed.count or None] = np.nan
        listed.count = 0
        with blaming("outcomes()", post, self.sizes):
            run_closure(function, post, listed)
            probabilities, costs = (
                listed.probabilities[: listed.count],
                listed.costs[: listed.count],
            )
            total = probabilities.sum()
            require((probabilities >= 0).all(), "gave a probability that is negative or NaN")
            require(
                abs(total - 1) <= sum_tolerance_of(probabilities),
                f"gave probabilities that sum to {total:.10g}, not 1",
            )
            require(np.isfinite(costs).all(), "gave a NaN or infinite cost")
            require_filled(
                listed.states[: listed.count][listed.ended[: listed.count] == 0], "state"
            )
        self.findings.outcomes = max(self.findings.outcomes, listed.count)
        self.findings.random_costs |= bool(np.ptp(costs))

    def perturb(self, function: Closure, state: Floats, post: Floats) -> None:
        with blaming("perturb()", state, self.sizes):
            cost = run_closure(function, state, post, 1.0, self.rng)
            require(np.isfinite(cost), "returned a cost that is NaN or infinite")
            require_filled(post, "post")


def check_model(model: ModelBase, functions: dict[str, Closure], agreed: bool) -> Findings:
    """`functions` have no guards yet. If `agreed`, step and outcomes come from one function."""
    walk, choices, outcomes = _Walk(model), np.random.default_rng(0), model.outcomes()
    layout, candidates = model.layout, model.candidates()
    listed = outcomes and layout.outcomes(model.state_size, outcomes[1])
    state, visited = walk.start(functions["start"]), []
    for _ in range(_STEPS):
        if "baseline" in functions:
            walk.listed("baseline", functions["baseline"], state)
        post = choices.choice(walk.listed("candidates", candidates, state))
        visited.append(post)
        if outcomes:
            walk.outcomes(outcomes[0], listed, post)
        if "danger" in functions:
            with blaming("danger()", state, walk.sizes):
                danger = run_closure(functions["danger"], state)
                require(np.isfinite(danger), "returned NaN or infinity")
        if "perturb" in functions:
            walk.perturb(functions["perturb"], state, post.copy())
        for role in (role for role in ("mean_step", "training_step", "step") if role in functions):
            after, ended = walk.step(role, functions[role], post)
        state = walk.start(functions["start"]) if ended else after
    for name in model.summaries():
        check_summary(name, model.summary(name), visited)
    if outcomes and not agreed:
        require_agreement(model, np.array(visited))
    walk.findings.digest = walk.met.hexdigest()[:16]
    return walk.findings
