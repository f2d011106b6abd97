"""What should settle as a run learns: its weights, values and decisions."""

import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fastndp.core.policy import choices_under
from fastndp.errors import RunError
from fastndp.methods.learners import System
from fastndp.training.history import columns_of, rows_of
from fastndp.training.state import Training
from fastndp_kernels.lowlevel.arrays import Floats

_FIRST_LOOK = 2000  # transitions
_EARLIER = 0.9  # the time of one look, as a share of the next one's
_STATES = 200


def _relative(change: Any, size: Any) -> float:
    return float(change / size) if size > 0 else math.inf if change else 0.0


def fixed_point_distance(system: System, weights: Floats) -> float:
    """From the solution of A w + b = 0, in root mean square over the transitions' values."""
    a, b, gram = system
    ridge = np.diag(1e-12 * np.diag(gram) + (np.diag(gram) == 0))  # for features never seen
    with suppress(np.linalg.LinAlgError):
        gap = np.linalg.solve(a - ridge, a @ weights + b)
        return math.sqrt(_relative(abs(gap @ gram @ gap), abs(weights @ gram @ weights)))
    return math.nan


class Convergence:
    """Looks at the run after each further tenth of it, and compares with the look before."""

    def __init__(self, training: Training) -> None:
        self._training, record = training, training.record
        self._rows, self._last = rows_of(record.convergence), dict(record.last_look)
        has_value = record.pilot_states is not None
        self._policy = training.greedy(record.first_weights).kernel() if has_value else None

    @staticmethod
    def next_after(time: int) -> int:
        mark = float(_FIRST_LOOK)
        while round(mark) <= time:
            mark /= _EARLIER
        return round(mark)

    def wants(self, time: int) -> bool:
        return time >= self.next_after(int(self._last.get("time", 0)))

    def _behaviour(self, weights: Floats) -> tuple[Floats, Floats]:
        """On the sample: the values, and a digest of each decision. NaN if there are none."""
        record, unknown = self._training.record, np.full(1, math.nan)
        if self._policy is None:
            return unknown, unknown
        states, posts = record.pilot_states[:_STATES], record.pilot_posts[:_STATES]
        try:
            chosen = np.hstack(choices_under(self._policy, weights, states))
            values = self._training.value(weights, posts)
        except RunError:  # learning need never come to these states, so looking must not stop it
            return (np.full(len(states), math.nan),) * 2
        return values, np.array([zlib.crc32(row.tobytes()) for row in chosen], float)

    def look(self, time: int, weights: Floats, system: Callable[[], System | None]) -> None:
        last, first = self._last, int(self._training.record.constant)
        if last and np.array_equal(weights, last["weights"]):  # the learner works in long blocks
            last["time"] = np.array(time)
            return
        values, decisions = self._behaviour(weights)
        if last:
            moved, sums = np.linalg.norm((weights - last["weights"])[first:]), system()
            shift = np.std(values - last["values"])  # an offset changes no decision
            self._rows.append(
                {
                    "transitions": time,
                    "weights_moved": _relative(moved, np.linalg.norm(weights[first:])),
                    "values": values,
                    "values_moved": _relative(shift, values.std()) if shift >= 0 else math.nan,
                    "decisions_changed": np.abs(np.sign(decisions - last["decisions"])).mean(),
                    "fixed_point_distance": (
                        fixed_point_distance(sums, weights) if sums else math.nan
                    ),
                }
            )
        seen = {"time": time, "weights": weights, "values": values, "decisions": decisions}
        self._last = {name: np.array(each) for name, each in seen.items()}

    def store(self) -> None:
        record = self._training.record
        record.convergence, record.last_look = columns_of(self._rows), dict(self._last)
