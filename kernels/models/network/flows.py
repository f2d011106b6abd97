"""How goods move through a tree of sites in one period, and the cost's slopes back through that.

A *frame* is a table (see `lowlevel/lanes.py`) of one period, with a row for each site and a last
one for the outside supplier. `terms` is a like table of what never changes. `slopes` has the
frame's shape, and holds the cost's slope in each of its cells.
"""

from typing import Any

from fastndp_kernels.lowlevel.arrays import Ints
from fastndp_kernels.lowlevel.compiler import inline, inline_view, kernel
from fastndp_kernels.lowlevel.lanes import add, every, get, put
from fastndp_kernels.lowlevel.simd import floor, maximum, minimum, rint, where
from fastndp_kernels.lowlevel.structs import Struct

Table = Any  # of either precision

# Terms. A pack is 0 for real quantities. The rest are for the policy: see `Chain.terms`.
LEAD, HOLDING, SHORTAGE, PACK, CAPACITY, SELLS, REACH, CRITICAL, DEARNESS, MEAN, STD = range(11)
TERMS = 11

# A frame's fields. A policy sets the three that follow DEMAND.
DEMAND = 0
REQUEST = 1
SHARE = 2  # of its supplier's shortfall, a unit asked for
KEEP = 3  # what a supplier would hold back for its own customers
POSITION = 4  # on hand and due
ASKED = 5  # the request, in packs and within the capacity
ROOMY = 6  # 1 if the capacity did not bind
CUT = 7  # less its share of the shortfall
SENT = 8  # to the site
OPEN = 9  # the stock that its customers meet
FREE = 10  # the first of the policy's own
STOCK = 32  # on hand; then what is due in 1, 2, ... periods

_TINY = 1e-12
_ROUNDING = 1e-5


class Tree(Struct):
    order: Ints  # suppliers before their customers
    supplier: Ints
    firsts: Ints  # site s supplies customers[firsts[s]:firsts[s + 1]]
    customers: Ints
    slots: Ints  # of stock
    backlog: bool


@inline_view
def customers_of(tree: Tree, site: int) -> Ints:
    return tree.customers[tree.firsts[site] : tree.firsts[site + 1]]


@kernel
def find_positions(tree: Tree, frame: Table) -> None:
    for site in range(len(tree.order)):
        position = get(frame, site, STOCK)
        for slot in range(1, tree.slots[site]):
            position += get(frame, site, STOCK + slot)
        put(frame, site, POSITION, position)


@inline
def _nearest(amount: Any, pack: Any) -> Any:
    return where(pack > 0, rint(amount / pack) * pack, amount)


@inline
def at_most(amount: Any, pack: Any, leak: float) -> Any:
    return where(pack > 0, floor(amount / pack + (0.5 * leak + 1e-9)) * pack, amount)


@inline
def _arrives(terms: Table, site: int, lead: int, amount: Any) -> Any:
    """The amount, on the paths where the site has this lead time."""
    off = get(terms, site, LEAD) - lead
    return where(off * off < 0.25, amount, every(terms, 0))


@inline
def _on_hand(terms: Table, frame: Table, site: int) -> Any:
    return get(frame, site, STOCK) + _arrives(terms, site, 0, get(frame, site, SENT))


@inline
def _shortfall(tree: Tree, terms: Table, frame: Table, site: int) -> Any:
    """What the site has; the shortfall a unit of share; and all the shares."""
    held = maximum(_on_hand(terms, frame, site), 0.0)
    asked = shares = get(frame, site, KEEP)
    for customer in customers_of(tree, site):
        asked += get(frame, customer, ASKED)
        shares += get(frame, customer, ASKED) * get(frame, customer, SHARE)
    return held, maximum(asked - held, 0.0) / (shares + _TINY), shares + _TINY


@inline
def _cuts(tree: Tree, frame: Table, site: int, rate: Any) -> Any:
    wanted = get(frame, site, KEEP) * maximum(1.0 - rate, 0.0)
    for customer in customers_of(tree, site):
        cut = get(frame, customer, ASKED) * maximum(1.0 - rate * get(frame, customer, SHARE), 0.0)
        put(frame, customer, CUT, cut)
        wanted += cut
    return wanted + _TINY


@kernel
def allot(tree: Tree, terms: Table, frame: Table, leak: float) -> None:
    """Send each site the feasible amount that is nearest to its request.

    In training, the share `leak` of each rounding is undone. That breaks the ties between whole
    stock and whole demand in the direction of the request, so slopes point to the best whole order.
    """
    zero = every(frame, 0)
    for site in range(len(tree.order)):
        request, pack = maximum(get(frame, site, REQUEST), 0.0), get(terms, site, PACK)
        room = maximum(get(terms, site, CAPACITY) - get(frame, site, POSITION), 0.0)
        room, rounded = at_most(room, pack, leak), _nearest(request, pack)
        asked = minimum(rounded + leak * (request - rounded), room)
        put(frame, site, ROOMY, where(request < room, 1.0, zero))
        put(frame, site, ASKED, asked)
        put(frame, site, SENT, asked)
    for site in tree.order:
        if len(customers_of(tree, site)):
            left, rate, _ = _shortfall(tree, terms, frame, site)
            scale, carry = minimum(left / _cuts(tree, frame, site, rate), 1.0), zero
            for customer in customers_of(tree, site):
                asked, pack = get(frame, customer, ASKED), get(terms, customer, PACK)
                fair = scale * get(frame, customer, CUT)
                sent = minimum(_nearest(fair + carry, pack), at_most(left, pack, leak))
                sent = maximum(minimum(sent + leak * (fair - sent), minimum(asked, left)), 0.0)
                sent = where(rate > 0, sent, asked)
                put(frame, customer, SENT, sent)
                carry, left = carry + fair - sent, left - sent


