"""An s-type policy in NumPy, vectorised over paths, in single precision (stocks are whole)."""

from collections import deque

import numpy as np

from fastndp import Retailer


def _ration(positions: np.ndarray, stock: np.ndarray, level: float) -> np.ndarray:
    """Ship all the stock, raising the lowest stores first. A column is a path."""
    levels = np.full(len(stock), level, np.float32)
    while True:
        shipments = np.maximum(levels - positions, 0)
        excess = shipments.sum(axis=0) - stock
        if excess.max() <= 0:
            break
        short = np.maximum(np.minimum(shipments, 1).sum(axis=0), 1)
        levels -= np.ceil(np.maximum(excess, 0) / short)
    low = positions <= levels
    return shipments + (low & (low.cumsum(axis=0, dtype=np.int16) <= -excess))


def simulate(model: Retailer, levels: tuple[int, int], paths: int, steps: int) -> np.ndarray:
    """Each path's mean cost after the warm-up. Delays must be above 0."""
    rng = np.random.Generator(np.random.SFC64(1))
    at_warehouse, warehouse_position = np.zeros((2, paths), np.float32)
    at_stores, positions = np.zeros((2, model.stores, paths), np.float32)
    orders_due = deque([at_warehouse.copy()] * (model.warehouse_delay - 1))
    shipments_due = deque([at_stores.copy()] * (model.store_delay - 1))
    total = np.zeros(paths)
    for day in range(-model.warmup, steps):
        shipments = np.maximum(levels[1] - positions, 0)
        shipped = shipments.sum(axis=0)
        if len(short := np.flatnonzero(shipped > at_warehouse)):
            shipments[:, short] = _ration(positions[:, short], at_warehouse[short], levels[1])
            shipped[short] = at_warehouse[short]
        warehouse_position -= shipped
        at_warehouse -= shipped
        order = np.minimum(np.maximum(levels[0] - warehouse_position, 0), model.production_capacity)
        orders_due.append(order)
        shipments_due.append(shipments)

        demand = rng.standard_normal(positions.shape, np.float32)
        demand = np.maximum(np.rint(demand * model.demand_std + model.demand_mean), 0)
        sold = np.minimum(demand, at_stores)
        unserved = (demand - sold).sum(axis=0)
        waiting = rng.binomial(unserved.astype(np.int64), model.wait_probability)
        special = np.minimum(waiting.astype(np.float32), at_warehouse)

        warehouse_position += order - special
        at_warehouse += orders_due.popleft() - special
        positions += shipments - sold
        at_stores += shipments_due.popleft() - sold
        if day >= 0:
            total += (
                model.warehouse_storage_cost * at_warehouse
                + model.store_storage_cost * at_stores.sum(axis=0)
                + model.special_delivery_cost * special
                + model.shortage_cost * (unserved - special)
            )
    return total / steps
