"""Small networks, and a plain twin of their dynamics and policy."""

import numpy as np

import fastndp
from fastndp_kernels.models.network import flows, outlook, policy
from fastndp_kernels.values.layers import TILE

KEYS = (
    "site",
    "supplier",
    "lead_time",
    "holding_cost",
    "shortage_cost",
    "demand_mean",
    "demand_std",
)
# Customers come before their suppliers here. One supplier sells too, and two sites wait no time.
TREE = [
    dict(zip(KEYS, row, strict=True))
    for row in (
        ("a", "north", 3, 1.0, 9, 5, 2),
        ("b", "north", 0, 1.2, 6, 3, 2),
        ("north", "plant", 0, 0.5, 7, 2, 1.5),
        ("c", "south", 7, 0.8, 12, 6, 3),
        ("south", "plant", 2, 0.4, None, None, None),
        ("plant", None, 2, 0.2, None, None, None),
        ("alone", None, 1, 1.0, 4, 4, 2.5),
    )
]
SHOPS = [
    {"site": "depot", "lead_time": 2, "holding_cost": 0.1},
    {"site": "007", "supplier": "depot", "lead_time": 1, "holding_cost": 0.3, "shortage_cost": 3},
    {"site": "Köln", "supplier": "depot", "lead_time": 2, "holding_cost": 0.4, "shortage_cost": 4},
]
FIRST = np.datetime64("2023-01-02")


def tree(changes=None, **keys):
    return fastndp.Network(
        sites=[row | (changes or {}).get(row["site"], {}) for row in TREE], **keys
    )


def demand(days=200, seed=0):
    """[item, day, shop]"""
    week = np.array([1, 1, 1, 1, 2, 3, 0])[np.arange(days) % 7, None]
    return np.random.default_rng(seed).poisson(np.array([[[8, 14]], [[20, 5]]]) * week)


def rows_of(sold, first=0, step=1, items=("tea", "jam")):
    return [
        {"date": str(FIRST + step * (first + day)), "site": SHOPS[1 + shop]["site"]}
        | {"item": items[item], "quantity": quantity.item()}
        for (item, day, shop), quantity in np.ndenumerate(sold)
    ]


def shops(sold=None, **keys):
    return fastndp.Network(
        **{"sites": SHOPS, "sales": rows_of(demand() if sold is None else sold), **keys}
    )


def plus(value):
    """Like the rest, it carries a complex step through."""
    return np.where(np.real(value) > 0, value, 0)


def least(first, second):
    return first - plus(first - second)


def period(chain, terms, stock, sent, demand):
    """The cost, and the next stock. Each argument has a row a site."""
    cost, later = 0, []
    for site, (own, pipeline) in enumerate(zip(terms, stock, strict=True)):
        due = [*pipeline, 0]
        due = [each + sent[site] * (own[flows.LEAD] == slot) for slot, each in enumerate(due)]
        shipped = sum(sent[other] for other in np.flatnonzero(chain.sites.supplier == site))
        after = due[0] - shipped - demand[site]
        left = plus(after) if chain.sells[site] else after
        cost += own[flows.HOLDING] * left + own[flows.SHORTAGE] * (left - after)
        later.append([due[1] + (after if chain.backlog else left), *due[2:]])
    return cost, later


def _unit(z, smoothness):
    return (z + np.sqrt(z * z + smoothness)) / 2


def _clip(value):
    return np.where(abs(np.real(value)) < 8, value, 8 * np.sign(np.real(value)))


