"""Regenerate the tables of docs/benchmarks.md: python -m bench.field [SECTION ...] [--seeds 1,2]

Every run has default settings. A time is that of `train`, on all cores, with the kernels and the
model compiled.
"""

import itertools
import logging
import runpy
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy import sparse

import fastndp
from bench import problems
from bench.quality import FRESH_SEED, header, row
from fastndp.core.estimate import Estimate
from fastndp.core.sampling import Window
from fastndp.core.simulation import stream_key
from fastndp.models.benchmarks.perishable import DEMAND
from fastndp.support.progress import working
from fastndp.support.text import with_error

_RAW_LOST_SALES = Path(__file__).parents[1] / "examples" / "raw_lost_sales.py"
_CRISS_CROSS = {"IL": 0.671, "BL": 0.843, "IM": 2.084, "BM": 2.829, "IH": 9.970, "BH": 15.228}
Instance = tuple[str, Any, Callable[[], float]]  # its label, its model and its optimum


def timed(model: Any, seed: int) -> tuple[fastndp.Run, float]:
    model.check()
    began = time.perf_counter()
    return fastndp.train(model, seed=seed), time.perf_counter() - began


def solved(label: str, model: Any, like: Any = None) -> Instance:
    return label, model, lambda: fastndp.solve(like or model, tolerance=1e-7).cost


def dual_sourcing_instances() -> list[Instance]:
    return [
        solved(f"{top}, {lead}, {premium}", fastndp.benchmark("dual-sourcing", **keys))
        for top, lead, premium in itertools.product((4, 8), (2, 3, 4), (5, 10, 20))
        for keys in [{"max_demand": top, "lead_time": lead, "premium": premium}]
    ]


def perishable_optimum(life: int, lead_time: int, issuing: str, waste_cost: float) -> float:
    """Value iteration on the ageing of the stock alone, which `solve` would list for each order."""
    stock = np.indices((11,) * life).reshape(life, -1)
    costs, ageing = np.zeros(stock.shape[1]), sparse.csr_array((11**life, 11 ** (life - 1)))
    for demand, chance in enumerate(DEMAND):
        left, unmet = stock.copy(), np.full(stock.shape[1], demand)
        for days in range(life) if issuing == "fifo" else reversed(range(life)):
            left[days], unmet = np.maximum(left[days] - unmet, 0), np.maximum(unmet - left[days], 0)
        costs += chance * (5 * unmet + waste_cost * left[0] + left[1:].sum(axis=0))
        places = (np.arange(len(costs)), np.ravel_multi_index(left[1:], (11,) * (life - 1)))
        ageing += sparse.csr_array((np.full(len(costs), chance), places), ageing.shape)
    values = np.zeros((11**life, 11 ** (lead_time - 1)))
    while True:
        later = (ageing @ values.reshape(ageing.shape[1], -1)).reshape(*values.shape, 11)
        change = costs[:, None] + (later + 3 * np.arange(11)).min(axis=2) - values
        if np.ptp(change) < 1e-5:
            return float(change.mean())
        values += 0.8 * (change - change[0, 0])


def perishable_instances() -> list[Instance]:
    names = ("life", "lead_time", "issuing", "waste_cost")
    return [
        (
            ", ".join(map(str, keys)),
            fastndp.benchmark("perishable", **dict(zip(names, keys, strict=True))),
            lambda keys=keys: perishable_optimum(*keys),  # type: ignore[misc]
        )
        for keys in itertools.product((2, 3, 4, 5), (1, 2), ("fifo", "lifo"), (7, 10))
    ]


def lost_sales_instances() -> list[Instance]:
    make = runpy.run_path(str(_RAW_LOST_SALES))["make"]
    return [
        solved(f"{demand}, {shortage}, {lead}", make(**keys), fastndp.LostSales(**keys))
        for demand in ("poisson", "geometric")
        for shortage, lead in itertools.product((4, 9, 19, 39), (2, 3, 4))
        for keys in [{"demand": demand, "shortage_cost": shortage, "lead_time": lead}]
    ]


