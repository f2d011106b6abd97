"""Our policy network and simulator for a warehouse and its stores, in jitted JAX.

It is given the demands and all inputs that no decision moves, which our step finds for itself.
Arrays have paths in their last axis.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.timing import interleave, paced, require
from fastndp.methods.descent import Descent, Gradient
from fastndp.support.progress import working
from fastndp.values.direct import PolicyNetwork
from fastndp_kernels.models.network import flows, policy
from fastndp_kernels.values.layers import TILE


def _unit(z: Any, smoothness: float) -> Any:
    return 0.5 * (z + jnp.sqrt(z * z + smoothness))


def _network(matrices: list[Any], moving: list[Any], fixed: Any, skipped: int) -> Any:
    first = matrices[0]
    values = jnp.stack(jnp.broadcast_arrays(*moving))
    sums = jnp.tensordot(first[:, : len(moving)], values, 1)
    sums += jnp.tensordot(first[:, skipped:], fixed, 1)[..., None]
    for matrix in matrices[1:]:
        sums = jnp.tensordot(matrix[:, :-1], _unit(sums[:-1], 0.5), 1) + matrix[:, -1:, None]
    return sums


def cost_function(batch: Any) -> Any:
    """Of the weights, the first stock [slot, site, path] and the demands [period, site, path]."""
    rule, frame, terms = batch.rule, batch.frames[0, :-1, :, :1], batch.terms[..., :1]
    lead, mean, size, safety = (
        terms[:, flows.LEAD],
        terms[:, flows.MEAN],
        frame[:, policy.UNIT],
        frame[:, policy.SAFETY],
    )
    slots, stages = (
        np.arange(frame.shape[1] - flows.STOCK)[:, None, None],
        (slice(1, None), slice(1)),
    )
    fixed, bands = [], np.equal.outer(np.arange(policy.BANDS), rule.bands).astype(np.float32)
    for layers, count in ((rule.stores, len(lead) - 1), (rule.suppliers, 1)):
        tiles = layers.values[0].reshape(layers.tiles, layers.rows, TILE)
        fixed.append(np.hstack(tiles)[layers.moving : layers.inputs, ::16][:, :count])

    def clip(value: Any) -> Any:
        return jnp.clip(value, -8, 8)

    def period(weights: Any, stock: Any, demand: Any) -> tuple[Any, Any]:
        factors, gains, *matrices = weights
        position = stock.sum(axis=0)
        gaps = position[1:] - (lead[1:] + 1) * mean[1:]
        below = gaps.sum(axis=0, keepdims=True)
        gaps = jnp.vstack([below + position[:1] - lead[:1] * mean[:1], gaps])
        short = safety * (terms[:, flows.CRITICAL] + factors) - gaps - mean
        gap, left = clip((gaps + mean) / safety), 0.0
        for slot, due in enumerate(stock):
            left = jnp.maximum(left + due - (lead > slot) * mean, 0)
        shown = [
            gap[:1],
            clip((below + mean[:1]) / safety[:1]),
            clip(0.5 * (stock[0, :1] - mean[:1]) / size[:1]),
        ]
        held = clip(jnp.tensordot(bands, stock, 1) / (size + mean))

        def request(stage: int, shown: list[Any], more: list[Any]) -> tuple[Any, Any]:
            own = stages[stage]
            moving = [gap[own], clip(left[own] / safety[own]), *shown, *held[:, own], *more]
            skipped = (rule.stores, rule.suppliers)[stage].moving
            outputs = _network(matrices[stage], moving, fixed[stage], skipped)
            plain = (mean[own] + gains[stage] * short[own]) / size[own]
            return size[own] * _unit(plain + outputs[0], 0.05), outputs

        asked, outputs = request(0, shown, [])
        heard = (size[1:] * outputs[3:]).sum(axis=1, keepdims=True) / size[1:].sum()
        slack = stock[0, :1] - asked.sum(axis=0)
        order, _ = request(1, [0.0] * 3, [shown[1], clip(0.5 * slack / size[:1]), *heard])
        shares = _unit(outputs[1], 4.0)
        rate = jnp.maximum(-slack, 0) / (asked * shares).sum(axis=0)
        cut = asked * jnp.maximum(1 - rate * shares, 0)
        sent = cut * jnp.minimum(stock[0, 0] / (cut.sum(axis=0) + 1e-12), 1)
        after = jnp.vstack([stock[0, :1] - sent.sum(axis=0), stock[0, 1:] - demand[1:]])
        left = jnp.vstack([after[:1], jnp.maximum(after[1:], 0)])
        cost = terms[:, flows.HOLDING] * left + terms[:, flows.SHORTAGE] * (left - after)
        later = jnp.concatenate([stock[1:2] + left, stock[2:], 0 * stock[:1]])
        return later + (lead == slots + 1) * jnp.vstack([order, sent]), cost.sum()

    def total(weights: Any, stock: Any, demands: Any) -> Any:
        costs = jax.lax.scan(lambda stock, demand: period(weights, stock, demand), stock, demands)[
            1
        ]
        return costs @ batch.weights[:, 0, 0, 0]

    return total


def race(model: Any, width: int) -> list[float]:
    """The seconds of our training step and of JAX's, on 32 paths, once they are seen to agree."""
    family = model.pathwise(model.tuned_levels(1), 1, PolicyNetwork(width=width))
    with working(threads=1):
        descent = Descent(family, Gradient(), family.first_weights(np.random.default_rng(0)), 1)
    for step in range(50):
        descent.step(step, 0)
    batch, ours, sites = family.batch(), np.zeros(family.size, np.float32), len(model.sites)
    cost = batch(descent.latest, 1, 0.0, ours)

    def parts(flat: np.ndarray) -> Any:
        return [flat[:sites, None], flat[sites : sites + 2], *family.design.matrices(flat)]

    frames, weights = batch.data.frames[:-1, :-1], parts(descent.latest.copy())
    stock, demands = frames[0, :, flows.STOCK :].transpose(1, 0, 2), frames[:, :, flows.DEMAND]
    find = jax.value_and_grad(cost_function(batch.data))
    their_cost, theirs = jax.jit(find)(weights, stock, demands)
    ours, theirs = (
        np.concatenate([*map(np.ravel, jax.tree.leaves(each))]) for each in (parts(ours), theirs)
    )
    require(abs(their_cost / cost - 1) < 1e-4, "the same cost")
    require(np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(ours), "the same gradient")

    @jax.jit
    def adam(weights: Any, first: Any, second: Any, stock: Any, demands: Any) -> Any:
        slopes = find(weights, stock, demands)[1]
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, slopes)
        second = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, second, slopes)
        moved = jax.tree.map(
            lambda w, m, v: w - 0.01 * m / (jnp.sqrt(v) + 1e-8), weights, first, second
        )
        return moved, first, second

    nothing = jax.tree.map(np.zeros_like, weights)
    given = jax.device_put((weights, nothing, nothing, np.tile(stock, 2), np.tile(demands, 2)))
    return interleave(
        paced(lambda count: [descent.step(step, 0.5) for step in range(count)], 0.3),
        paced(lambda count: [jax.block_until_ready(adam(*given)) for _ in range(count)], 0.3),
        rounds=5,
    )
