"""A history's periods for training, validation and the test."""

import datetime
from dataclasses import dataclass

import numpy as np

from fastndp.errors import InputError
from fastndp.models.network.history import History

_HELD_OUT = 0.15  # of the periods, for each of validation and the test
_FEWEST_HELD_OUT, _FEWEST_TRAINED = 4, 12


@dataclass(frozen=True)
class Split:
    """The first period of each part."""

    validation: int
    test: int
    end: int

    @classmethod
    def of(
        cls,
        history: History,
        validation_from: datetime.date | None,
        test_from: datetime.date | None,
    ) -> "Split":
        calendar, end = history.calendar, history.periods
        usual = max(round(_HELD_OUT * end), _FEWEST_HELD_OUT)

        def period(date: datetime.date) -> int:
            return min(max(calendar.period_of(date), 0), end)

        test = period(test_from) if test_from else end - usual
        validation = period(validation_from) if validation_from else test - usual
        if validation < _FEWEST_TRAINED or min(test - validation, end - test) < _FEWEST_HELD_OUT:
            raise InputError(
                f"sales: training needs {_FEWEST_TRAINED} periods, and validation and the test "
                f"{_FEWEST_HELD_OUT} each. Of the {end:,} from {calendar.date(0)}, by the "
                f"{calendar.name}, they have {max(validation, 0)}, {test - validation} "
                f"and {end - test}"
            )
        return cls(validation, test, end)

    def span(self, part: str) -> tuple[int, int]:
        spans = {"training": (0, self.validation), "validation": (self.validation, self.test)}
        return spans.get(part, (self.test, self.end))


def blocks_of(periods: int) -> np.ndarray:
    """The lengths of runs of periods, long enough that their costs are nearly independent."""
    count = int(np.clip(round(periods**0.4), _FEWEST_HELD_OUT, 12))
    return np.bincount(np.arange(periods) * count // periods)
