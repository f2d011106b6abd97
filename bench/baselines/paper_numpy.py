"""The paper's loop in NumPy: all candidates at once, and distances by one matrix product."""

import numpy as np
from scipy.linalg.blas import dger

from fastndp import Retailer

DISCOUNT, TRACE_DECAY, DELTA = 0.99, 0.8, 10.0


class Loop:
    """For a retailer with delays above 0, whose storage capacities never bind."""

    def __init__(
        self, model: Retailer, centres: np.ndarray, width: float, weights: np.ndarray
    ) -> None:
        size = len(weights)
        self.model, self.weights = model, weights.copy()
        self.order, self.last = model.warehouse_delay, model.last_slots[1:]
        self.store_levels = np.array(model.store_levels, float)[:, None]
        self.warehouse_levels = np.array(model.warehouse_levels, float)
        self.scale = 1 / (2 * width**2)
        self.pull = 2 * self.scale * np.ascontiguousarray(centres.T)
        self.offset = self.scale * (centres**2).sum(axis=1)
        self.a, self.inverse = np.zeros((size, size), order="F"), DELTA * np.eye(size, order="F")
        self.b, self.trace = np.zeros(size), np.zeros(size)
        self.state, self.rng = np.zeros(model.state_size), np.random.default_rng(1)
        self.phi: np.ndarray | None = None
        self.cost, self.listed, self.time = 0.0, 0, 0

    def _share(self, positions: np.ndarray, stock: float) -> np.ndarray:
        """Ship all the stock, raising the lowest stores first."""
        fills = (stock + np.sort(positions).cumsum()) / np.arange(1, len(positions) + 1)
        level = np.floor(fills.min())
        shipments, low = np.maximum(level - positions, 0), positions <= level
        return shipments + (low & (low.cumsum() <= stock - shipments.sum()))

    def choose(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The greedy post-decision state, and its features."""
        order, stock = self.order, state[0]
        positions = state[order + 1 :].reshape(self.model.stores, -1).sum(axis=1)
        shipments = np.maximum(self.store_levels - positions, 0)
        shipped = shipments.sum(axis=1)
        short = shipped.searchsorted(stock, "right")
        if short < len(shipped):
            shipments[short], shipped[short:] = self._share(positions, stock), stock
        wanted = self.warehouse_levels + (shipped - state[:order].sum())[:, None]
        orders = np.minimum(np.maximum(wanted, 0), self.model.production_capacity)
        distinct = np.ones(orders.shape, bool)
        distinct[:, 1:] = orders[:, 1:] != orders[:, :-1]
        distinct[1:] &= (shipped[1:] != shipped[:-1])[:, None]
        rows = distinct.nonzero()[0]
        self.listed += len(rows)

        posts = np.empty((len(shipped), len(state)))
        posts[:], posts[:, 0], posts[:, self.last] = state, stock - shipped, shipments
        posts = posts[rows]
        posts[:, order] = orders[distinct]
        gaussians = posts @ self.pull - self.offset
        gaussians -= self.scale * np.einsum("ij,ij->i", posts, posts)[:, None]
        np.exp(gaussians, out=gaussians)
        best = (gaussians @ self.weights[1:]).argmin()
        return posts[best], np.concatenate(([1.0], gaussians[best]))

    def update(self, phi: np.ndarray, cost: float, phi_next: np.ndarray) -> None:
        self.trace = DISCOUNT * TRACE_DECAY * self.trace + phi
        self.weights += self.inverse @ (self.a @ self.weights + self.b)
        dger(1.0, self.trace, DISCOUNT * phi_next - phi, a=self.a, overwrite_a=True)
        self.b += cost * self.trace
        gain = self.inverse @ phi
        dger(-1 / (1 + gain @ phi), gain, gain, a=self.inverse, overwrite_a=True)

    def _day(self, state: np.ndarray, demand: np.ndarray) -> float:
        model = self.model
        warehouse, stores = np.split(state, [self.order + 1])
        stores = stores.reshape(model.stores, -1)
        left = stores[:, 0] - demand
        unserved = -int(np.minimum(left, 0).sum())
        special = min(self.rng.binomial(unserved, model.wait_probability), warehouse[0])
        stores[:, 1] += np.maximum(left, 0)
        stores[:, :-1], stores[:, -1] = stores[:, 1:], 0
        warehouse[1] += warehouse[0] - special
        warehouse[:-1], warehouse[-1] = warehouse[1:], 0
        return (
            model.warehouse_storage_cost * warehouse[0]
            + model.store_storage_cost * stores[:, 0].sum()
            + model.special_delivery_cost * special
            + model.shortage_cost * (unserved - special)
        )

    def advance(self, transitions: int) -> None:
        model = self.model
        normal = self.rng.normal(model.demand_mean, model.demand_std, (transitions, model.stores))
        for demand in np.maximum(np.rint(normal), 0):
            self.state, phi = self.choose(self.state)
            if self.phi is not None:
                self.update(self.phi, self.cost, phi)
            self.phi, self.cost = phi, self._day(self.state, demand)
        self.time += transitions
