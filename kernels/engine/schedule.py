"""Step sizes, exploration rates and temperatures that change with time."""

from fastndp_kernels.lowlevel.compiler import inline
from fastndp_kernels.lowlevel.structs import Struct


class Schedule(Struct):
    """end + (start - end) / (1 + time / scale)^power."""

    start: float
    end: float
    scale: float
    power: float


@inline
def value_at(schedule: Schedule, time: int) -> float:
    if schedule.start == schedule.end:
        return schedule.start
    decay = (1 + time / schedule.scale) ** -schedule.power
    return schedule.end + (schedule.start - schedule.end) * decay
