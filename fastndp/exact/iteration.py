"""Value, policy and modified policy iteration, each stopped by bounds on the true answer.

With d = TJ - J, the average cost lies between the least and the greatest d (Odoni), and the
discounted values between TJ plus discount / (1 - discount) times those (MacQueen). The bounds
hold for any J, so nothing that is done to J between backups can make an answer wrong.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastndp.errors import RunError
from fastndp.exact.direct import correction
from fastndp.exact.options import Options
from fastndp.exact.process import Chain, Process
from fastndp.support.progress import bar
from fastndp_kernels.lowlevel.arrays import Floats, Ints

_ROUNDING = 8 * math.ulp(1.0)  # of a backup, relative to the largest value
_DAMPED_STEP = 0.8  # a full step would circle for ever on a periodic chain
_BATCH = 10  # sweeps
_BATCHES_A_POLICY = {"auto": 30, "modified": 30, "policy": 100}
_PARTIAL_EVALUATION = 0.03  # the share of the residual that modified policy iteration leaves
_SLOW_BATCH = 0.3  # if a batch leaves more of the residual, the policy is improved instead
_STALLED_BATCH = 0.75  # and if more than this, elimination is tried
_SWEEPS_AN_ELIMINATION = 300
_PATIENCE = 1000  # sweeps before a residual that stands still is taken as final
_STUCK_AVERAGE = (
    "the long-run average cost seems to differ from state to state (the problem is multichain), "
    "or the states mix too slowly; give a discount"
)
_STUCK_TOTAL = (
    "some policy seems never to end its episode while its cost stays bounded or falls, or no "
    "policy ends it; give a discount below 1"
)


@dataclass(frozen=True)
class Start:
    """The numbers of the start states, and their probabilities."""

    numbers: Ints
    weights: Floats

    def mean(self, values: Floats) -> float:
        return float(np.sum(values[self.numbers] * self.weights))


@dataclass(frozen=True)
class Answer:
    cost: float
    error_bound: float
    values: Floats
    sweeps: int


class _Iteration:
    """Drives the residual TJ + shift - J towards a constant, or towards 0 if episodes end."""

    def __init__(self, process: Process, options: Options) -> None:
        self.process, self.options = process, options
        self.discount = 1.0 if options.discount is None else options.discount
        self.values, self.residual = np.zeros(process.size), np.empty(process.size)
        self.low = self.high = self.rounding = self.shift = 0.0
        self.spread = self._last_spread = math.inf
        self.sweeps = 0
        self._eliminates = options.method == "policy"
        # The sweeps after which one is tried: even a cheap one costs as much as hundreds.
        self._next_elimination = 0 if self._eliminates else _SWEEPS_AN_ELIMINATION
        self._measure(process.back_up)
        costs = np.abs(self.residual[self.residual != 0])
        self.typical_cost = float(costs.mean()) if len(costs) else 1.0
        self.least_cost = float(costs.min(initial=math.inf))

    def _measure(self, back_up: Callable[[Floats, float, Floats], None]) -> None:
        if self.sweeps >= self.options.max_sweeps:
            raise RunError(
                f"no convergence in {self.sweeps:,} sweeps (the residual spans {self.spread:.3g}): "
                "raise max_sweeps or tolerance, or lower the discount"
            )
        self.sweeps += 1
        back_up(self.values, self.discount, self.residual)
        largest = max(float(self.residual.max()), -float(self.residual.min()))
        if not math.isfinite(largest):
            raise RunError("the values overflowed: use a smaller unit of cost")
        self.residual -= self.values
        if self.shift:
            self.residual += self.shift
        self.low, self.high = float(self.residual.min()), float(self.residual.max())
        if self.process.ends:  # the end is one more state, whose residual is 0
            self.low, self.high = min(self.low, 0), max(self.high, 0)
        self._last_spread, self.spread = self.spread, self.high - self.low
        self.rounding = _ROUNDING * (largest + self.spread)

    def _move(self, change: Floats) -> None:
        self.values += change
        if not self.process.ends:  # only differences matter, and small values round less
            self.values -= self.values[0]

    def _step(self) -> None:
        if self.spread > 0.95 * self._last_spread:
            self.residual *= _DAMPED_STEP
        self._move(self.residual)

    def _eliminate(self, chain: Chain) -> bool:
        if chain.rows is None or self.sweeps < self._next_elimination:
            return False
        change = correction(chain.rows, self.discount, self.residual, not self.process.ends)
        if change is None:
            self._next_elimination = 4 * self.sweeps
            return False
        self._move(change)
        self._eliminates = True
        return True

    def _evaluate(self, chain: Chain, goal: float) -> None:
        """Move the values towards the chain's own."""
        method = self.options.method
        if self._eliminates and self._eliminate(chain):
            return
        # Once improvements add little to the residual, the policy is worth evaluating in full.
        if method != "policy" and not (self.sweeps > 1 and self.spread < 2 * self._last_spread):
            goal = max(goal, _PARTIAL_EVALUATION * self.spread)
        for _ in range(_BATCHES_A_POLICY[method]):
            before = self.spread
            for _ in range(_BATCH):
                self._step()
                if self.spread <= max(goal, self.rounding):
                    return
                self._measure(chain.back_up)
            if self.spread > _SLOW_BATCH * before and method != "policy":
                stalled = self.spread > _STALLED_BATCH * before
                if method == "auto" and stalled and self._eliminate(chain):
                    return
                break
        self._step()

    def converge(self, goal: Callable[[], float]) -> None:
        """Iterate until the residual spans no more than `goal()`, or than rounding allows."""
        rounds, began, first_spread, earlier = 0, self.sweeps, self.spread, None
        with bar("solving", 100, "%") as progress:
            while self.spread > (wanted := max(goal() - 2 * self.rounding, self.rounding)):
                rounds += 1
                patient = self.sweeps - began >= _PATIENCE or (self._eliminates and rounds >= 16)
                if patient and rounds & (rounds - 1) == 0:
                    if earlier is not None and self._stands_still(earlier):
                        return
                    earlier = self.residual.copy()
                if 0 < wanted < self.spread < first_spread:
                    done = math.log(first_spread / self.spread) / math.log(first_spread / wanted)
                    progress.update(max(int(100 * done) - progress.n, 0))
                chain = None if self.options.method == "value" else self.process.chain()
                if chain is None:
                    self._step()
                else:
                    self._evaluate(chain, wanted / 2)
                self._measure(self.process.back_up)

    def _stands_still(self, earlier: Floats) -> bool:
        """True if rounding is why; any other reason is an error."""
        change = self.residual - earlier
        if np.ptp(change) + self.process.ends * abs(change[0]) > 1e-6 * self.spread + self.rounding:
            return False
        if self.spread <= 16 * self.rounding:
            return True
        if self.discount < 1:
            raise RunError("no convergence: the discount is too close to 1 for this problem")
        raise RunError(f"no convergence: {_STUCK_TOTAL if self.process.ends else _STUCK_AVERAGE}")

    def restart(self, shift: float) -> None:
        self.shift = shift
        self._measure(self.process.back_up)

    def answer(
        self, start: Start, cost: float, bound: float, values: Floats, horizon: float
    ) -> Answer:
        """A cost near 0 is judged against the least that a step pays, never a prohibitive one."""
        tolerance = self.options.tolerance
        self.process.choose_greedily(self.values, self.discount)
        if bound > tolerance * abs(cost):
            least = self.process.least_paid(start.numbers) or self.least_cost
            if bound > tolerance * horizon * least:
                raise RunError(
                    f"rounding leaves an error of up to {bound:.3g} in a cost of {cost:.6g}: raise "
                    "tolerance, or lower the discount or the largest costs. To forbid an action, "
                    "leave it out or, in an array, make its cost infinite"
                )
            cost = 0.0 if least == math.inf else cost
        return Answer(cost, bound, values, self.sweeps)


