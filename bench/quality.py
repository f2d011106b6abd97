"""Regenerate the tables of docs/results.md: python -m bench.quality [SECTION ...]

Every run has default settings. Times are from command to result, warm, on all cores.
"""

import functools
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastndp
from fastndp.core.estimate import Estimate
from fastndp.core.sampling import Sampler, Window
from fastndp.core.simulation import stream_key
from fastndp.support.progress import working
from fastndp.support.text import with_error

FRESH_SEED = 2027  # of the evaluations here; training and selection have other streams
DT20 = [-2.68, 1.38, -2.41, -6.32, 2.03, -2.71, -0.43, -9.48, 0.89]  # Scherrer et al., 2015
# Deep Controlled Learning at lead times 6, 8 and 10 (Temizöz et al., from their published logs).
DEEP_CONTROLLED_LEARNING = {
    ("poisson", 4): (4.87, 4.95, 5.02),
    ("poisson", 9): (7.23, 7.49, 7.68),
    ("poisson", 19): (9.65, 10.18, 10.57),
    ("poisson", 39): (11.95, 12.81, 13.49),
    ("geometric", 4): (10.75, 10.84, 10.87),
    ("geometric", 9): (17.13, 17.48, 17.71),
    ("geometric", 19): (24.20, 25.07, 25.71),
    ("geometric", 39): (31.46, 33.05, 34.29),
}


@functools.cache
def _warm_up(target: str) -> None:
    fastndp.train(target, transitions=1000, search={"generations": 0}, evaluation={"paths": 2})


def train(target: str, seed: int, **keys: Any) -> tuple[fastndp.Run, float]:
    _warm_up(target)
    sets = [word for key, value in keys.items() for word in ("--set", f"model.{key}={value}")]
    with tempfile.TemporaryDirectory() as out:
        words = ["train", target, "--seed", str(seed), "--out", out, "--json", *sets]
        began = time.perf_counter()
        result = subprocess.run([sys.executable, "-m", "fastndp", *words], capture_output=True)
        seconds = time.perf_counter() - began
        if result.returncode:
            raise fastndp.RunError(f"{words}: {result.stderr.decode()}")
        assert json.loads(result.stdout)["seed"] == seed
        return fastndp.load(out), seconds


def row(*cells: Any) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*cells: str) -> str:
    return row(*cells) + "\n" + "|---" * len(cells) + "|"


def retailer() -> Iterator[str]:
    yield header(
        "problem",
        "storage",
        "s-type",
        *(f"seed {n}" for n in range(1, 6)),
        "s.e.",
        "time",
    )
    for charged, preset in itertools.product(
        ("end_of_day", "after_demand"), ("retailer", "retailer-46")
    ):
        runs, times = zip(
            *(train(preset, n, storage_charged=charged) for n in range(1, 6)), strict=True
        )
        reports = [run.evaluate(seed=FRESH_SEED, paths=400, steps=25_000) for run in runs]
        baseline = min(report["baseline_cost"] for report in reports)
        costs = (f"{report['cost']:.1f}" for report in reports)
        se = max(report["cost_se"] for report in reports)
        yield row(
            f"`{preset}`",
            charged,
            f"{baseline:.1f}",
            *costs,
            f"{se:.2f}",
            f"{max(times):.1f} s",
        )


def small() -> Iterator[str]:
    runs, times = zip(*(train("retailer-small", seed) for seed in range(1, 6)), strict=True)
    best = fastndp.solve(runs[0].model).cost
    gaps = (100 * (fastndp.exact_cost(run.model, run.policy) / best - 1) for run in runs)
    yield header("optimum", *(f"seed {n}" for n in range(1, 6)), "time")
    yield row(f"{best:.4f}", *(f"{gap:+.3f}%" for gap in gaps), f"{max(times):.1f} s")


def _lost_sales(lead_times: tuple[int, ...], judge: Any) -> Iterator[str]:
    yield header("demand, shortage cost", *(f"lead time {each}" for each in lead_times))
    gaps, times = [], []
    for demand, shortage in DEEP_CONTROLLED_LEARNING:
        cells = []
        for at, lead_time in enumerate(lead_times):
            run, seconds = train(
                "lost-sales", 1, demand=demand, shortage_cost=shortage, lead_time=lead_time
            )
            cost, reference = judge(run, DEEP_CONTROLLED_LEARNING[demand, shortage][at])
            gaps.append(100 * (cost / reference - 1))
            times.append(seconds)
            cells.append(f"{cost:.3f} ({gaps[-1]:+.3f}%)")
        yield row(f"{demand}, {shortage}", *cells)
    spread = f"Mean gap {np.mean(gaps):+.3f}%, largest {max(gaps):+.3f}%"
    yield f"\n{spread}; longest run {max(times):.1f} s."


def short_leads() -> Iterator[str]:
    def judge(run: fastndp.Run, published: float) -> tuple[float, float]:
        return fastndp.exact_cost(run.model, run.policy), fastndp.solve(run.model).cost

    return _lost_sales((2, 3, 4), judge)


