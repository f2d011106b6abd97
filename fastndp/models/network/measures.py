"""A network's cost and its parts, fill rate and stock: in all, by site, and through time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastndp.core.adoption import adopt
from fastndp.core.estimate import Estimate, paired_ratio
from fastndp.core.failures import kernel_errors
from fastndp.core.model import Timeline
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_simulation, stream_key
from fastndp.errors import InputError
from fastndp.support.schema import spelled, unknown
from fastndp_kernels.engine import loop
from fastndp_kernels.models.network.dynamics import TALLY

PARTS = ("holding", "shortage", "fill rate", "mean stock")
_DRAWN_SITES, _DRAWN_PERIODS = 4, 100


def parts_of(tally: np.ndarray) -> dict[str, float]:
    holding, shortage, stock, demand, served = tally.reshape(-1, len(TALLY)).sum(axis=0).tolist()
    return dict(
        zip(PARTS, (holding, shortage, served / demand if demand else 1.0, stock), strict=True)
    )


def _errors(tallies: np.ndarray) -> dict[str, float]:
    """From a row for each path or block."""
    holding, shortage, stock, demand, served = tallies.T
    samples = (holding + shortage, holding, shortage, paired_ratio(served, demand)[1], stock)
    return {name: Estimate(each).se for name, each in zip(("cost", *PARTS), samples, strict=True)}


def details_of(names: Sequence[str], tallies: np.ndarray) -> dict[str, Any]:
    tallies, rows = tallies.reshape(len(tallies), len(names), len(TALLY)), []
    for at, name in enumerate(names):
        parts, errors = parts_of(tallies[:, at].mean(axis=0)), _errors(tallies[:, at])
        row: dict[str, Any] = {"site": name}
        for part, mean in {"cost": parts["holding"] + parts["shortage"], **parts}.items():
            row |= {part.replace(" ", "_"): mean, f"{part.replace(' ', '_')}_se": errors[part]}
        has_demand = tallies[:, at, TALLY.index("demand")].any()
        rows.append(row if has_demand else row | {"fill_rate": None, "fill_rate_se": None})
    errors = _errors(tallies.sum(axis=1))
    return {"parts_se": {part: errors[part] for part in PARTS}, "sites": rows}


def _shown(model: Any, over: Sequence[str]) -> tuple[int, list[int]]:
    """The item and the sites that were named, or else the busiest."""
    chain, names = model.chain, model.chain.sites.names.tolist()
    means = chain.mean_demand(model.split and model.split.end)
    item, sites = int(means.sum(axis=1).argmax()), []
    for given in over:
        if (name := spelled(given, names)) in names:
            sites.append(names.index(name))
        elif (name := spelled(given, chain.items)) in chain.items:
            item = chain.items.index(name)
        else:
            raise InputError(f"over: {unknown('site or item', given, [*names, *chain.items]):.300}")
    return item, sites or np.argsort(-means[item], kind="stable")[:_DRAWN_SITES].tolist()


def timeline_of(model: Any, policy: Policy, over: Sequence[str]) -> Timeline:
    chain, (item, sites), count = model.chain, _shown(model, over), len(model.chain.sites)
    sim = new_simulation(model, adopt(model, policy), stream_key(0, "figure"))
    times = np.arange(*model.split.span("test")) if model.split else np.arange(_DRAWN_PERIODS)
    tallies, orders = [], []
    with kernel_errors():
        loop.begin_path(sim, item)
        loop.advance(sim, model.warmup)
        for _ in times:
            sim.dynamics.tally[:] = 0
            loop.advance(sim, 1)
            tallies.append(sim.dynamics.tally.reshape(-1, count, len(TALLY)).sum(axis=0))
            orders.append(sim.policy.menu.post[-count:].copy())
    (_, _, stock, demand, served), sent = np.transpose(tallies), np.transpose(orders)
    return Timeline(
        chain.history.calendar.date(times) if chain.history else times,
        {
            ", ".join(filter(None, (chain.sites.names[site], chain.items[item]))): {
                "stock left": stock[site],
                "sold or shipped": served[site] + sent[chain.sites.supplier == site].sum(axis=0),
                "ordered": sent[site],
                "unmet demand": demand[site] - served[site],
            }
            for site in sites
        },
    )
