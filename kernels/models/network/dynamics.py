"""A network in the one loop: a path at a time, in double precision.

A state is each site's stock. With a history, the item, the period and each seller's recent mean
sales follow. A post-decision state is the state, then what each site is sent.
"""

import numpy as np

from fastndp_kernels.engine import streams
from fastndp_kernels.engine.actions import CLOSE
from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.engine.streams import GuideTable, Stream
from fastndp_kernels.lowlevel.arrays import Floats, Floats3, Ints, Singles2, Singles3, fill, finite
from fastndp_kernels.lowlevel.compiler import inline, inline_view, kernel
from fastndp_kernels.lowlevel.simd import copy, total
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.network import flows, outlook, policy
from fastndp_kernels.models.network.flows import DEMAND, SENT, STOCK

TALLY = ("holding", "shortage", "stock", "demand", "served")  # of each block and site
NORMAL, NO_DEMAND = -1, -2


class Sites(Struct):
    tree: flows.Tree
    all_terms: Floats3  # [item, site, term]
    size: int  # of the stock in a state
    frame: Floats3


class Laws(Struct):
    kinds: Ints  # by site: a row of `tables`, NORMAL or NO_DEMAND
    tables: GuideTable
    means: Floats  # of a normal law; or the least value of a table
    stds: Floats
    apart: float  # the weight of a site's own normal number
    together: float  # and of the sum of all of them
    whole: bool
    drawn: Floats


class Play(Struct):
    sites: Sites
    laws: Laws
    series: Singles3  # as in an outlook; of no period, if there is no history
    own: Ints
    items: Ints  # of the paths in turn
    first: int  # period
    scored: int
    stop: int
    recent: int  # periods
    tally: Floats


class Acting(Struct):
    sites: Sites
    rule: policy.Rule


@inline
def _draw(laws: Laws, rng: Stream) -> None:
    drawn, shared = laws.drawn, 0.0
    for site, kind in enumerate(laws.kinds):
        if kind == NORMAL:
            drawn[site] = streams.normal(rng)
            shared += laws.together * drawn[site]
        else:
            drawn[site] = (
                laws.means[site] + streams.draw(rng, laws.tables, kind) if kind >= 0 else 0
            )
    for site, kind in enumerate(laws.kinds):
        if kind == NORMAL:
            demand = laws.means[site] + laws.stds[site] * (laws.apart * drawn[site] + shared)
            drawn[site] = max(np.rint(demand) if laws.whole else demand, 0.0)


@kernel
def draw_history(laws: Laws, rng: Stream, demands: Singles2) -> None:
    for period in range(len(demands)):
        _draw(laws, rng)
        for site, demand in enumerate(laws.drawn):
            demands[period, site] = demand


@inline
def _item_and_period(sites: Sites, state: Floats) -> tuple[int, int]:
    has_history = len(state) > sites.size
    return (int(state[sites.size]), int(state[sites.size + 1])) if has_history else (0, 0)


@inline_view
def _unpack(sites: Sites, state: Floats) -> Floats3:
    """Put the stock in the frame. Returns the item's terms."""
    at = 0
    for site, slots in enumerate(sites.tree.slots):
        for slot in range(slots):
            sites.frame[site, STOCK + slot, 0] = state[at + slot]
        at += slots
    terms = sites.all_terms[_item_and_period(sites, state)[0]]
    return terms.reshape(len(terms), flows.TERMS, 1)


@inline
def _sale(play: Play, item: int, period: int, column: int) -> float:
    sale = play.series[item, period, column] if 0 <= period < play.stop and column >= 0 else 0.0
    return float(sale) if finite(sale) else 0.0


@kernel
def set_time(play: Play, state: Floats, item: int, period: int) -> None:
    at = play.sites.size + 2
    state[at - 2], state[at - 1] = item, period
    for column in play.own:
        if column >= 0:
            state[at] = 0.0
            for earlier in range(period - play.recent, period):
                state[at] += _sale(play, item, earlier, column)
            state[at] /= max(min(play.recent, period), 1)
            at += 1


@kernel
def start(play: Play, rng: Stream, state: Floats) -> None:
    fill(state, 0.0)
    if play.stop:
        set_time(play, state, play.items[rng.path % len(play.items)], play.first)


@kernel
def step(play: Play, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    sites, frame, count = play.sites, play.sites.frame, len(play.own)
    terms, tally = _unpack(sites, post[: len(state)]), play.tally
    item, period = _item_and_period(sites, post[: len(state)])
    if play.stop:
        blocks, size = len(tally) // (count * len(TALLY)), count * len(TALLY)
        block = (period - play.scored) * blocks // (play.stop - play.scored)
        tally = tally[min(max(block, 0), blocks - 1) * size :]
        set_time(play, state, item, period + 1)
    else:
        _draw(play.laws, rng)
    for site, column in enumerate(play.own):
        frame[site, SENT, 0] = post[len(state) + site]
        frame[site, DEMAND, 0] = (
            _sale(play, item, period, column) if play.stop else play.laws.drawn[site]
        )
    flows.advance(sites.tree, terms, frame, frame)
    cost, at = 0.0, 0
    for site, slots in enumerate(sites.tree.slots):
        left, short = flows.left_and_short(terms, frame, site)
        holding = terms[site, flows.HOLDING, 0] * total(left)
        shortage = terms[site, flows.SHORTAGE, 0] * total(short)
        demand = max(frame[site, DEMAND, 0], 0.0)
        served = min(max(frame[site, flows.OPEN, 0], 0.0), demand)
        for place, amount in enumerate((holding, shortage, total(left), demand, served)):
            tally[site * len(TALLY) + place] += amount
        for slot in range(slots):
            state[at + slot] = frame[site, STOCK + slot, 0]
        cost, at = cost + holding + shortage, at + slots
    return cost, period + 1 >= play.stop > 0


@inline
def _offer(sites: Sites, terms: Floats3, state: Floats, menu: Menu) -> None:
    flows.allot(sites.tree, terms, sites.frame, 0.0)
    post = add(menu, sites.frame[0, SENT, 0], 0.0)
    copy(state, post)
    sent = post[len(state) :]
    for site in range(len(sent)):
        sent[site] = sites.frame[site, SENT, 0]
    if len(sent) > 1:
        copy(sent, menu.vectors[0])


@kernel
def candidates(acting: Acting, state: Floats, menu: Menu) -> None:
    """The rule's own choice, and no other."""
    sites, rule = acting.sites, acting.rule
    terms, (item, period) = _unpack(sites, state), _item_and_period(sites, state)
    outlook.recall(rule.outlook, terms, item, period, 0, 1)
    outlook.look(rule.outlook, 0)
    policy.request(rule, terms, sites.frame, 0)
    _offer(sites, terms, state, menu)


@kernel
def load(acting: Acting, weights: Floats) -> None:
    for at in range(len(weights)):
        acting.rule.weights[at] = weights[at]


@kernel
def act(sites: Sites, state: Floats, action: Floats, menu: Menu) -> bool:
    terms, frame, feasible = _unpack(sites, state), sites.frame, True
    for site, amount in enumerate(action):
        frame[site, flows.REQUEST, 0], frame[site, flows.SHARE, 0] = amount, 1.0
    flows.find_positions(sites.tree, frame)
    _offer(sites, terms, state, menu)
    for site, sent in enumerate(menu.posts[0, len(state) :]):
        feasible &= abs(sent - action[site]) <= CLOSE * (
            1 + abs(sent) * (not terms[site, flows.PACK, 0])
        )
    return feasible