def long_leads() -> Iterator[str]:
    def judge(run: fastndp.Run, published: float) -> tuple[float, float]:
        sampler, costs = Sampler(run.model, run.policy, run.model.mean_dynamics()), np.zeros(0)
        while not len(costs) or Estimate(costs).se > 0.0005 * costs.mean():
            # Each instance has its own demands, so that their errors average out.
            key = stream_key(FRESH_SEED, f"evaluation of {run.model}", len(costs))
            costs = np.append(costs, sampler(key, 100, Window(40_000, run.model.warmup)).costs)
        return costs.mean(), published

    return _lost_sales((6, 8, 10), judge)


def tetris() -> Iterator[str]:
    yield header("seed", "lines over 10,000 games", "baseline", "unfinished", "time")
    for seed in (1, 2, 3):
        run, seconds = train("tetris", seed)
        report = run.evaluate(seed=FRESH_SEED, paths=10_000)
        lines = f"{report['lines']:,.0f} ± {report['lines_se']:.0f}"
        yield row(
            seed, lines, f"{report['baseline_lines']:.1f}", report["unfinished"], f"{seconds:.0f} s"
        )


def _lines(found: Any, unit: float = 1) -> str:
    return with_error(found.mean / unit, found.se / unit)


def splitting() -> Iterator[str]:
    yield header("rows", "whole games", "lines", "by splitting", "standard errors apart")
    for height, games in ((10, 4000), (11, 2000), (12, 1500), (13, 1000), (14, 500)):
        model = fastndp.Tetris(height=height)
        policy, options = model.weighted_policy(DT20), {"seed": FRESH_SEED}
        whole = fastndp.evaluate(model, policy, paths=games, steps=10**9, **options)
        split = fastndp.evaluate(model, policy, splitting=True, steps=300_000, **options)
        apart = (split.mean - whole.mean) / math.hypot(split.se, whole.se)
        yield row(height, f"{games:,}", _lines(whole), _lines(split), f"{apart:+.1f}")


def full_board() -> Iterator[str]:
    model = fastndp.Tetris(height=20)
    yield header("policy", "million lines", "training")
    yield row("DT-20", _lines(fastndp.evaluate(model, model.weighted_policy(DT20)), 1e6), "")
    for seed in (1, 2, 3):
        run, seconds = train("tetris", seed, height=20)
        lines = with_error(run.report["lines"] / 1e6, run.report["lines_se"] / 1e6)
        yield row(f"seed {seed}", lines, f"{seconds / 60:.0f} min")


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.3g}")


def random_retailer(rng: np.random.Generator) -> dict[str, Any]:
    stores, mean = round(_log_uniform(rng, 1, 50)), _log_uniform(rng, 0.5, 100)
    std, delays = mean * _log_uniform(rng, 0.2, 3), rng.integers(0, 9, 2).tolist()
    daily = mean + 0.3 * std
    room = [_log_uniform(rng, low, 4) for low in (0.9, 0.8, 0.8)]  # from tight to loose
    return {
        "stores": stores,
        "warehouse_delay": delays[0],
        "store_delay": delays[1],
        "demand_mean": mean,
        "demand_std": round(std, 2),
        "production_capacity": math.ceil(room[0] * stores * daily),
        "warehouse_capacity": math.ceil(room[1] * stores * daily * (delays[0] + 1)),
        "store_capacity": math.ceil(room[2] * (daily * (delays[1] + 1) + std)),
        "wait_probability": round(rng.uniform(), 2),
        "special_delivery_cost": _log_uniform(rng, 0.5, 10),
        "shortage_cost": _log_uniform(rng, 15, 200),
        "warehouse_storage_cost": _log_uniform(rng, 0.5, 3),
        "store_storage_cost": _log_uniform(rng, 1, 5),
        "storage_charged": str(rng.choice(["end_of_day", "after_demand"])),
    }


def random_lost_sales(rng: np.random.Generator) -> dict[str, Any]:
    return {
        "lead_time": int(rng.integers(1, 9)),
        "demand": str(rng.choice(["poisson", "geometric"])),
        "demand_mean": _log_uniform(rng, 0.5, 100),
        "shortage_cost": _log_uniform(rng, 2, 100),
        "holding_cost": _log_uniform(rng, 0.3, 3),
    }


def unseen() -> Iterator[str]:
    quantiles = ("least", "lower quartile", "median", "upper quartile", "most")
    yield header("30 settings of", *quantiles, "baseline returned", "3 s.e. worse", "longest run")
    rng = np.random.default_rng(FRESH_SEED)
    for preset, draw in (("retailer", random_retailer), ("lost-sales", random_lost_sales)):
        runs, times = zip(*(train(preset, 1, **draw(rng)) for _ in range(30)), strict=True)
        reports = [run.report for run in runs]
        spread = np.quantile([100 * report["saving"] for report in reports], np.linspace(0, 1, 5))
        returned = sum(report["returned"] == "baseline" for report in reports)
        worse = sum(report["saving"] < -3 * report["saving_se"] for report in reports)
        yield row(
            f"`{preset}`", *(f"{q:.1f}%" for q in spread), returned, worse, f"{max(times):.0f} s"
        )


SECTIONS = (retailer, small, short_leads, long_leads, tetris, splitting, full_board, unseen)

if __name__ == "__main__":
    by_name = {section.__name__: section for section in SECTIONS}
    for name in sys.argv[1:] or by_name:
        print(f"\n## {name}\n")
        with working(progress=False):
            for line in by_name[name]():
                print(line, flush=True)
