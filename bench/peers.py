"""TD(λ) against MushroomRL, simulation against NumPy, and a user's model against the built-in."""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import fastndp
from bench.baselines import own_lost_sales, retailer_numpy
from bench.timing import Ours, Row, Timed, interleave, prepared, require, row
from fastndp.core.estimate import Estimate
from fastndp.core.simulation import new_log
from fastndp.runs.execution import plan

_MUSHROOM = Path(__file__).parent / "baselines" / "td_mushroom.py"
_MUSHROOM_FORMS = {
    "own": "MushroomRL, its fastest Gaussians",
    "vectorised": "MushroomRL, features vectorised by us",
}
_TD = "TD(λ), the paper's features and controls"
_PATHS = 1000


def _mushroom(python: str, file: Path, form: str, ours: Ours, rounds: int) -> list[float]:
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {**os.environ, "PYTHONPATH": "", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen([python, _MUSHROOM, file, form], env=environment, **pipes) as peer:

        def timer() -> float:
            print(400, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())  # type: ignore[union-attr]

        return interleave(ours.timer, timer, rounds=rounds)


def td(rounds: int) -> list[Row]:
    python = os.environ.get("MUSHROOM_PYTHON", sys.executable)
    finding = "import importlib.util as u; exit(not u.find_spec('mushroom_rl'))"
    if subprocess.run([python, "-c", finding]).returncode:
        return [{"work": _TD, "note": "skipped: set MUSHROOM_PYTHON to a Python with mushroom-rl"}]
    job = prepared("paper", learner={"kind": "td", "trace_decay": 0.8})
    ours, rows = Ours(job, 0.2), []
    log = ours.sim.log = new_log(job.model, 1000)
    while log.count < len(log.costs):
        ours.timer()
    with tempfile.TemporaryDirectory() as folder:
        file, fitted = Path(folder, "replay.npz"), job.record.features[0]
        replay = {"states": log.states, "costs": log.costs, **fitted}
        np.savez(file, allow_pickle=False, controls=job.model.layout.max_candidates, **replay)
        for form, name in _MUSHROOM_FORMS.items():
            mine, theirs = _mushroom(python, file, form, ours, rounds)
            rows.append(row(_TD, mine, name, theirs, 500, note="SARSA(λ); it simulates nothing"))
    return rows


def simulation(rounds: int) -> Row:
    model, levels, steps = fastndp.Retailer(), (250, 22), 1000
    policy = fastndp.baseline(model, levels)
    ours = Timed(lambda: fastndp.evaluate(model, policy, paths=_PATHS, steps=steps))
    peer = Timed(lambda: Estimate(retailer_numpy.simulate(model, levels, _PATHS, steps)))
    ours()
    days = _PATHS * (steps + model.warmup)
    mine, theirs = (each / days for each in interleave(ours, peer, rounds=rounds))
    (mean, se), (their_mean, their_se) = ours.result, peer.result
    require(abs(mean - their_mean) < 4 * math.hypot(se, their_se), "the s-type policy's cost")
    note = f"costs {mean:.1f} ± {se:.1f} and {their_mean:.1f} ± {their_se:.1f}"
    return row("a day of a fixed retailer policy", mine, "NumPy, 1,000 paths", theirs, 3, note=note)


def own_model(rounds: int) -> Row:
    """The built-in's default features know its demand law, so both use ones that any model can."""
    built_in = fastndp.LostSales()
    own = own_lost_sales.copy_of(built_in)
    chosen = {"features": "polynomial", "transitions": 500_000, "search": {"generations": 10}}
    settings = plan(built_in, chosen).settings.table()
    began = time.process_time()
    own.check()
    compiling = time.process_time() - began
    sides = [Timed(lambda m=model: fastndp.train(m, **settings)) for model in (own, built_in)]  # type: ignore[misc]
    sides[1]()
    mine, theirs = interleave(*sides, rounds=rounds)
    first, second = (side.result.report for side in sides)
    require(abs(first["cost"] - second["cost"]) < first["cost_se"], "the learned policies' costs")
    note = f"costs {first['cost']:.4f} and {second['cost']:.4f}; first {compiling:.1f} s to compile"
    return row("train a user's own lost sales", mine, "the built-in", theirs, 1 / 1.3, note=note)


def run(quick: bool) -> list[Row]:
    rounds = 2 if quick else 5
    return [*td(rounds), simulation(rounds), own_model(min(rounds, 3))]
