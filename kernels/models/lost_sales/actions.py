"""Any order, as a policy or an agent gives it."""

from fastndp_kernels.engine.actions import Mask
from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.lowlevel.arrays import Floats, fill, sum_of
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct


class Orders(Struct):
    position_limit: float


@kernel
def allow(orders: Orders, state: Floats, menu: Menu, mask: Mask) -> None:
    fill(mask[: int(orders.position_limit - sum_of(state)) + 1], 1)


@kernel
def act(orders: Orders, state: Floats, action: Floats, menu: Menu) -> bool:
    order = min(action[0], orders.position_limit - sum_of(state))
    copy(state, add(menu, order, 0.0))
    return order == action[0]
