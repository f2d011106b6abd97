"""Slow, obvious twins of the kernels."""

import itertools

import numpy as np
from scipy import stats

MASK = 2**64 - 1
GAMMA = 0x9E3779B97F4A7C15


def mix(word):
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & MASK
    return word ^ word >> 31


def subkey(key, index):
    return mix(key & MASK ^ mix((index + 1) * GAMMA & MASK))


def uniforms(key, path, day):
    state = subkey(subkey(key, path), day)
    for draw in itertools.count(1):
        yield (mix(state + draw * GAMMA & MASK) >> 11) / 2**53


def sites(model, state):
    """Views of the warehouse's slots, and of each store's."""
    first = model.warehouse_delay + 1
    return state[:first], state[first:].reshape(model.stores, -1)


def order_up_to(model, state, warehouse_level, store_level):
    """The order and the shipments, one unit at a time."""
    warehouse, stores = sites(model, state)
    positions, shipments = stores.sum(axis=1), np.zeros(model.stores)
    top = min(store_level, model.store_capacity)
    while shipments.sum() < warehouse[0] and (positions + shipments).min() < top:
        shipments[np.argmin(positions + shipments)] += 1
    room = min(warehouse_level, model.warehouse_capacity) - warehouse.sum() + shipments.sum()
    return np.array([np.clip(room, 0, model.production_capacity), *shipments])


def retailer_post(model, state, action):
    post = state.copy()
    warehouse, stores = sites(model, post)
    warehouse[0] -= action[1:].sum()
    warehouse[-1] += action[0]
    stores[:, -1] += action[1:]
    return post


def retailer_day(model, post, draws):
    """The next state, the cost, and the units that customers took."""
    state = post.copy()
    warehouse, stores = sites(model, state)
    levels = [next(draws) for _ in range(model.stores)]
    demand = np.maximum(np.round(stats.norm.ppf(levels, model.demand_mean, model.demand_std)), 0)
    sold = np.minimum(demand, stores[:, 0])
    stores[:, 0] -= sold
    unserved = int((demand - sold).sum())
    batches = [min(left, 64) for left in range(unserved, 0, -64)]
    waiting = sum(stats.binom.ppf(next(draws), size, model.wait_probability) for size in batches)
    special = min(waiting, warehouse[0])
    warehouse[0] -= special

    def storage():
        at_stores = model.store_storage_cost * stores[:, 0].sum()
        return model.warehouse_storage_cost * warehouse[0] + at_stores

    before = storage()
    for site in (warehouse, *stores):
        if len(site) > 1:
            site[:] = [site[0] + site[1], *site[2:], 0]
    cost = before if model.storage_charged == "after_demand" else storage()
    cost += model.special_delivery_cost * special + model.shortage_cost * (unserved - special)
    return state, cost, sold.sum() + special


def gaussians(points, centres, width):
    return np.exp(-((points[..., None, :] - centres) ** 2).sum(axis=-1) / (2 * width**2))


def paper_loop(model, centres, width, w, key, transitions, alpha=0.99, lam=0.8, delta=10.0):
    """Section 2.4 of Patrinos and Sarimveis, step by step. Returns the posts and the weights."""

    def phi(posts):
        return np.insert(gaussians(posts, centres, width), 0, 1, axis=-1)

    def greedy(state):
        posts = []
        for store_level in model.store_levels:
            action = order_up_to(model, state, 0, store_level)
            position = sites(model, state)[0].sum() - action[1:].sum()
            for level in model.warehouse_levels:
                action[0] = np.clip(level - position, 0, model.production_capacity)
                posts.append(retailer_post(model, state, action))
        return posts[np.argmin(phi(np.array(posts)) @ w)]

    size = len(w)
    inverse, a, b, z = delta * np.eye(size), np.zeros((size, size)), np.zeros(size), np.zeros(size)
    posts = [greedy(np.zeros(model.state_size))]
    for day in range(transitions - 1):
        state, cost, _ = retailer_day(model, posts[-1], uniforms(key, 0, day))
        posts.append(greedy(state))
        now, ahead = phi(posts[-2]), phi(posts[-1])
        w = w + inverse @ (a @ w + b)
        inverse = inverse - np.outer(inverse @ now, now @ inverse) / (1 + now @ inverse @ now)
        z = alpha * lam * z + now
        a = a + np.outer(z, alpha * ahead - now)
        b = b + z * cost
    return np.array(posts), w


def block_lspe(phis, costs, alpha, lam, block, fading, ridge, w):
    """Each block's step, from sums weighted as the docs say."""
    z, terms = 0, []
    for now, ahead, cost in zip(phis, phis[1:], costs, strict=False):
        z = alpha * lam * z + now
        terms.append((np.outer(z, alpha * ahead - now), z * cost, np.outer(now, now)))
    for end in range(block, len(terms) + 1, block):
        shares = ((np.arange(end) // block + 1) * block / end) ** fading
        a, b, gram = (np.tensordot(shares, part, 1) for part in zip(*terms[:end], strict=True))
        w = w + np.linalg.solve(gram + ridge * np.eye(len(w)), a @ w + b)
    return w
