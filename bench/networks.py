"""Regenerate the tables of docs/network-results.md: python -m bench.networks DATA [SECTION ...]

DATA is a folder with alvo-stores.csv, favorita.npy and bakery.csv.gz, which that page describes.
Every run has default settings. A time is that of `train`, on all cores, with the kernels compiled.
"""

import csv
import itertools
import logging
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

import fastndp
from bench.field import timed
from bench.quality import FRESH_SEED, header, row
from fastndp.support.progress import working
from fastndp.support.text import with_error

_SERIAL_OPTIMA = {
    1: (6.899, 8.367, 9.608, 10.701),
    2: (7.599, 9.261, 10.671, 11.913),
    3: (8.206, 10.037, 11.592, 12.965),
    4: (8.753, 10.734, 12.420, 13.910),
}
_WAREHOUSE = {3: 5.60, 5: 5.26, 10: 5.72, 20: 5.90, 30: 5.61, 50: 5.42}
_FAVORITA = {3: 85.21, 5: 85.08, 10: 81.63, 15: 82.02, 21: 82.74}


def _header(seeds: list[int], *first: str) -> str:
    return header(*first, *(f"seed {seed}" for seed in seeds), "time")


def _runs(model: Any, seeds: list[int]) -> tuple[Any, str]:
    runs, times = zip(*(timed(model, seed) for seed in seeds), strict=True)
    return runs, f"{max(times):.0f} s"


def serial_line(lead_time: int, shortage_cost: float) -> Any:
    terms = [(0.1, 2), (0.2, 4), (0.5, 3), (1, lead_time)]
    sites: list[dict[str, Any]] = [
        {"site": at + 1, "supplier": at or None, "holding_cost": holding, "lead_time": lead}
        for at, (holding, lead) in enumerate(terms)
    ]
    sites[-1] |= {"shortage_cost": shortage_cost, "demand_mean": 5, "demand_std": 2}
    return fastndp.Network(sites=sites, unmet="backlog", whole_units=False)


def serial(data: Path, seeds: list[int]) -> Iterator[str]:
    """The first run's baseline is measured at length, and each policy beside that one."""
    yield _header(seeds, "L, p", "optimum", "baseline")
    for lead, optima in _SERIAL_OPTIMA.items():
        for shortage, best in zip((4, 9, 19, 39), optima, strict=True):
            runs, longest = _runs(model := serial_line(lead, shortage), seeds)
            usual = fastndp.evaluate(model, runs[0].baseline, seed=FRESH_SEED, paths=3000)
            gaps = [(usual.mean, usual.se)]
            for run in runs:
                more = fastndp.compare(
                    model, run.policy, runs[0].baseline, seed=FRESH_SEED, paths=50
                )
                gaps.append(
                    (usual.mean + more.difference.mean, np.hypot(usual.se, more.difference.se))
                )
            cells = (f"{100 * (mean / best - 1):+.2f} ± {100 * se / best:.2f}" for mean, se in gaps)
            yield row(f"{lead}, {shortage}", f"{best:.3f}", *cells, longest)


def alvo_sites(data: Path, stores: int) -> list[dict[str, Any]]:
    names = {"store": "site", "holding": "holding_cost", "underage": "shortage_cost"}
    names |= {"mean": "demand_mean", "std": "demand_std", "lead_time": "lead_time"}
    with (data / "alvo-stores.csv").open() as file:
        rows = [{names[k]: v for k, v in each.items()} for each in csv.DictReader(file)][:stores]
    warehouse = {"site": "warehouse", "lead_time": 3, "holding_cost": 0.3}
    return [warehouse, *({**each, "supplier": "warehouse"} for each in rows)]


def warehouse_model(data: Path, stores: int) -> Any:
    return fastndp.Network(sites=alvo_sites(data, stores), correlation=0.5, whole_units=False)


def warehouse(data: Path, seeds: list[int]) -> Iterator[str]:
    yield _header(seeds, "stores", "published", "baseline")
    for stores, published in _WAREHOUSE.items():
        runs, longest = _runs(model := warehouse_model(data, stores), seeds)
        costs = [
            fastndp.evaluate(model, policy, seed=FRESH_SEED, paths=300, steps=10_000)
            for policy in (runs[0].baseline, *(run.policy for run in runs))
        ]
        cells = (with_error(each.mean / stores, each.se / stores) for each in costs)
        yield row(stores, f"{published:.2f}", *cells, longest)


def _favorita_model(data: Path, stores: int, weeks: int, test: int) -> tuple[Any, float]:
    """And the profit of a week of the test, if no sale is lost and nothing held."""
    sales = np.load(data / "favorita.npy")[:, :stores, :weeks]
    margins = np.random.RandomState(28).uniform(6.3, 11.7, 288 * stores).reshape(288, stores)
    dates = np.datetime64("2013-01-01") + 7 * np.arange(weeks)
    item, store, week = np.indices(sales.shape).reshape(3, -1)
    own = [
        {"item": at[0], "site": at[1] + 1, "shortage_cost": each}
        for at, each in np.ndenumerate(margins)
    ]
    model = fastndp.Network(
        sites=alvo_sites(data, stores) + own,
        sales={"date": dates[week], "site": store + 1, "item": item, "quantity": sales.ravel()},
        whole_units=False,
        validation_from=str(dates[111]),
        test_from=str(dates[test]),
        warmup_periods=16,
    )
    return model, float((margins * sales[..., test:].mean(axis=2, dtype=float)).sum())


