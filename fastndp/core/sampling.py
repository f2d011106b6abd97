"""Play many paths of a policy, on common random numbers and on all cores."""

import copy
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import types

from fastndp.core.failures import kernel_errors
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_simulation, random_walk, stream_key
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.progress import bar, thread_count
from fastndp_kernels.engine import loop
from fastndp_kernels.engine import paths as kernels
from fastndp_kernels.engine.interfaces import Dynamics
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, Floats3, Ints2, zeros
from fastndp_kernels.lowlevel.fusing import fused
from fastndp_kernels.lowlevel.structs import Closure

BLOCKS = 32  # of a watched path
LONG_EPISODE = 100_000  # steps, beyond which splitting is quicker than playing
UNFINISHED = 1e300  # the score of a policy that finishes no episode
_WATCHED_PATHS, _WATCHED_NUMBERS = 1024, 256
_TOGETHER = 4096  # paths that a policy in Python decides for at once
_FIRST_EPISODES = 8
_WORTH_FUSING = 1e7  # steps, which would take about as long as fusing does
_STEADY = ("halt", "notes_signs", "stop_at_end")
_WALK_STEPS = 20_000


@dataclass(frozen=True)
class Window:
    """The steps of a path that count: so many after a warm-up, or the most of an episode."""

    steps: int
    warmup: int = 0
    stagger: int = 0  # warm-ups are longer by up to this, so that paths meet a cycle at all phases
    discount: float = 1.0  # below 1, a path's cost is its discounted total


@dataclass(frozen=True)
class Sample:
    """A row for each parameter vector and a column for each path."""

    costs: Floats2  # mean cost a step, or a total
    lengths: Ints2
    unfinished: np.ndarray  # episodes that were cut off, and count what they had so far
    tallies: Floats3
    blocks: Floats3  # [path, block]: its mean cost, then the first numbers of its last state
    bound: str | None  # what a cut-off cost is of the true one: lower, upper or neither

    @property
    def doubtful(self) -> np.ndarray:
        """The episodes that may look cheaper than they are."""
        return self.unfinished & (self.bound != "upper")


def score_of(costs: Floats2, doubtful: np.ndarray) -> Floats:
    """Mean costs, to rank policies by. One that leaves episodes in doubt comes after all others."""
    return np.where(doubtful.any(axis=-1), UNFINISHED * doubtful.mean(axis=-1), costs.mean(axis=-1))