def gaps(instances: Iterable[Instance], seeds: list[int], listed: bool = True) -> Iterator[str]:
    yield header("instance", "optimum", *(f"seed {seed}" for seed in seeds), "time")
    found = []
    for label, model, optimum in instances:
        trained = model if listed else problems.without_outcomes(model)
        best, (runs, times) = optimum(), zip(*(timed(trained, n) for n in seeds), strict=True)
        costs = [fastndp.exact_cost(model, run.policy, tolerance=1e-7) for run in runs]
        found += (own := [100 * (cost - best) / abs(best) for cost in costs])
        yield row(label, f"{best:.4f}", *(f"{gap:z.3f}%" for gap in own), f"{max(times):.0f} s")
    mean, median = np.mean(found), np.median(found)
    yield f"\nMean {mean:z.3f}%, median {median:z.3f}%, most {max(found):z.3f}%."


def figures(
    instances: Iterable[tuple[str, Any, Any]], seeds: list[int], measure: Any
) -> Iterator[str]:
    yield header("instance", "reference", "baseline", *(f"seed {seed}" for seed in seeds), "time")
    for label, model, reference in instances:
        runs, times = zip(*(timed(model, seed) for seed in seeds), strict=True)
        baseline = with_error(*measure(runs[0], runs[0].baseline)) if runs[0].baseline else ""
        cells = (with_error(*measure(run, run.policy)) for run in runs)
        yield row(label, reference, baseline, *cells, f"{max(times):.0f} s")


def _steady_state(run: fastndp.Run, policy: fastndp.Policy) -> Estimate:
    """With the run's values as a control variate, which leaves the mean as it is."""
    is_slow = run.record.timescale > 1000
    paths, window = (32, Window(500_000, 100_000)) if is_slow else (16, Window(200_000, 10_000))
    sampler = run.training.judge(policy, run.value_weights)
    return Estimate(sampler(stream_key(FRESH_SEED, "evaluation"), paths, window).costs[0])


def _episodes(paths: int) -> Any:
    return lambda run, policy: fastndp.evaluate(run.model, policy, seed=FRESH_SEED, paths=paths)


def _ten() -> list[Instance]:
    return [solved(model.name, model) for model in map(problems.model_of, problems.TEN)]


def _sample() -> list[Instance]:
    return (
        dual_sourcing_instances()[::5] + perishable_instances()[::9] + lost_sales_instances()[2::7]
    )


def _named(name: str, key: str, references: dict[Any, Any]) -> list[tuple[str, Any, Any]]:
    return [
        (f"{name}, {value}", fastndp.benchmark(name, **{key: value}), reference)
        for value, reference in references.items()
    ]


_PRICES = {2: "13.880–13.910", 5: "26.138–26.174", 10: "38.300–38.367"}
SECTIONS: dict[str, Callable[[list[int]], Iterator[str]]] = {
    "dual-sourcing": lambda seeds: gaps(dual_sourcing_instances(), seeds),
    "perishable": lambda seeds: gaps(perishable_instances(), seeds[:1]),
    "lost-sales": lambda seeds: gaps(lost_sales_instances(), seeds[:1]),
    "sampled": lambda seeds: gaps(_sample(), seeds[:1], listed=False),
    "criss-cross": lambda seeds: figures(
        _named("criss-cross", "load", _CRISS_CROSS), seeds, _steady_state
    ),
    "re-entrant": lambda seeds: figures(
        _named("re-entrant", "stations", {2: 14.13, 3: 23.27}), seeds, _steady_state
    ),
    "max-call": lambda seeds: figures(
        _named("max-call", "assets", _PRICES), seeds, _episodes(1_000_000)
    ),
    "mountain-car": lambda seeds: figures(
        [("mountain-car", fastndp.benchmark("mountain-car"), 97.75)], seeds, _episodes(20_000)
    ),
    "ten": lambda seeds: gaps(_ten(), seeds[:1]),
    "ten-sampled": lambda seeds: gaps(_ten(), seeds[:1], listed=False),
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--seeds", default="1,2,3,4,5", show_default=True)
def main(sections: tuple[str, ...], seeds: str) -> None:
    logging.disable(logging.WARNING)
    with working(progress=False):
        fastndp.train("dual-sourcing", effort=0.01)  # compiles the kernels
        for name in sections or SECTIONS:
            print(f"\n## {name}\n")
            for line in SECTIONS[name]([int(seed) for seed in seeds.split(",")]):
                print(line, flush=True)


if __name__ == "__main__":
    main()
