"""Set the loop up, and run it."""

import copy
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numba import types

from fastndp.core.failures import kernel_errors
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.errors import RunError
from fastndp.support.progress import bar
from fastndp_kernels.engine import exploration, interfaces, loop
from fastndp_kernels.engine.schedule import Schedule
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import zeros
from fastndp_kernels.lowlevel.fusing import fused
from fastndp_kernels.lowlevel.structs import Closure

_CHUNK_SECONDS = 0.1


def stream_key(seed: int, purpose: str, index: int = 0) -> int:
    """Each purpose has its own random numbers, so evaluation never meets those of training."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))


def new_log(model: ModelBase, rows: int, with_states: bool = True) -> loop.Log:
    widths = (model.state_size, model.layout.post_size, model.layout.label_size)
    states, posts, actions = (zeros((rows, width * with_states)) for width in widths)
    return loop.Log(states=states, posts=posts, actions=actions, costs=zeros(rows))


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
    dynamics: interfaces.Dynamics | None = None,
    step: Closure | None = None,
) -> loop.Simulation:
    """The loop at the start of path 0. `step` replaces that of the dynamics."""
    dynamics = dynamics or model.dynamics()
    shared: dict[int, Any] = {}  # a feature map's step reuses the work of its scoring
    dynamics.step = copy.deepcopy(step, shared) or dynamics.step
    kernel, layout = policy.kernel(shared), model.layout
    if explore:  # it lists this model's candidates, and the policy may be made for fewer
        rows, most = len(kernel.menu.posts), kernel.menu.capacity
        if rows < layout.max_rows or most < layout.max_candidates:
            rows, most = max(rows, layout.max_rows), max(most, layout.max_candidates)
            kernel.menu = replace(layout, max_rows=rows, max_candidates=most).menu()
    sim = loop.Simulation(
        dynamics=dynamics,
        policy=kernel,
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


Kernel = Callable[[loop.Simulation, int], None]


def fused_advance(sim: loop.Simulation) -> Kernel:
    """`loop.advance`, compiled again for this simulation's parts and sizes."""
    code = fused(loop.advance, sim, types.int64, most_text=3_000_000)
    return partial(loop.advance_fused, loop.Fused(advance=code)) if code else loop.advance


class Pace:
    """Cuts long work into kernel calls of about a tenth of a second, so that Ctrl-C is heard."""

    def __init__(self) -> None:
        self._chunk = 1

    def call(self, work: Callable[[int], int]) -> int:
        """`work` does at most so many units, and returns how many."""
        began = time.perf_counter()
        done = work(self._chunk)
        rate = done / max(time.perf_counter() - began, 1e-9)
        self._chunk = max(1, min(8 * self._chunk, int(rate * _CHUNK_SECONDS)))
        return done

    def advance(
        self, sim: loop.Simulation, until: int, kernel: Kernel = loop.advance
    ) -> Iterator[int]:
        """Yields the transitions made by each call."""

        def work(most: int) -> int:
            before = sim.time
            with kernel_errors(sim):
                kernel(sim, min(most, until - before))
            return sim.time - before

        while sim.time < until and not (sim.ended and sim.stop_at_end):
            yield self.call(work)


def run_to(sim: loop.Simulation, until: int, label: str | None = None) -> None:
    with bar(label, until, "transitions", sim.time) as progress:
        for count in Pace().advance(sim, until):
            progress.update(count)


def random_walk(model: ModelBase, steps: int, with_states: bool = True) -> loop.Simulation:
    """A logged run of random candidates, always the same. It stops early if the model fails."""
    always = Schedule(start=1.0, end=1.0, scale=1.0, power=1.0)
    rule = exploration.MenuRule(amount=always, candidates=model.candidates())
    steps = min(steps, 2**22 // model.state_size + 1) if with_states else steps
    sim = new_simulation(
        model,
        Policy.from_parts(model, "random", model.candidates()),
        stream_key(0, "walk"),
        explore=Closure(exploration.epsilon_greedy, rule),
        log=new_log(model, steps, with_states),
    )
    sim.notes_signs = True
    with suppress(RunError):  # no sensible policy need come where this one does
        run_to(sim, steps)
    return sim
