"""Any order and shipments, as a policy or an agent gives them."""

from fastndp_kernels.engine.actions import Mask
from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.lowlevel.arrays import Floats, fill
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.models.retailer.dynamics import (
    Retailer,
    find_positions,
    order_limit,
    ship,
    slot,
)


@kernel
def allow(model: Retailer, state: Floats, menu: Menu, mask: Mask) -> None:
    """A mask for the order, then one for each shipment."""
    position, wanted = find_positions(model, state), 0.0
    for i in range(model.stores):
        room = model.store_capacity - model.positions[i]
        first = int(model.production_capacity + 1 + i * (model.store_capacity + 1))
        fill(mask[first : first + int(min(room, state[0])) + 1], 1)
        wanted += room
    fill(mask[: int(order_limit(model, position - min(wanted, state[0]))) + 1], 1)


@kernel
def act(model: Retailer, state: Floats, action: Floats, menu: Menu) -> bool:
    position, shipped, feasible = find_positions(model, state), 0.0, True
    for i in range(model.stores):
        most = min(model.store_capacity - model.positions[i], state[0] - shipped)
        model.shipments[i] = min(action[1 + i], most)
        shipped += model.shipments[i]
        feasible &= action[1 + i] <= most
    post, most = add(menu, 0.0, 0.0), order_limit(model, position - shipped)
    ship(model, state, shipped, post)
    menu.actions[0] = post[model.warehouse_delay] + min(action[0], most)
    return feasible and action[0] <= most


@kernel
def to_action(model: Retailer, state: Floats, post: Floats, action: Floats) -> None:
    """The order, then each shipment."""
    action[0] = post[model.warehouse_delay] - state[model.warehouse_delay]
    for i in range(model.stores):
        last = slot(model, i, model.store_delay)
        action[1 + i] = post[last] - state[last]
        action[0] += action[1 + i] * (model.warehouse_delay == 0)
