"""A system without controls: its post-decision state is its state."""

from fastndp_kernels.engine.menu import Menu, add
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.simd import copy
from fastndp_kernels.lowlevel.structs import Struct


@kernel
def stay(unused: Struct, state: Floats, menu: Menu) -> None:
    copy(state, add(menu, 0.0, 0.0))
