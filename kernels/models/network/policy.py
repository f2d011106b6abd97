"""Each site's request: an echelon order-up-to rule on the forecast, corrected by a network.

All stores share one network. All suppliers share another, which also hears from the stores below.
Quantities are measured in a site's own *unit*, about one period's forecast error, so the same
weights serve every site and item. `weights` begins with each site's safety factor, then two gains:
the share of its gap that a store, and a supplier, makes up at once. The baseline has only those.
"""

from typing import Any

from fastndp_kernels.lowlevel.arrays import Ints, Singles, Singles3
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.lanes import PATHS, add, every, get, put, read, write
from fastndp_kernels.lowlevel.simd import maximum, minimum, sqrt, total, where
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.network import flows, outlook
from fastndp_kernels.models.network.flows import (
    FREE,
    KEEP,
    POSITION,
    REQUEST,
    SHARE,
    STOCK,
    Table,
    Tree,
)
from fastndp_kernels.models.network.outlook import ITEM_SIGNS, OWN_SIGNS, SIGNS, Outlook
from fastndp_kernels.values.dense import unit, unit_slope
from fastndp_kernels.values.layers import TILE, Layers, backward, forward, inputs_at, outputs_at

# A frame's fields.
UNIT = FREE
SAFETY = FREE + 1  # the unit of the error over the site's reach
SIZE = FREE + 2  # the unit of stock
OWN = FREE + 3  # the forecast of its own sales today
BELOW = FREE + 4  # its customers' echelon stock, less their forecast
GAP = FREE + 5  # the same, with its own
SHORT = FREE + 6  # of its level, beyond the usual order
SLOPE = FREE + 7  # of the request's rounded corner
EMPTY = FREE + 8  # the last slot at which forecast demand would empty the shelf
WANTED = FREE + 9  # by the stores that it supplies
POOL = FREE + 10  # the units of all stores below it; then their messages, weighted by those
MESSAGES = 5
SHOWN = POOL + 1 + MESSAGES  # three inputs that it shows to its customers
LEVEL = SHOWN + 3  # the echelon order-up-to level

# Inputs that move with the stock, for stores and then for suppliers too; and outputs.
BANDS = 5
_GAP, _AT_ARRIVAL, _SHOWN, _BANDS = 0, 1, 2, 5
_BELOW, _SLACK, _HEARD = range(_BANDS + BANDS, _BANDS + BANDS + 3)
MOVING = (_BELOW, _HEARD + MESSAGES)
FIXED = 8
_ORDER, _SHARE, _KEEP, _MESSAGES = range(4)
OUTPUTS = _MESSAGES + MESSAGES

_LARGEST = 8.0  # input
_CORNER = 0.05
_TINY = 1e-12


class Rule(Struct):
    tree: Tree
    outlook: Outlook
    weights: Singles
    learned: bool
    stores: Layers
    suppliers: Layers
    places: Ints  # of each site, among the stores or the suppliers
    bands: Ints  # of each slot of stock


@inline
def _clipped(value: Any) -> Any:
    return minimum(maximum(value, -_LARGEST), _LARGEST)


@inline
def _seen(rule: Rule, frame: Table, site: int, field: int) -> Any:
    seen = rule.outlook.seen
    group, lane = divmod(site * frame.shape[2], PATHS)
    return read(seen, (group * seen.shape[1] + field) * PATHS + lane, frame)


@inline
def _is_supplier(rule: Rule, site: int) -> bool:
    return bool(rule.tree.firsts[site + 1] > rule.tree.firsts[site])