class Sampler:
    """Plays one policy, under any parameters."""

    def __init__(
        self,
        model: ModelBase,
        policy: Policy,
        dynamics: Dynamics | None = None,
        step: Closure | None = None,
    ) -> None:
        self.model, self.policy = model, policy
        first = new_simulation(model, policy, 0, dynamics=dynamics, step=step)
        first.stop_at_end = True
        threads = 1 if policy.in_python else thread_count()
        self._sims = [first, *(copy.deepcopy(first) for _ in range(threads - 1))]
        # Kept between calls: a new thread can wait milliseconds for a core of its own.
        self._pool = ThreadPoolExecutor(threads)

    def _rows(self, parameters: np.ndarray | None) -> Floats2:
        """Padded as the policy's own are."""
        own = self.policy.parameters
        given = np.array(own if parameters is None else parameters, float, ndmin=2)
        rows = zeros((len(given), len(own)))
        rows[:, : given.shape[1]] = given
        return rows

    def __call__(
        self,
        key: int,
        paths: int,
        window: Window,
        parameters: np.ndarray | None = None,
        *,
        first: int = 0,
        watch: int = 0,
        label: str | None = None,
    ) -> Sample:
        """Paths from number `first` on. `watch` is 1 for blocks' costs, and 2 for states too."""
        rows = self._rows(parameters)
        shape, block = (len(rows), paths), max(window.steps // BLOCKS, 1)
        if len(rows) * paths > limits.ARRAY_CELLS:
            raise InputError(f"paths: {paths:,} for each of {len(rows):,} policies is too many")
        numbers = min(self.model.state_size, _WATCHED_NUMBERS) * (watch > 1)
        work = kernels.Paths(
            parameters=rows,
            costs=zeros(shape),
            lengths=zeros(shape, np.int64),
            ended=zeros(shape, np.int64),
            tallies=zeros((*shape, len(self._sims[0].dynamics.tally))),
            blocks=zeros((min(paths, _WATCHED_PATHS) * bool(watch), BLOCKS, 1 + numbers)),
            claimed=zeros(1, np.int64),
            first=first,
            block=block,
            **vars(window),
        )
        for sim in self._sims:
            sim.key, sim.paid, sim.gained = key, False, False
            sim.notes_signs = self.model.episodic or window.discount < 1
        if self._is_worth_fusing(work.costs.size, window):
            work.quick = self._fused
        with bar(label, work.costs.size, "episodes" if self.model.episodic else "paths") as shown:
            (self._play_together if self.policy.in_python else self._play)(work, shown)
        work.blocks[..., 0] /= block
        per = 1 if self.model.episodic or window.discount < 1 else window.steps
        unfinished = (work.ended == 0) & self.model.episodic
        bound = self.bound() if unfinished.any() else None
        return Sample(
            work.costs / per, work.lengths, unfinished, work.tallies / per, work.blocks, bound
        )

    def _is_worth_fusing(self, paths: int, window: Window) -> bool:
        """By the work alone, never the clock: fused code may round differently."""
        features = self._sims[0].policy.features
        is_rule = not (features.encode or features.load or self.policy.in_python)
        is_long = paths * (window.steps + window.warmup) >= _WORTH_FUSING  # unless episodes end
        return is_rule and is_long and window.discount == 1 and not self.model.episodic

    @cached_property
    def _fused(self) -> Closure | None:
        return fused(loop.advance, self._sims[0], types.int64, most_text=600_000, steady=_STEADY)

    def scores(
        self, key: int, paths: int, window: Window, parameters: np.ndarray, label: str | None = None
    ) -> Floats:
        """To rank the rows by. One that finishes none of its first episodes plays no more."""
        result, rows = np.full(len(parameters), UNFINISHED), np.arange(len(parameters))
        if self.model.episodic and paths > 4 * _FIRST_EPISODES:
            trial = self(key, _FIRST_EPISODES, window, parameters)
            rows = rows[~trial.doubtful.all(axis=1)]
        sample = self(key, paths, window, parameters[rows], label=label)
        result[rows] = score_of(sample.costs, sample.doubtful)
        return result

    @cached_property
    def lasts_long(self) -> bool:
        """Whether two of a few trial episodes do."""
        trial = self(stream_key(0, "timescale"), _FIRST_EPISODES, Window(LONG_EPISODE))
        return bool(trial.unfinished.sum() >= 2)

    @cached_property
    def _walk(self) -> loop.Simulation:
        return random_walk(self.model, _WALK_STEPS, with_states=False)

    def bound(self) -> str:
        """From the signs of the last call's costs, and of a random walk's, which ends often."""
        sims = (*self._sims, self._walk)
        paid, gained = any(sim.paid for sim in sims), any(sim.gained for sim in sims)
        return "neither" if paid == gained else "lower" if paid else "upper"

    def _play(self, work: kernels.Paths, progress: Any) -> None:
        calls = [partial(kernels.play, sim, work) for sim in self._sims]
        self._on_threads(calls, work.lengths, progress)

    def _on_threads(self, calls: list[Any], done: np.ndarray, progress: Any) -> None:
        """A call for each simulation. A path's place in `done` is 0 until it has been played."""

        def play(sim: loop.Simulation, call: Any) -> None:
            with kernel_errors(sim):
                call()

        # Compile here, where Ctrl-C is heard, and not on the threads.
        self._sims[0].halt[0] = 1
        calls[0]()
        for sim in self._sims:
            sim.halt[0] = 0
        running: set[Any] = set()
        try:
            running = {
                self._pool.submit(play, *each) for each in zip(self._sims, calls, strict=True)
            }
            while running:
                finished, running = wait(running, 0.1)
                progress.update(np.count_nonzero(done) - progress.n)
                for each in finished:
                    each.result()
        finally:
            for sim in self._sims:
                sim.halt[0] = 1
            wait(running)

    def _play_together(self, work: kernels.Paths, progress: Any) -> None:
        sim, decide, paths = self._sims[0], self.policy.in_python, work.costs.shape[1]
        follower: Any = sim.policy.candidates.data
        follower.decide = None
        assert decide
        for first in range(0, paths, _TOGETHER):
            count = min(_TOGETHER, paths - first)
            together = kernels.Lockstep(
                states=zeros((count, self.model.state_size)),
                actions=zeros((count, len(follower.action))),
                days=zeros(count, np.int64),
                columns=np.arange(first, first + count),
                action=follower.action,
            )
            with kernel_errors(sim):
                kernels.begin_together(sim, work, together)
                while count:
                    states = self.model.to_public_states(together.states[:count])
                    together.actions[:count] = decide(states)
                    going = kernels.step_together(sim, work, together, count)
                    progress.update(count - going)
                    count = going
