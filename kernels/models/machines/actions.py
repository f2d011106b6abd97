"""Any set of working machines, as a policy or an agent gives it."""

from fastndp_kernels.engine.actions import Mask
from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.models.machines.dynamics import (
    WORKED,
    Machines,
    blocked,
    movable,
    move,
    unblocked,
)


@kernel
def allow(model: Machines, state: Floats, menu: Menu, mask: Mask) -> None:
    """The mask has an axis for each machine, so the first machine is a place's highest bit."""
    able, full = movable(model, state)
    for place in range(len(mask)):
        working = 0
        for i in range(model.machines):
            working |= (place >> (model.machines - 1 - i) & 1) << i
        mask[place] = not (working & ~able or blocked(working, full))


@kernel
def act(model: Machines, state: Floats, action: Floats, menu: Menu) -> bool:
    asked = 0
    for i in range(len(action)):
        asked |= int(action[i]) << i
    able, full = movable(model, state)
    working = unblocked(asked & able, full)
    move(model, state, working, add(menu, float(working), 0.0))
    return working == asked


@kernel
def to_action(model: Machines, state: Floats, post: Floats, action: Floats) -> None:
    for i in range(model.machines):
        action[i] = post[model.machines + i] == WORKED
