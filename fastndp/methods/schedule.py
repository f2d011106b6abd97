"""A setting that is a number, or that changes with time."""

from typing import Any

from pydantic import model_serializer, model_validator

from fastndp.support.schema import NonNegative, Positive, Schema
from fastndp_kernels.engine import schedule


class Schedule(Schema):
    """end + (start - end) / (1 + transitions / scale)^power."""

    start: NonNegative
    end: NonNegative = 0.0
    scale: Positive = 10_000.0
    power: Positive = 1.0

    @model_validator(mode="wrap")
    @classmethod
    def _from_number(cls, value: Any, validate: Any) -> Any:
        if isinstance(value, dict | Schedule):
            return validate(value)
        start = validate({"start": value}).start
        return validate({"start": start, "end": start})

    @model_serializer(mode="wrap")
    def _to_number(self, dump: Any) -> Any:
        return self.start if self.start == self.end else dump(self)

    def kernel(self) -> schedule.Schedule:
        return schedule.Schedule(**dict(self))


def steady(value: float) -> Schedule:
    return Schedule.model_construct(start=value, end=value)