@kernel
def _survey(rule: Rule, terms: Table, frame: Table) -> None:
    """Units, gaps and levels, from the stores upwards."""
    tree, zero = rule.tree, every(frame, 0)
    for site in tree.order[::-1]:
        level, spread = (
            _seen(rule, frame, site, outlook.LEVEL),
            _seen(rule, frame, site, outlook.SPREAD),
        )
        pack, coming = get(terms, site, flows.PACK), _seen(rule, frame, site, outlook.NEXT)
        size = sqrt(spread * spread + 0.01 * level * level + 0.1 * pack * pack)
        size = where(level > 1e-9, size, zero + 1e-6)
        safety = size * sqrt(get(terms, site, flows.REACH) + 1.0)
        own, below, stock = (
            _seen(rule, frame, site, outlook.TODAY),
            zero,
            get(frame, site, POSITION),
        )
        for customer in flows.customers_of(tree, site):
            own -= _seen(rule, frame, customer, outlook.TODAY)
            below += get(frame, customer, GAP)
            stock += get(frame, customer, LEVEL) - get(frame, customer, SHORT)
            stock -= _seen(rule, frame, customer, outlook.NEXT)
        own = maximum(own, 0.0) * get(terms, site, flows.SELLS)
        gap = below + get(frame, site, POSITION) - own - _seen(rule, frame, site, outlook.DURING)
        short = safety * (get(terms, site, flows.CRITICAL) + rule.weights[site]) - gap - coming
        put(frame, site, UNIT, size)
        put(frame, site, SAFETY, safety)
        put(frame, site, SIZE, size + level)
        put(frame, site, OWN, own)
        put(frame, site, BELOW, below)
        put(frame, site, GAP, gap)
        put(frame, site, SHORT, short)
        put(frame, site, LEVEL, short + coming + stock)
        put(frame, site, SHOWN, _clipped((gap + coming) / safety))
        put(frame, site, SHOWN + 1, _clipped((below + level) / safety))
        put(frame, site, SHOWN + 2, _clipped(0.5 * (get(frame, site, STOCK) - level) / size))
        for field in range(WANTED, SHOWN):
            put(frame, site, field, 0.0)


@kernel
def _describe(
    rule: Rule, terms: Table, frame: Table, site: int, inputs: Singles, fixed: int
) -> None:
    """The inputs that stores and suppliers both have."""
    zero, supplier = every(frame, 0), rule.tree.supplier[site]
    size, lead, safety = (
        get(frame, site, UNIT),
        get(terms, site, flows.LEAD),
        get(frame, site, SAFETY),
    )
    usual = _seen(rule, frame, site, outlook.DURING) + _seen(rule, frame, site, outlook.TODAY)
    usual = (usual - _seen(rule, frame, site, outlook.NEXT)) / maximum(lead, 1.0)
    left, empty, band, stretch = zero, zero - 1.0, zero, 1.0 / get(frame, site, SIZE)
    for slot in range(rule.tree.slots[site]):
        due = get(frame, site, STOCK + slot)
        left += due - where(lead > slot + 0.5, usual, zero)
        left, empty = maximum(left, 0.0), where(left < 0, slot, empty)
        band = band + due if slot and rule.bands[slot] == rule.bands[slot - 1] else due
        write(inputs, (_BANDS + rule.bands[slot]) * TILE, _clipped(band * stretch))
    put(frame, site, EMPTY, empty)
    write(inputs, _GAP * TILE, get(frame, site, SHOWN))
    write(inputs, _AT_ARRIVAL * TILE, _clipped(left / safety))
    for field in range(3):
        write(inputs, (_SHOWN + field) * TILE, get(frame, supplier, SHOWN + field))
    room = get(terms, site, flows.CAPACITY) - usual * (lead + 1.0)
    for place, value in enumerate(
        (
            zero + 1.0,
            sqrt(lead) - 1.5,
            2.0 * get(terms, site, flows.CRITICAL) - 2.5,
            get(terms, site, flows.DEARNESS),
            3.0 * size * stretch - 1.0,
            get(terms, site, flows.PACK) / size,
            minimum(size / (get(frame, supplier, UNIT) + _TINY), 1.0),
            0.25 * _clipped(room / safety) - 2.0,
        )
    ):
        write(inputs, (fixed + place) * TILE, _clipped(value))
    if rule.outlook.memory:
        seen, at = rule.outlook.seen, (fixed + FIXED) * TILE
        for sign in range(OWN_SIGNS):
            write(inputs, at + sign * TILE, _clipped(_seen(rule, frame, site, SIGNS + sign)))
        for sign in range(ITEM_SIGNS):
            value = read(seen, ((len(seen) - 1) * seen.shape[1] + SIGNS + sign) * PATHS, frame)
            write(inputs, at + (OWN_SIGNS + sign) * TILE, _clipped(value))


