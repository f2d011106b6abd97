"""TD(λ) against MushroomRL, simulation against NumPy and DynaPlex, and users' code against ours."""

import importlib.util
import math
import os
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastndp
from bench.baselines import retailer_numpy
from bench.timing import Ours, Row, Timed, interleave, prepared, require, row, seconds
from fastndp.core.estimate import Estimate
from fastndp.core.simulation import new_log

_OWN_LOST_SALES = Path(__file__).parents[1] / "examples" / "lost_sales.py"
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
        np.savez(file, controls=job.model.layout.max_candidates, **replay)
        for form, name in _MUSHROOM_FORMS.items():
            mine, theirs = _mushroom(python, file, form, ours, rounds)
            rows.append(row(_TD, mine, name, theirs, 500, note="SARSA(λ); it simulates nothing"))
    return rows


def simulation(rounds: int, steps: int) -> Row:
    model, levels = fastndp.Retailer(), (250, 22)
    policy = fastndp.baseline(model, levels)
    ours = Timed(lambda: fastndp.evaluate(model, policy, paths=_PATHS, steps=steps))
    peer = Timed(lambda: Estimate(retailer_numpy.simulate(model, levels, _PATHS, steps)))
    ours()
    days = _PATHS * (steps + model.warmup)
    mine, theirs = (each / days for each in interleave(ours, peer, rounds=rounds))
    (mean, se), (their_mean, their_se) = ours.result, peer.result
    require(abs(mean - their_mean) < 4 * math.hypot(se, their_se), "the s-type policy's cost")
    note = f"costs {mean:.1f} ± {se:.1f} and {their_mean:.1f} ± {their_se:.1f}"
    work = f"a day of a fixed retailer policy, of {days:,}"
    return row(work, mine, "NumPy, 1,000 paths", theirs, 6, note=note)


def dynaplex_rows(rounds: int, steps: int) -> list[Row]:
    """Each side compiles before it is timed. DynaPlex caps its orders, so its cost is its own."""
    work, warmup = f"a day of a fixed lost-sales policy, of {100 * steps:,}", 100
    if not importlib.util.find_spec("dynaplex"):
        return [{"work": work, "note": "skipped: pip install dynaplex"}]
    import dynaplex
    from dynaplex.modelling import DiscreteDist
    from dynaplex.models.lost_sales import BaseStockPolicy, LostSalesMDP

    mdp = LostSalesMDP(p=9.0, h=1.0, leadtime=4, demand_dist=DiscreteDist.poisson(5.0))
    sizes = {"number_of_trajectories": 100, "warmup_time": warmup, "horizon": steps}
    comparer = dynaplex.PolicyComparer(mdp, workers=1, checks=False, **sizes)
    peer, rows = Timed(partial(comparer.assess, BaseStockPolicy(mdp, 28))), []
    own = runpy.run_path(str(_OWN_LOST_SALES))["model"]
    for name, model, target in (("", fastndp.LostSales(), 3), (", a user's copy", own, 2)):
        policy = fastndp.baseline(model, [28])
        ours = Timed(partial(fastndp.evaluate, model, policy, paths=100, steps=steps))
        first, _ = ours(), peer()
        mine, theirs = (each / (100 * steps) for each in interleave(ours, peer, rounds=rounds))
        note = f"costs {ours.result.mean:.3f} and {peer.result.mean:.3f}; first call {first:.2f} s"
        rows.append(row(work + name, mine, "DynaPlex", theirs, target, note=note))
    return rows


def own_model(rounds: int) -> Row:
    """Default training of examples/lost_sales.py, which uses the public interface alone."""
    built_in, own = fastndp.LostSales(), runpy.run_path(str(_OWN_LOST_SALES))["model"]
    compiling = seconds(own.check)
    sides = [Timed(lambda m=model: fastndp.train(m)) for model in (own, built_in)]  # type: ignore[misc]
    for side in sides:
        side()
    mine, theirs = interleave(*sides, rounds=rounds)
    best = fastndp.solve(built_in).cost
    gaps = [fastndp.exact_cost(built_in, side.result.policy.__call__) / best - 1 for side in sides]
    require(max(gaps) < 1e-4, "the learned policies' costs")
    note = f"{gaps[0]:.4%} and {gaps[1]:.4%} above the optimum; first {compiling:.1f} s to compile"
    return row("train a user's own lost sales", mine, "the built-in", theirs, 1 / 1.3, note=note)


def own_policy(rounds: int) -> Row:
    model = fastndp.LostSales()
    policies = (lambda state: max(28 - state.sum(), 0), fastndp.baseline(model, [28]))
    sides = [
        Timed(lambda p=policy: fastndp.evaluate(model, p, steps=100_000)) for policy in policies
    ]  # type: ignore[misc]
    for side in sides:
        side()
    mine, theirs = (each / 1e7 for each in interleave(*sides, rounds=rounds))
    require(sides[0].result.mean == sides[1].result.mean, "the two base-stock policies' costs")
    return {
        **row("a day of a user's base-stock policy", mine, "the built-in", theirs, 0),
        "target": None,
    }


def run(quick: bool) -> list[Row]:
    rounds = 2 if quick else 5
    fixed = [simulation(rounds, steps) for steps in (1000, 10_000)]
    fixed += [each for steps in (10_000, 100_000) for each in dynaplex_rows(rounds, steps)]
    return [*td(rounds), *fixed, own_model(min(rounds, 3)), own_policy(rounds)]
