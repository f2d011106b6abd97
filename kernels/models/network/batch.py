"""The gradient of simulated cost in a rule's weights, on a batch of paths in vector lanes."""

import numpy as np

from fastndp_kernels.engine.streams import Stream, integers, subkey, uniform
from fastndp_kernels.lowlevel.arrays import Floats, Floats3, Singles, Singles3, Singles4, fill
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.lanes import PATHS, add, every, get, put, read
from fastndp_kernels.lowlevel.simd import maximum, minimum, total, where
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.network import flows, outlook, policy
from fastndp_kernels.models.network.flows import DEMAND, STOCK
from fastndp_kernels.values.layers import take_gradient

STAGES = ("demand", "policy", "goods", "gradient")
_DEMAND, _POLICY, _GOODS, _GRADIENT = range(4)
_STOCKED, _STEEPEST = range(2)  # the fields of `draws`


class Batch(Struct):
    rule: policy.Rule
    all_terms: Floats3  # [item, site, term]
    odds: Floats  # cumulative, by item
    sizes: Floats  # by which each item's cost is divided
    steepest: Floats  # by item: the most that a unit of stock can be worth
    earliest: int  # period at which a path may begin
    latest: int
    warmup: int
    rng: Stream
    swaps: float  # the share of paths on which stores swap their sales
    noise: Singles  # to draw the signs' noise from; empty for none
    draws: Singles3
    terms: Singles3
    frames: Singles4  # one more than the periods
    slopes: Singles4  # of two periods
    weights: Singles4  # [period]: of its cost
    stage: int = 0


@inline
def _swap_stores(batch: Batch) -> None:
    """On some paths, the stores of one supplier meet each other's sales."""
    tree, sources = batch.rule.tree, batch.rule.outlook.sources
    for site in range(len(sources)):
        sources[site] = site
    if uniform(batch.rng) < batch.swaps:
        for place, site in enumerate(tree.customers):
            first = tree.firsts[tree.supplier[site]]
            other = tree.customers[first + integers(batch.rng, place - first + 1)]
            if not (len(flows.customers_of(tree, site)) or len(flows.customers_of(tree, other))):
                sources[site], sources[other] = sources[other], sources[site]


@inline
def _blur(batch: Batch) -> None:
    """Noise on the signs, so that the network cannot tell the past's periods apart by them."""
    seen, signs = batch.rule.outlook.seen, outlook.OWN_SIGNS
    for group in range(len(seen) if len(batch.noise) else 0):
        at = integers(batch.rng, len(batch.noise) - signs * PATHS)
        for sign in range(signs):
            add(seen, group, outlook.SIGNS + sign, read(batch.noise, at + sign * PATHS, seen))


@inline
def _draw_path(batch: Batch, path: int) -> None:
    seen, odds, frames = batch.rule.outlook, batch.odds, batch.frames
    item = min(np.searchsorted(odds, uniform(batch.rng) * odds[-1], "right"), len(odds) - 1)
    first = batch.earliest + integers(batch.rng, batch.latest - batch.earliest + 1)
    size, periods = batch.sizes[item], len(frames) - 1
    for site in range(len(seen.own)):
        for term in range(flows.TERMS):
            batch.terms[site, term, path] = batch.all_terms[item, site, term]
    _swap_stores(batch)
    outlook.recall(seen, batch.terms, item, first, path, PATHS)
    weight = 1 / (size * PATHS * (periods - batch.warmup))
    for step in range(periods):
        is_known = first + step < seen.stop
        sales = seen.series[item, first + step if is_known else 0]
        counts = is_known and step >= batch.warmup
        batch.weights[step, 0, 0, path] = counts * weight
        for site in range(len(seen.own)):
            column = seen.own[seen.sources[site]]
            is_sale = is_known and column >= 0 and sales[column] > -np.inf
            frames[step, site, DEMAND, path] = sales[column] if is_sale else 0.0
    batch.draws[0, _STOCKED, path] = 1.5 * uniform(batch.rng)
    batch.draws[0, _STEEPEST, path] = batch.steepest[item] * weight


@inline
def _stock_up(batch: Batch) -> None:
    """From nothing to more than the forecast needs, in whole packs, and within each capacity."""
    frame, terms, seen, tree = (
        batch.frames[0],
        batch.terms,
        batch.rule.outlook.seen,
        batch.rule.tree,
    )
    for site in range(len(tree.order)):
        usual = get(batch.draws, 0, _STOCKED) * read(seen[site], outlook.LEVEL * PATHS, frame)
        usual = flows.at_most(
            minimum(usual, get(terms, site, flows.CAPACITY) / tree.slots[site]),
            get(terms, site, flows.PACK),
            0.0,
        )
        for slot in range(tree.slots[site]):
            is_held = maximum(get(terms, site, flows.LEAD), 1.0) > slot + 0.5
            put(frame, site, STOCK + slot, where(is_held, usual, every(frame, 0)))


@inline
def _limit_slopes(batch: Batch, slopes: Singles3) -> None:
    """A steep rule can multiply them period after period, while rounding keeps it from acting."""
    most = get(batch.draws, 0, _STEEPEST)
    for site, slots in enumerate(batch.rule.tree.slots):
        for field in range(STOCK, STOCK + slots):
            put(slopes, site, field, minimum(maximum(get(slopes, site, field), 0.0 - most), most))


@kernel
def descend(batch: Batch, weights: Singles, key: int, leak: float, gradient: Singles) -> float:
    """Find the gradient on new paths. Returns their mean cost a period, in their items' sizes."""
    rule, terms, frames, tree = batch.rule, batch.terms, batch.frames, batch.rule.tree
    batch.stage, batch.rng.state, cost = _DEMAND, subkey(key, 0), 0.0
    for at in range(len(weights)):
        rule.weights[at] = weights[at]
    for path in range(PATHS):
        _draw_path(batch, path)
    for step in range(len(frames) - 1):
        frame, batch.stage = frames[step], _DEMAND
        outlook.look(rule.outlook, step)
        _blur(batch)
        if step == 0:
            _stock_up(batch)
        batch.stage = _POLICY
        policy.request(rule, terms, frame, step)
        batch.stage = _GOODS
        flows.allot(tree, terms, frame, leak)
        flows.advance(tree, terms, frame, frames[step + 1])
        paid = every(frame, 0)
        for site in range(len(tree.order)):
            left, short = flows.left_and_short(terms, frame, site)
            paid += (
                get(terms, site, flows.HOLDING) * left + get(terms, site, flows.SHORTAGE) * short
            )
        cost += total(paid * get(batch.weights[step], 0, 0))
    batch.stage = _GRADIENT
    fill(batch.slopes.reshape(-1), 0.0)
    fill(gradient, 0.0)
    for step in range(len(frames) - 2, -1, -1):
        frame, slopes, later = frames[step], batch.slopes[step & 1], batch.slopes[1 - (step & 1)]
        flows.advance_back(tree, terms, frame, later, slopes, batch.weights[step])
        flows.allot_back(tree, terms, frame, slopes)
        policy.request_back(rule, frame, slopes, step, gradient)
        _limit_slopes(batch, slopes)
    take_gradient(rule.stores, gradient)
    take_gradient(rule.suppliers, gradient)
    return cost
