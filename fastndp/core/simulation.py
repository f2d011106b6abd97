"""Set the loop up, and run it on all cores."""

import copy
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy, kernel_errors
from fastndp.errors import InputError
from fastndp.support import limits
from fastndp.support.progress import bar, thread_count
from fastndp_kernels.engine import interfaces, loop
from fastndp_kernels.engine import paths as trials
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats2, Floats3, Ints2, zeros
from fastndp_kernels.lowlevel.structs import Closure

_CHUNK_SECONDS = 0.1


def stream_key(seed: int, purpose: str, index: int = 0) -> int:
    """Each purpose has its own random numbers, so evaluation never meets those of training."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))


def new_log(model: ModelBase, rows: int, with_states: bool = True) -> loop.Log:
    widths = (model.state_size, model.layout.post_size) if with_states else (0, 0)
    return loop.Log(
        states=zeros((rows, widths[0])), posts=zeros((rows, widths[1])), costs=zeros(rows)
    )


def _no_learning() -> loop.Learning:
    return loop.Learning(
        features=interfaces.Features(),
        transition=interfaces.Transition(phi=zeros(0), phi_next=zeros(0)),
        weights=zeros(0),
        restart_states=zeros((0, 0)),
    )


def new_simulation(
    model: ModelBase,
    policy: Policy,
    key: int,
    *,
    explore: Closure | None = None,
    learning: loop.Learning | None = None,
    log: loop.Log | None = None,
    step: Closure | None = None,
) -> loop.Simulation:
    """The loop at the start of path 0. `step` replaces the model's own."""
    dynamics = model.dynamics()
    shared: dict[int, Any] = {}  # a feature map's step reuses the work of its scoring
    dynamics.step = copy.deepcopy(step, shared) or dynamics.step
    sim = loop.Simulation(
        dynamics=dynamics,
        policy=policy.kernel(shared),
        learning=learning or _no_learning(),
        log=log or new_log(model, 0),
        state=zeros(model.state_size),
        rng=Stream(),
        halt=zeros(1, np.int64),
        explore=explore,
        key=key,
    )
    with kernel_errors():
        loop.begin_path(sim, 0)
    return sim


class Pace:
    """Cuts a long run into calls of about a tenth of a second."""

    def __init__(self) -> None:
        self._chunk = 1

    def advance(self, sim: loop.Simulation, until: int) -> Iterator[int]:
        """Yields the transitions made by each call."""
        while sim.time < until:
            count, began = min(self._chunk, until - sim.time), time.perf_counter()
            with kernel_errors():
                loop.advance(sim, count)
            rate = count / max(time.perf_counter() - began, 1e-9)
            self._chunk = max(1, min(8 * self._chunk, int(rate * _CHUNK_SECONDS)))
            yield count


def run_to(sim: loop.Simulation, until: int, label: str | None = None) -> None:
    with bar(label, until, "transitions", sim.time) as progress:
        for count in Pace().advance(sim, until):
            progress.update(count)


@dataclass(frozen=True)
class Sample:
    """A row for each parameter vector and a column for each path."""

    costs: Floats2  # mean cost a step, or an episode's total
    lengths: Ints2
    ended: Ints2
    tallies: Floats3  # likewise


class Sampler:
    """Plays one policy, under any parameters, on common random numbers."""

    def __init__(self, model: ModelBase, policy: Policy, step: Closure | None = None) -> None:
        self._model, self._parameters = model, policy.parameters
        first = new_simulation(model, policy, 0, step=step)
        first.stop_at_end = True
        self._sims = [first, *(copy.deepcopy(first) for _ in range(thread_count() - 1))]
        # Kept between calls: a new thread can wait milliseconds for a core of its own.
        self._pool = ThreadPoolExecutor(len(self._sims))

    def __call__(
        self,
        key: int,
        paths: int,
        steps: int,
        parameters: np.ndarray | None = None,
        label: str | None = None,
    ) -> Sample:
        """`steps` is a path's length after its warm-up, or the most that an episode may last."""
        rows = np.array(self._parameters if parameters is None else parameters, float, ndmin=2)
        padded = np.zeros((len(rows), len(self._parameters)))
        padded[:, : rows.shape[1]] = rows
        shape = (len(rows), paths)
        if len(rows) * paths > limits.ARRAY_CELLS:
            raise InputError(f"paths: {paths:,} for each of {len(rows):,} policies is too many")
        work = trials.Paths(
            parameters=padded,
            costs=zeros(shape),
            lengths=zeros(shape, np.int64),
            ended=zeros(shape, np.int64),
            tallies=zeros((*shape, len(self._sims[0].dynamics.tally))),
            claimed=zeros(1, np.int64),
            warmup=self._model.warmup,
            steps=steps,
        )
        self._play(work, key, label)
        if not self._model.episodic and work.ended.any():
            raise InputError("step() ended an episode: build the model with episodic=True")
        per = 1 if self._model.episodic else steps
        return Sample(work.costs / per, work.lengths, work.ended, work.tallies / per)

    def _play(self, work: trials.Paths, key: int, label: str | None) -> None:
        # Compile here, where Ctrl-C is heard, and not on the threads.
        self._sims[0].halt[0] = 1
        trials.play(self._sims[0], work)
        for sim in self._sims:
            sim.key, sim.halt[0] = key, 0
        unit = "episodes" if self._model.episodic else "paths"
        running: set[Future[None]] = set()
        with bar(label, work.costs.size, unit) as progress, kernel_errors():
            try:
                running = {self._pool.submit(trials.play, sim, work) for sim in self._sims}
                while running:
                    finished, running = wait(running, _CHUNK_SECONDS)
                    progress.update(np.count_nonzero(work.lengths) - progress.n)
                    for each in finished:
                        each.result()
            finally:
                for sim in self._sims:
                    sim.halt[0] = 1
                wait(running)
