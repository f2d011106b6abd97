"""Try a user's functions on a short random walk, and name any mistake in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_log, new_simulation, run_to
from fastndp.core.usercode import compile_summary
from fastndp.errors import InputError
from fastndp_kernels.engine.outcomes import new_outcomes
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.structs import Closure, run_closure

if TYPE_CHECKING:
    from fastndp.models.user.model import Model

_STEPS = 150
_PROBABILITY_TOLERANCE = 1e-9
_passed: set[str] = set()


class _Mistake(Exception):
    pass


def _require(holds: Any, mistake: str) -> None:
    if not holds:
        raise _Mistake(mistake)


@contextmanager
def _blaming(role: str, given: Floats | None = None, sizes: str = "") -> Iterator[None]:
    """Also makes sure that the function leaves its input alone."""
    before = None if given is None else given.copy()
    try:
        yield
        _require(given is None or np.array_equal(given, before), "changed its input array")  # type: ignore[arg-type]
        return
    except _Mistake as error:
        mistake = str(error)
    except IndexError:
        mistake = f"used an index beyond the end of an array{sizes}"
    except Exception as error:
        shapes = sizes if "slice" in str(error) or "shape" in str(error) else ""
        mistake = f"failed: {error or type(error).__name__}{shapes}"
    shown = "" if before is None else f", given {np.array2string(before, threshold=20)}"
    raise InputError(f"model: {role} {mistake}{shown}")


def _require_filled(values: np.ndarray, what: str) -> None:
    """Outputs are filled with NaN beforehand, so this also finds what was never written."""
    if bad := np.argwhere(~np.isfinite(values)).tolist():
        raise _Mistake(f"left {what}[{bad[0][-1]}] unset, NaN or infinite")


def _check_summaries(model: ModelBase, posts: list[Floats]) -> None:
    for name, summary in model.summaries().items():
        if not (isinstance(summary.size, int | np.integer) and summary.size > 0):
            raise InputError(f"model: the size of summary {name!r} must be a positive whole number")
        function = compile_summary(name, summary, model.params())
        sizes = f" (post has {len(posts[0])} numbers and out {summary.size})"
        for post in posts:
            with _blaming(f"summary {name!r}", post, sizes):
                out = np.zeros(summary.size)
                run_closure(function, post, out)
                _require_filled(out, "out")


def check_summaries(model: ModelBase) -> None:
    """For a built-in model, whose only user code is its summaries."""
    if model.summaries():
        log = new_log(model, _STEPS)
        policy = model.baseline(model.first_levels())
        assert isinstance(policy, Policy)
        run_to(new_simulation(model, policy, 0, log=log), _STEPS)
        _check_summaries(model, list(log.posts))


class _Walk:
    def __init__(self, model: "Model") -> None:
        self.model, self.layout, self.rng = model, model.layout, Stream()
        self.menu, self.dynamics = self.layout.menu(), model.dynamics()
        self.sizes = f" (a state has {model.state_size} numbers and a post {self.layout.post_size})"

    def start(self) -> Floats:
        state = np.full(self.model.state_size, np.nan)
        with _blaming("start()", sizes=self.sizes):
            run_closure(self.dynamics.start, self.rng, state)
            _require_filled(state, "state")
        return state

    def listed(self, role: str, function: Closure, state: Floats) -> np.ndarray:
        menu, layout = self.menu, self.layout
        menu.posts[: max(menu.rows, 1) if menu.count else None] = np.nan
        menu.rows = menu.count = 0
        with _blaming(f"{role}()", state, self.sizes):
            run_closure(function, state, menu)
            _require(menu.count, "listed no candidates")
            _require(role != "baseline" or menu.count == 1, "must list exactly one candidate")
            posts, actions = menu.posts[menu.row_of[: menu.count]], menu.actions[: menu.count]
            _require(np.isfinite(actions).all(), "gave an action that is NaN or infinite")
            _require(np.isfinite(menu.costs[: menu.count]).all(), "gave a NaN or infinite cost")
            if layout.action_slot >= 0:
                posts[:, layout.action_slot] = actions
            _require_filled(posts, "post")
            varied = np.flatnonzero((posts != posts[0]).any(axis=0) & ~layout.is_controlled())
            _require(not len(varied), f"varied post{varied[:1]}, which is not in `controlled`")
        return posts

    def step(self, post: Floats) -> tuple[Floats, bool]:
        results, first = [], self.rng.state
        with _blaming("step()", post, self.sizes):
            for _ in range(2):
                state, self.rng.state = np.full(self.model.state_size, np.nan), first
                cost, ended = run_closure(self.dynamics.step, post, self.rng, state)
                _require(np.isfinite(cost), "returned a cost that is NaN or infinite")
                _require(self.model.episodic or not ended, "ended an episode: pass episodic=True")
                if not ended:
                    _require_filled(state, "state")
                results.append((cost, ended, state.tobytes()))
            _require(results[0] == results[1], "must take all its random numbers from rng")
        return state, ended

    def outcomes(self, function: Closure, listed: Any, post: Floats) -> None:
        listed.states[: listed.count or None] = np.nan
        listed.count = 0
        with _blaming("outcomes()", post, self.sizes):
            run_closure(function, post, listed)
            probabilities = listed.probabilities[: listed.count]
            total = probabilities.sum()
            _require((probabilities >= 0).all(), "gave a probability that is negative or NaN")
            _require(
                abs(total - 1) <= _PROBABILITY_TOLERANCE,
                f"gave probabilities that sum to {total:.10g}, not 1",
            )
            _require(np.isfinite(listed.costs[: listed.count]).all(), "gave a NaN or infinite cost")
            _require_filled(
                listed.states[: listed.count][listed.ended[: listed.count] == 0], "state"
            )

    def perturb(self, function: Closure, state: Floats, post: Floats) -> None:
        with _blaming("perturb()", state, self.sizes):
            cost = run_closure(function, state, post, 1.0, self.rng)
            _require(np.isfinite(cost), "returned a cost that is NaN or infinite")
            _require_filled(post, "post")


def check_model(model: "Model") -> None:
    identity = repr((model.fingerprint(), model.keys()))
    if identity in _passed:
        return
    walk, found, choices = _Walk(model), model.definition, np.random.default_rng(0)
    candidates, outcomes = model.candidates(), model.outcomes()
    baseline = model.bind("baseline") if found.baseline else None
    perturb = model.bind("perturb") if found.perturb else None
    listed = new_outcomes(model.state_size, outcomes[1]) if outcomes else None
    state, visited = walk.start(), []
    for _ in range(_STEPS):
        if baseline:
            walk.listed("baseline", baseline, state)
        post = choices.choice(walk.listed("candidates", candidates, state))
        visited.append(post)
        if outcomes:
            walk.outcomes(outcomes[0], listed, post)
        if perturb:
            walk.perturb(perturb, state, post.copy())
        state, ended = walk.step(post)
        state = walk.start() if ended else state
    _check_summaries(model, visited)
    _passed.add(identity)
