"""Two cores against one, by the wall clock."""

from collections.abc import Callable
from functools import partial
from typing import Any

import fastndp
from bench.timing import SHORT_BASELINE, Row, Timed, interleave, prepared, require, row, wall
from fastndp.support.machine import cores
from fastndp.support.progress import working
from fastndp.training.linear import LinearLearning
from fastndp.training.search import run_search


def _two_against_one(work: str, function: Callable[[int], Any], rounds: int) -> Row:
    two, one = (Timed(partial(function, count), wall) for count in (2, 1))
    mine, theirs = interleave(two, one, rounds=rounds)
    require(two.result == one.result, work)
    return row(work, mine, "one", theirs, 1.8, note="same results")


def run(quick: bool) -> list[Row]:
    if cores() < 2:
        return [{"work": "two cores", "note": "skipped: this process may use only one"}]
    job = prepared("retailer", transitions=100_000, search={"generations": 3 if quick else 6})
    LinearLearning(job).run()
    policy, rounds = job.greedy(job.record.kept_weights), 2 if quick else 3

    def evaluate(threads: int) -> float:
        return fastndp.evaluate(job.model, policy, threads=threads).mean

    def search(threads: int) -> bytes:
        job.record.search_scale = None
        with working(threads=threads):
            run_search(job)
        return job.record.searched_weights.tobytes()

    settings: dict[str, Any] = {
        "transitions": 500_000,
        "baseline": SHORT_BASELINE,
        "evaluation": {"paths": 10},
    }

    def sweep(workers: int) -> list[Row]:
        result = fastndp.sweep("paper", seeds=4 if quick else 8, workers=workers, **settings)
        require(not result.failed, "a run of the sweep failed")
        return result.rows

    fastndp.train("paper", **{**settings, "transitions": 10})  # so that no worker compiles
    evaluate(1)
    return [
        _two_against_one("evaluation on two cores", evaluate, rounds),
        _two_against_one("policy search on two cores", search, rounds),
        _two_against_one("a sweep on two workers, their start included", sweep, 1),
    ]