def _requests(design, batch, weights, stock, step):
    """What no decision moves is taken from the batch."""
    rule, sites, terms, frame = batch.rule, design.chain.sites, batch.terms, batch.frames[step]
    outlook.look(rule.outlook, step)
    seen, size, safety = rule.outlook.seen, frame[:, policy.UNIT], frame[:, policy.SAFETY]
    customers = [np.flatnonzero(sites.supplier == site) for site in range(len(sites))]
    gaps, shown, asked, outputs = {}, {len(sites): [0 * size[0]] * 3}, {}, {}
    for site in sites.order[::-1]:
        below, level = sum(gaps[each] for each in customers[site]), seen[site, outlook.LEVEL]
        gaps[site] = below + sum(stock[site]) - frame[site, policy.OWN] - seen[site, outlook.DURING]
        shown[site] = [
            (gaps[site] + seen[site, outlook.NEXT]) / safety[site],
            (below + level) / safety[site],
            (stock[site][0] - level) / size[site] / 2,
        ]

    def stores_below(site):
        return [store for each in customers[site] for store in stores_below(each)] or [site]

    for site in sites.order[::-1]:
        stage, lead, own = int(len(customers[site]) > 0), terms[site, flows.LEAD], seen[site]
        usual = (own[outlook.DURING] + own[outlook.TODAY] - own[outlook.NEXT]) / np.maximum(lead, 1)
        left, bands = 0, np.zeros((policy.BANDS, 16), complex)
        for slot, due in enumerate(stock[site]):
            left = plus(left + due - usual * (slot < lead))
            bands[rule.bands[slot]] += due / frame[site, policy.SIZE]
        moving = [shown[site][0], left / safety[site], *shown[sites.supplier[site]], *bands]
        if stage:
            wanted = sum(asked[each] for each in customers[site] if not len(customers[each]))
            moving += [shown[site][1], (stock[site][0] - wanted) / size[site] / 2]
        layers = rule.suppliers if stage else rule.stores
        tiles = np.hstack(layers.values[step].reshape(layers.tiles, layers.rows, TILE))
        values = tiles[: layers.inputs, 16 * rule.places[site] :][:, :16].astype(complex)
        values[: len(moving)] = _clip(np.array(moving))
        if stage:
            below = stores_below(site)
            heard = sum(size[each] * outputs[each][3:] for each in below) / size[below].sum(axis=0)
            values[len(moving) :][: len(heard)] = heard
        *hidden, last = design.matrices(weights)[stage]
        for matrix in hidden:
            values = _unit(matrix @ values, layers.smoothness)
            values[-1] = 1
        outputs[site] = last @ values
        level = safety[site] * (terms[site, flows.CRITICAL] + weights[site])
        plain = own[outlook.NEXT] + weights[len(sites) + stage] * (
            level - gaps[site] - own[outlook.NEXT]
        )
        asked[site] = size[site] * _unit(plain / size[site] + outputs[site][0], 0.05)
    return asked, outputs


def twin_cost(design, batch, weights):
    """Of the paths that the batch last played, with real quantities."""
    sites, terms, total = design.chain.sites, batch.terms.astype(float), 0
    stock = [
        list(batch.frames[0, at, flows.STOCK :][:slots].astype(float))
        for at, slots in enumerate(sites.slots)
    ]
    for step, frame in enumerate(batch.frames[:-1]):
        sent, outputs = _requests(design, batch, weights, stock, step)
        for site in sites.order:
            room = plus(terms[site, flows.CAPACITY] - sum(stock[site]))
            sent[site] = least(sent[site], room)
        for site in (site for site in sites.order if sites.customers[site]):
            held = plus(stock[site][0] + sent[site] * (terms[site, flows.LEAD] == 0))
            customers = np.flatnonzero(sites.supplier == site)
            keep = frame[site, policy.OWN] * _unit(outputs[site][2] + 1, 4)
            asked = np.array([keep, *(sent[each] for each in customers)])
            shares = np.array([np.ones(16), *(_unit(outputs[each][1], 4) for each in customers)])
            rate = plus(asked.sum(axis=0) - held) / (asked * shares).sum(axis=0)
            cut = asked * plus(1 - rate * shares + 1e-12)
            sent |= zip(
                customers, cut[1:] * least(1, held / (cut.sum(axis=0) + 1e-30)), strict=True
            )
        cost, stock = period(design.chain, terms, stock, sent, frame[:, flows.DEMAND])
        total += cost @ batch.weights[step, 0, 0]
    return total