@inline
def _request(rule: Rule, frame: Table, site: int, stage: int, outputs: Singles) -> None:
    zero, size = every(frame, 0), get(frame, site, UNIT)
    gain, order, share, keep, corner = (
        rule.weights[len(rule.places) + stage],
        zero,
        zero,
        zero,
        _TINY,
    )
    if rule.learned:
        order, share = read(outputs, _ORDER * TILE, frame), read(outputs, _SHARE * TILE, frame)
        keep, corner = read(outputs, _KEEP * TILE, frame), _CORNER
    plain = _seen(rule, frame, site, outlook.NEXT) + gain * get(frame, site, SHORT)
    request = unit(plain / size + order, corner)
    put(frame, site, REQUEST, request * size)
    put(frame, site, SLOPE, unit_slope(request, corner))
    put(frame, site, SHARE, unit(share, 4.0))
    put(frame, site, KEEP, get(frame, site, OWN) * unit(keep + 1.0, 4.0) * stage)


@kernel
def request(rule: Rule, terms: Table, frame: Table, period: int) -> None:
    """`period` is where the networks keep their values. The outlook has been looked at."""
    tree, paths = rule.tree, frame.shape[2]
    flows.find_positions(tree, frame)
    _survey(rule, terms, frame)
    for stage in range(2):
        layers = rule.suppliers if stage else rule.stores
        values = layers.values[period]
        for site in tree.order[::-1]:
            if rule.learned and _is_supplier(rule, site) == stage:
                inputs = values[inputs_at(layers, rule.places[site] * paths) :]
                _describe(rule, terms, frame, site, inputs, layers.moving)
                if stage:
                    slack = get(frame, site, STOCK) - get(frame, site, WANTED)
                    write(inputs, _BELOW * TILE, get(frame, site, SHOWN + 1))
                    write(inputs, _SLACK * TILE, _clipped(0.5 * slack / get(frame, site, UNIT)))
                    for field in range(1 + MESSAGES):
                        add(
                            frame, tree.supplier[site], POOL + field, get(frame, site, POOL + field)
                        )
                    for field in range(MESSAGES):
                        heard = get(frame, site, POOL + 1 + field) / get(frame, site, POOL)
                        write(inputs, (_HEARD + field) * TILE, heard)
        forward(layers, rule.weights, period)
        for site in tree.order:
            if _is_supplier(rule, site) == stage:
                outputs = values[outputs_at(layers, rule.places[site] * paths) :]
                _request(rule, frame, site, stage, outputs)
                supplier, size = tree.supplier[site], get(frame, site, UNIT)
                if rule.learned and not stage and supplier < len(tree.order):
                    add(frame, supplier, WANTED, get(frame, site, REQUEST))
                    add(frame, supplier, POOL, size)
                    for field in range(MESSAGES):
                        message = read(outputs, (_MESSAGES + field) * TILE, frame)
                        add(frame, supplier, POOL + 1 + field, size * message)


@inline
def _inside(value: Any, slope: Any) -> Any:
    return where(value * value < _LARGEST**2, slope, value * 0.0)


@inline
def _input_slope(layers: Layers, period: int, at: int, field: int, frame: Singles3) -> Any:
    value = read(layers.values[period], at + field * TILE, frame)
    return _inside(value, read(layers.changes, at + field * TILE, frame))


