"""Exact solving against QuantEcon and mdpsolver, on one core: `python -m bench exact`."""

import importlib.util
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import psutil
from scipy.sparse import csr_matrix

from bench import exact_peers as peers
from bench.timing import Row, interleave, require, row, seconds
from fastndp import LostSales, Machines
from fastndp.exact import Solution, solve, solve_arrays

DISCOUNT, TOLERANCE = 0.99, 1e-8
PEERS = {"quantecon": peers.quantecon_solver, "mdpsolver": peers.mdpsolver_solver}
Source = LostSales | Machines | peers.Pairs


def _pairs(source: Source) -> peers.Pairs:
    if isinstance(source, peers.Pairs):
        return source
    if isinstance(source, LostSales):
        return peers.lost_sales_pairs(source)
    return peers.machines_pairs(source)


def _random_pairs(states: int, actions: int, successors: int) -> peers.Pairs:
    rng, rows = np.random.default_rng(1), states * actions
    chances = rng.dirichlet(np.ones(successors), rows).ravel()
    columns = rng.integers(states, size=len(chances))
    matrix = csr_matrix((chances, columns, np.arange(rows + 1) * successors), (rows, states))
    matrix.sum_duplicates()
    return peers.Pairs(rng.random(rows), matrix, *np.divmod(np.arange(rows), actions))


def _ours(source: Source) -> Solution[Any]:
    settings: dict[str, Any] = {"discount": DISCOUNT, "tolerance": TOLERANCE, "progress": False}
    if isinstance(source, peers.Pairs):
        return solve_arrays(source.costs, source.transitions, states=source.states, **settings)
    return solve(source.with_keys({}), **settings)  # a new model, with nothing cached


def _theirs(peer: str, source: Source, error: float) -> float:
    return PEERS[peer](_pairs(source), DISCOUNT, error)()


def _peak_megabytes(peer: str | None, source: LostSales | Machines, error: float) -> float:
    """In a new process, after a tiny problem has loaded all the code."""
    work = _ours if peer is None else partial(_theirs, peer, error=error)
    work(source.with_keys({"lead_time" if isinstance(source, LostSales) else "machines": 2}))
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.0002):
            peak = max(peak, process.memory_info().rss)

    sys.setswitchinterval(0.0002)
    watcher = threading.Thread(target=watch)
    watcher.start()
    work(source)
    done.set()
    watcher.join()
    return (peak - before) / 1e6


def _memory(peer: str | None, source: LostSales | Machines, error: float) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_peak_megabytes, peer, source, error).result()


def _race(work: str, source: Source, target: float, rounds: int) -> Row:
    """Against the faster peer, which is charged for building a model's matrices."""
    ours = _ours(source)
    error, pairs = TOLERANCE * abs(ours.cost), _pairs(source)
    solvers = {
        name: prepare(pairs, DISCOUNT, error)
        for name, prepare in PEERS.items()
        if importlib.util.find_spec(name)
    }
    once = {}
    for name, solver in solvers.items():
        began = time.process_time()
        require(abs(solver() - ours.cost) <= 4 * error, f"{work}, by {name}")
        once[name] = time.process_time() - began
    # A peer that is far behind is not worth the wait of further rounds.
    solvers = {name: solvers[name] for name in once if once[name] < min(once.values()) + 10}
    sides: list[Callable[[], Any]] = [partial(_ours, source), partial(_pairs, source)]
    sides += solvers.values()
    timers = (partial(seconds, side, time.process_time) for side in sides)
    our_time, building, *solving = interleave(*timers, rounds=rounds)
    if not solvers:
        return {"work": work, "ours": our_time, "note": "no peer is installed"}
    times = once | dict(zip(solvers, solving, strict=True))
    theirs = {name: building + each for name, each in times.items()}
    peer = min(theirs, key=theirs.__getitem__)
    result = row(work, our_time, peer, theirs[peer], target, peers=theirs)
    if not isinstance(source, peers.Pairs):
        mine, other = _memory(None, source, error), _memory(peer, source, error)
        note = f"{mine:.1f} MB against {other:.1f} MB above imports (target: half)"
        result |= {"our_mb": mine, "their_mb": other, "note": note}
    return result


def _line(machines: int) -> Row:
    began = time.process_time()
    solution = solve(Machines(machines=machines), progress=False)
    return {
        "work": f"solve {machines} machines, average cost",
        "ours": time.process_time() - began,
        "note": f"{solution.state_count:,} states, cost {solution.cost:.6f}",
    }


def run(quick: bool) -> list[Row]:
    """Times are CPU seconds. A quick run has smaller problems, which its rows name."""
    machines, states, rounds = (5, 10_000, 3) if quick else (6, 100_000, 5)
    lost_sales = LostSales(lead_time=4, shortage_cost=19)
    races: list[tuple[str, Source, float]] = [
        ("solve lost sales, lead time 4", lost_sales, 3),
        (f"solve {machines} machines", Machines(machines=machines), 3),
        ("solve sparse matrices: lost sales", _pairs(lost_sales), 1),
        ("solve sparse matrices: 5 machines", _pairs(Machines(machines=5)), 1),
        (f"solve sparse matrices: random, {states:,} states", _random_pairs(states, 8, 8), 1),
    ]
    rows = [_race(*each, rounds) for each in races]
    return rows + [_line(count) for count in ((7,) if quick else (8, 9))]
