"""Interleaved timing, and the rows that every section returns."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.report import Row
from fastndp.core.failures import kernel_errors
from fastndp.core.simulation import fused_advance
from fastndp.errors import DivergedError
from fastndp.runs.execution import plan
from fastndp.training import pipeline
from fastndp.training.linear import LinearLearning
from fastndp.training.state import Training
from fastndp_kernels.engine import loop

Timer = Callable[[], float]  # does some work, and returns its seconds a unit

wall = time.perf_counter
SHORT_BASELINE = {"search": "pattern", "steps": 2000}  # tuning it is not what is timed


def row(work: str, ours: float, peer: str, theirs: float, target: float, **more: Any) -> Row:
    """The target is met if `ratio`, their time over ours, reaches it."""
    times = {"ours": ours, "peer": peer, "theirs": theirs}
    return {"work": work, **times, "ratio": theirs / ours, "target": target, **more}


def interleave(
    *timers: Timer, rounds: int, summary: Callable[[Any], float] = statistics.median
) -> list[float]:
    """Each side's median. They take turns, so that a noisy spell falls on all."""
    times = [[timer() for timer in timers] for _ in range(rounds)]
    return [summary(column) for column in zip(*times, strict=True)]


def seconds(work: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> float:
    began = clock()
    work()
    return clock() - began


@dataclass
class Timed:
    """A timer that keeps the last result, for comparing answers."""

    work: Callable[[], Any]
    clock: Callable[[], float] = time.process_time
    result: Any = None

    def __call__(self) -> float:
        return seconds(lambda: setattr(self, "result", self.work()), self.clock)


def paced(advance: Callable[[int], Any], duration: float, least: int = 1) -> Timer:
    """Warms `advance(count)` up, and times as many units as take about `duration` of CPU."""
    advance(1)
    count = least

    def timer() -> float:
        return seconds(lambda: advance(count)) / count

    while (each := timer()) * count < duration / 4:
        count *= 3
    count = least * max(1, round(duration / each / least))
    return timer


def prepared(target: Any, **settings: Any) -> Training:
    """A run that is ready to learn."""
    job = plan(target, {"baseline": SHORT_BASELINE, **settings}).training
    pipeline.prepare(job)
    return job


class Ours:
    """The loop that `fastndp train` runs: at first, or once it is fused."""

    def __init__(self, job: Training, duration: float, least: int = 1, fused: bool = False) -> None:
        self.sim = LinearLearning(job).sim
        advance = fused_advance(self.sim) if fused else loop.advance
        self.timer = paced(lambda count: advance(self.sim, count), duration, least)

    @property
    def candidates(self) -> float:
        return self.sim.listed / self.sim.time


def loop_row(work: str, target: Any, duration: float, **settings: Any) -> Row:
    """The time of a transition."""
    job = prepared(target, **settings)
    # Shorter than a block, a timing would miss the solve.
    least = getattr(job.settings.learner, "block", 1)
    try:
        with kernel_errors():
            ours = Ours(job, duration, least)
            (each,) = interleave(ours.timer, rounds=3)
    except DivergedError:
        return {"work": work, "note": "diverged"}
    note = f"{job.value.size:,} features, {ours.candidates:.1f} candidates a step"
    return {"work": work, "ours": each, "candidates": ours.candidates, "note": note}


def require(same: Any, what: str) -> None:
    if not same:
        raise AssertionError(f"a check failed: {what}")