@kernel
def allot_back(tree: Tree, terms: Table, frame: Table, slopes: Table) -> None:
    """From the slopes in SENT to those in what `allot` reads. Rounding has the slope 1."""
    zero = every(frame, 0)
    for site in tree.order[::-1]:
        customers = customers_of(tree, site)
        if tree.supplier[site] == len(tree.order):
            put(slopes, site, ASKED, get(slopes, site, SENT))
        if not len(customers):
            continue
        held, rate, shares = _shortfall(tree, terms, frame, site)
        wanted, keep, in_scale = _cuts(tree, frame, site, rate), get(frame, site, KEEP), zero
        for customer in customers:
            in_scale += get(slopes, customer, SENT) * get(frame, customer, CUT)
        scaled = wanted > held * (1 + _ROUNDING) + _ROUNDING * rate * shares + 2 * _TINY
        scale, in_held = (
            where(scaled, held / wanted, zero + 1.0),
            where(scaled, in_scale / wanted, zero),
        )
        in_wanted = zero - in_held * scale
        in_rate = where(rate < 1.0, zero - in_wanted * keep, zero)
        for customer in customers:
            asked, share = get(frame, customer, ASKED), get(frame, customer, SHARE)
            in_cut = scale * get(slopes, customer, SENT) + in_wanted
            in_cut = where(rate * share < 1 + _ROUNDING, in_cut, zero)
            in_rate -= in_cut * asked * share
            put(slopes, customer, ASKED, in_cut * (1.0 - rate * share))
            put(slopes, customer, SHARE, zero - in_cut * asked * rate)
        in_short = where(rate > 0, in_rate / shares, zero)
        in_shares = zero - in_short * rate
        for customer in customers:
            add(slopes, customer, ASKED, in_short + in_shares * get(frame, customer, SHARE))
            add(slopes, customer, SHARE, in_shares * get(frame, customer, ASKED))
        put(slopes, site, KEEP, in_wanted * maximum(1.0 - rate, 0.0) + in_short + in_shares)
        in_held = where(_on_hand(terms, frame, site) < 0, zero, in_held - in_short)
        add(slopes, site, STOCK, in_held)
        add(slopes, site, SENT, _arrives(terms, site, 0, in_held))
    for site in range(len(tree.order)):
        in_request = get(frame, site, ROOMY) * get(slopes, site, ASKED)
        put(slopes, site, REQUEST, in_request)
        put(slopes, site, POSITION, in_request - get(slopes, site, ASKED))


@inline
def left_and_short(terms: Table, frame: Table, site: int) -> Any:
    after = get(frame, site, OPEN) - get(frame, site, DEMAND)
    return maximum(after, 0.0), maximum(0.0 - after, 0.0) * get(terms, site, SELLS)


@kernel
def advance(tree: Tree, terms: Table, frame: Table, later: Table) -> None:
    """Meet the demand, and write the next period's stock. `later` may be the frame itself."""
    for site in range(len(tree.order)):
        stock = _on_hand(terms, frame, site)
        for customer in customers_of(tree, site):
            stock -= get(frame, customer, SENT)
        put(frame, site, OPEN, stock)
        left, short = left_and_short(terms, frame, site)
        carried, sent = left - short if tree.backlog else left, get(frame, site, SENT)
        for slot in range(tree.slots[site]):
            if slot + 1 < tree.slots[site]:
                carried += get(frame, site, STOCK + slot + 1)
            put(later, site, STOCK + slot, carried + _arrives(terms, site, slot + 1, sent))
            carried = every(frame, 0)


@kernel
def advance_back(
    tree: Tree, terms: Table, frame: Table, later: Table, slopes: Table, weights: Table
) -> None:
    """Begin this period's slopes from the next one's, and from its cost times `weights[0, 0]`."""
    zero, weight = every(frame, 0), get(weights, 0, 0)
    put(slopes, len(tree.order), OPEN, 0.0)
    for site in tree.order:
        in_carried, sells = get(later, site, STOCK), get(terms, site, SELLS)
        if_short = (in_carried if tree.backlog else zero) - weight * get(terms, site, SHORTAGE)
        is_short = sells * (get(frame, site, DEMAND) - get(frame, site, OPEN)) > 0
        in_open = where(is_short, if_short, in_carried + weight * get(terms, site, HOLDING))
        in_sent = _arrives(terms, site, 0, in_open) - get(slopes, tree.supplier[site], OPEN)
        put(slopes, site, OPEN, in_open)
        put(slopes, site, STOCK, in_open)
        for slot in range(tree.slots[site]):
            in_sent += _arrives(terms, site, slot + 1, get(later, site, STOCK + slot))
            if slot:
                put(slopes, site, STOCK + slot, get(later, site, STOCK + slot - 1))
        put(slopes, site, SENT, in_sent)