@inline
def _request_back(
    rule: Rule, frame: Singles3, slopes: Singles3, site: int, stage: int, gradient: Singles
) -> None:
    layers, supplier = rule.suppliers if stage else rule.stores, rule.tree.supplier[site]
    size, in_request = get(frame, site, UNIT), get(slopes, site, REQUEST)
    if not stage:
        in_request += get(slopes, supplier, WANTED)
    in_plain, gain = in_request * get(frame, site, SLOPE), len(rule.places) + stage
    gradient[gain] += total(in_plain * get(frame, site, SHORT))
    gradient[site] += rule.weights[gain] * total(in_plain * get(frame, site, SAFETY))
    put(slopes, site, GAP, 0.0 - rule.weights[gain] * in_plain)
    if rule.learned:
        changes = layers.changes[outputs_at(layers, rule.places[site] * PATHS) :]
        own, in_share = get(frame, site, OWN), get(slopes, site, SHARE)
        in_keep = (
            get(slopes, site, KEEP) * own * unit_slope(get(frame, site, KEEP) / (own + _TINY), 4.0)
        )
        write(changes, _ORDER * TILE, in_plain * size)
        write(changes, _SHARE * TILE, in_share * unit_slope(get(frame, site, SHARE), 4.0))
        write(changes, _KEEP * TILE, in_keep)
        for field in range(MESSAGES):
            in_message = size * get(slopes, supplier, POOL + 1 + field) * (1 - stage)
            write(changes, (_MESSAGES + field) * TILE, in_message)


@inline
def _describe_back(
    rule: Rule, frame: Singles3, slopes: Singles3, site: int, stage: int, period: int
) -> None:
    layers, supplier = rule.suppliers if stage else rule.stores, rule.tree.supplier[site]
    at, stretch = inputs_at(layers, rule.places[site] * PATHS), 1.0 / get(frame, site, SIZE)
    add(slopes, site, SHOWN, read(layers.changes, at + _GAP * TILE, frame))
    for field in range(3):
        add(
            slopes,
            supplier,
            SHOWN + field,
            read(layers.changes, at + (_SHOWN + field) * TILE, frame),
        )
    in_left = _input_slope(layers, period, at, _AT_ARRIVAL, frame) / get(frame, site, SAFETY)
    for slot in range(rule.tree.slots[site]):
        in_due = stretch * _input_slope(layers, period, at, _BANDS + rule.bands[slot], frame)
        add(
            slopes,
            site,
            STOCK + slot,
            where(get(frame, site, EMPTY) < slot, in_due + in_left, in_due),
        )
    if stage:
        in_slack = 0.5 * _input_slope(layers, period, at, _SLACK, frame) / get(frame, site, UNIT)
        add(slopes, site, SHOWN + 1, read(layers.changes, at + _BELOW * TILE, frame))
        add(slopes, site, STOCK, in_slack)
        put(slopes, site, WANTED, 0.0 - in_slack)
        for field in range(POOL + 1, SHOWN):
            in_heard = read(layers.changes, at + (_HEARD + field - POOL - 1) * TILE, frame)
            put(
                slopes,
                site,
                field,
                in_heard / get(frame, site, POOL) + get(slopes, supplier, field),
            )


@kernel
def request_back(
    rule: Rule, frame: Singles3, slopes: Singles3, period: int, gradient: Singles
) -> None:
    """From the slopes in the requests, shares and positions to those in the stock and weights."""
    tree, outside = rule.tree, len(rule.tree.order)
    for site in range(outside + 1):
        for field in range(BELOW if site == outside else SHOWN, LEVEL):
            put(slopes, site, field, 0.0)
    for stage in range(1, -1, -1):
        for site in tree.order:
            if _is_supplier(rule, site) == stage:
                _request_back(rule, frame, slopes, site, stage, gradient)
        backward(rule.suppliers if stage else rule.stores, rule.weights, period)
        for site in tree.order:
            if rule.learned and _is_supplier(rule, site) == stage:
                _describe_back(rule, frame, slopes, site, stage, period)
    for site in tree.order:
        stretch, size = 1.0 / get(frame, site, SAFETY), get(frame, site, UNIT)
        in_gap = get(slopes, site, GAP) + get(slopes, tree.supplier[site], BELOW)
        in_gap += stretch * _inside(get(frame, site, SHOWN), get(slopes, site, SHOWN))
        in_below = stretch * _inside(get(frame, site, SHOWN + 1), get(slopes, site, SHOWN + 1))
        in_stock = 0.5 * _inside(get(frame, site, SHOWN + 2), get(slopes, site, SHOWN + 2)) / size
        put(slopes, site, BELOW, in_gap + in_below)
        add(slopes, site, STOCK, in_stock)
        for slot in range(tree.slots[site]):
            add(slopes, site, STOCK + slot, in_gap + get(slopes, site, POSITION))