def favorita(data: Path, seeds: list[int]) -> Iterator[str]:
    """As in the paper, selection sees no week after 140. The policy then meets all weeks."""
    yield _header(seeds, "stores", "just in time", "published", "baseline")
    for stores, published in _FAVORITA.items():
        runs, longest = _runs(_favorita_model(data, stores, 145, 141)[0], seeds)
        whole, best = _favorita_model(data, stores, 171, 150)
        costs = [fastndp.evaluate(whole, p) for p in (runs[0].baseline, *(r.policy for r in runs))]
        cells = (
            f"{100 * (1 - each.mean / best):.2f} ± {100 * each.se / best:.2f}" for each in costs
        )
        yield row(stores, f"{best / 288 / stores:.2f}", published, *cells, longest)


def bakery(data: Path, seeds: list[int]) -> Iterator[str]:
    import pandas as pd

    yield _header(seeds, "product", "stores", "baseline")
    sales = pd.read_csv(data / "bakery.csv.gz")
    for (product, own), count in itertools.product(sales.groupby("product"), (35, 8)):
        stores = sorted(set(own["store"]))[:count]
        terms = {"supplier": "depot", "lead_time": 1, "holding_cost": 0.2, "shortage_cost": 1}
        sites = [{"site": "depot", "lead_time": 2, "holding_cost": 0.05}]
        model = fastndp.Network(
            sites=sites + [{"site": store, **terms} for store in stores],
            sales=own[own["store"].isin(stores)],
            columns={"site": "store", "item": "product", "quantity": "demand"},
        )
        runs, longest = _runs(model, seeds)
        baseline = with_error(runs[0].report["baseline_cost"], runs[0].report["baseline_cost_se"])
        cells = (with_error(100 * r.report["saving"], 100 * r.report["saving_se"]) for r in runs)
        yield row(product, count, baseline, *cells, longest)


def _made_up(folder: Path, items: int, stores: int, days: int) -> None:
    """A row for every day, item and store."""
    rng = np.random.default_rng(0)
    names = ["depot", *(f"S{at:03}" for at in range(stores))]
    lines = ["site,supplier,lead_time,holding_cost,shortage_cost", "depot,,4,0.02,"]
    (folder / "sites.csv").write_text(
        "\n".join(
            lines + [f"{name},depot,{1 + at % 3},0.05,1" for at, name in enumerate(names[1:])]
        )
    )
    keys = [f"{name},I{item:04}," for item in range(items) for name in names[1:]]
    usual = np.outer(rng.lognormal(0.5, 1, items), rng.lognormal(0, 0.4, stores))
    level, phase = np.zeros(items), rng.uniform(0, 2 * np.pi, items)
    with (folder / "sales.csv").open("w") as past, (folder / "latest.csv").open("w") as latest:
        for file in (past, latest):
            file.write("date,site,item,quantity\n")
        for day in range(days + 1):
            level += rng.normal(0, 0.02, items) - 0.005 * level
            factor = np.exp(level + 0.3 * np.sin(phase + day * 2 * np.pi / 365)) * (1 + day % 7 / 6)
            sold, date = (
                rng.poisson(usual * factor[:, None]).ravel().tolist(),
                np.datetime64(19000 + day, "D"),
            )
            rows = f"\n{date},".join(map(str.__add__, keys, map(str, sold)))
            (past if day < days else latest).write(f"{date},{rows}\n")
    stock = [f"{name},I{item:04},5" for item in range(items) for name in names]
    (folder / "stock.csv").write_text("\n".join(["site,item,on_hand", *stock]))


def sizes(data: Path, seeds: list[int]) -> Iterator[str]:
    """From command to result, the reading of the files included."""
    yield header("items × stores × days", "saving, %", "`train`", "most memory", "`decide`")
    for size in ((1, 1, 30), (1, 3, 730), (50, 20, 730), (1000, 100, 1095)):  # the first compiles
        with tempfile.TemporaryDirectory() as name:
            _made_up(Path(name), *size)
            times = []
            for words in (
                "train network --set model.sites=sites.csv --set model.sales=sales.csv --out run",
                "decide run --stock stock.csv --sales latest.csv --out orders.csv",
            ):
                began = time.perf_counter()
                command = [sys.executable, "-m", "fastndp", *words.split()]
                subprocess.run(command, cwd=name, check=True, stdout=subprocess.DEVNULL)
                times.append(f"{time.perf_counter() - began:.1f} s")
            report = fastndp.load(Path(name, "run")).report
        memory = f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.1f} GB"
        saving = with_error(100 * report["saving"], 100 * report["saving_se"])
        if size[1] > 1:
            yield row(" × ".join(f"{each:,}" for each in size), saving, times[0], memory, times[1])


def jax(data: Path, seeds: list[int]) -> Iterator[str]:
    """Run it on one core: taskset -c 0 python -m bench.networks DATA jax"""
    from bench.baselines.network_jax import race

    yield header("stores", "width", "ours", "JAX", "ratio")
    for stores, width in ((3, 16), (10, 16), (50, 16), (10, 32), (50, 32)):
        ours, theirs = race(warehouse_model(data, stores), width)
        yield row(
            stores, width, f"{1e3 * ours:.2f} ms", f"{1e3 * theirs:.1f} ms", f"{theirs / ours:.1f}×"
        )


SECTIONS = {each.__name__: each for each in (serial, warehouse, favorita, bakery, sizes, jax)}


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--seeds", default="1,2,3", show_default=True)
def main(data: Path, sections: tuple[str, ...], seeds: str) -> None:
    logging.disable(logging.WARNING)
    with working(progress=False):
        fastndp.train(serial_line(1, 4), effort=0.01)  # compiles the kernels
        for name in sections or list(SECTIONS)[:-1]:
            print(f"\n## {name}\n")
            for line in SECTIONS[name](data, [int(seed) for seed in seeds.split(",")]):
                print(line, flush=True)


if __name__ == "__main__":
    main()
