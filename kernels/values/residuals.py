"""Charge each step the Bellman residual of a valuer that looks ahead.

The long-run average is that of the policy played, whatever the values. The better they are, the
less noise it has (Henderson and Glynn, 2002).
"""

from fastndp_kernels.engine.interfaces import Step
from fastndp_kernels.engine.streams import Stream
from fastndp_kernels.lowlevel.arrays import Floats
from fastndp_kernels.lowlevel.compiler import kernel
from fastndp_kernels.lowlevel.structs import Struct, call
from fastndp_kernels.values.neural import Valuer, value_of_point, value_of_post


class Residuals(Struct):
    step: Step
    valuer: Valuer


@kernel
def step(data: Residuals, post: Floats, rng: Stream, state: Floats) -> tuple[float, bool]:
    """The loop has left `state` as the one in which `post` was chosen."""
    residual = value_of_post(data.valuer, post) - value_of_point(data.valuer, state)
    return residual, call(data.step, post, rng, state)[1]