def _average(run: _Iteration, start: Start) -> Answer:
    run.converge(lambda: run.options.tolerance * abs(run.low + run.high))
    values = run.values - start.mean(run.values)
    return run.answer(start, (run.low + run.high) / 2, run.spread / 2 + run.rounding, values, 1.0)


def _polished(run: _Iteration, start: Start, values: Floats, bound: float) -> tuple[Floats, float]:
    """Plain backups, which round each value at its own size and not at a prohibitive state's."""
    best, sweeps = (values, bound), 0
    values, shrunk = values.copy(), bound
    while run.sweeps + sweeps < run.options.max_sweeps:
        run.process.back_up(values, run.discount, run.residual)
        values[:], shrunk, sweeps = run.residual, run.discount * shrunk, sweeps + 1
        cost = abs(start.mean(values))
        rounding = sweeps * _ROUNDING * (cost + 2 * max(-values.min(), 0))
        if shrunk <= max(rounding, run.options.tolerance * max(cost, _ROUNDING * bound) / 2):
            break
    if sweeps and shrunk + rounding < bound:
        best, run.values, run.sweeps = (values, shrunk + rounding), values, run.sweeps + sweeps
    return best


def _discounted(run: _Iteration, start: Start) -> Answer:
    horizon = 1 / (1 - run.discount)

    def rest() -> float:
        return run.discount * horizon * (run.low + run.high) / 2

    def goal() -> float:
        cost = start.mean(run.values) + start.mean(run.residual) + rest()
        return 1.99 * run.options.tolerance * abs(cost) / horizon

    run.converge(goal)
    values = run.values + run.residual + rest()
    bound = horizon * (run.discount * run.spread / 2 + run.rounding)
    if bound > run.options.tolerance * abs(start.mean(values)):
        values, bound = _polished(run, start, values, bound)
    return run.answer(start, start.mean(values), bound, values, horizon)


def _total(run: _Iteration, start: Start, shift: float) -> Answer:
    """Bracket the values by solving with every step a little cheaper, then a little dearer.

    If TJ >= J everywhere, no policy that ends costs less than J. If TJ < J everywhere, the greedy
    policy ends, and costs less than J.
    """
    tolerance, unit = run.options.tolerance, run.typical_cost
    margin = 1e-3 * unit
    while True:
        brackets = []
        for sign in (-1, 1):
            run.restart(shift + sign * margin)
            run.converge(lambda: margin / 2)  # noqa: B023 (called at once)
            if run.spread + run.rounding >= margin:
                raise RunError("rounding hides the values: raise tolerance, or give a discount")
            brackets.append(run.values.copy())
        values, bound = (brackets[0] + brackets[1]) / 2, np.max(brackets[1] - brackets[0]) / 2
        cost, least_margin = start.mean(values), max(32 * run.rounding, _ROUNDING * unit)
        if bound <= tolerance * abs(cost) or margin <= 2 * least_margin:
            return run.answer(start, cost, float(bound), values, bound / margin)
        margin = max(margin * tolerance * abs(cost) / bound / 2, least_margin)


def iterate(process: Process, options: Options, start: Start, shift: float = 0.0) -> Answer:
    """Solve, and leave the optimal choices in the process. `shift` adds to an episode's steps."""
    run = _Iteration(process, options)
    if run.discount < 1:
        return _discounted(run, start)
    return _total(run, start, shift) if process.ends else _average(run, start)
