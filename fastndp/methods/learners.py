"""The learners' settings. Each builds its compiled form."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fastndp.errors import InputError
from fastndp.methods.adam import Adam
from fastndp.methods.descent import Gradient
from fastndp.methods.memory import Memory, same_names
from fastndp.methods.schedule import Schedule, steady
from fastndp.support import limits
from fastndp.support.schema import (
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
    Schema,
    key,
    one_of,
)
from fastndp_kernels.learners import block, lspe, returns, td
from fastndp_kernels.learners.block import Sums
from fastndp_kernels.lowlevel import lapack
from fastndp_kernels.lowlevel.arrays import Floats, Floats2, constant, zeros
from fastndp_kernels.lowlevel.structs import Closure, Struct

_HELD_ROWS = 128
_NEGLIGIBLE = 1e-6
_LONGEST_DEFAULT_HORIZON = 5000


@dataclass(frozen=True)
class Prior:
    """What the pilot run knows: the sums A, b and B over `count` transitions."""

    a: Floats2
    b: Floats
    gram: Floats2
    count: int
    constant: bool  # whether the first weight is an offset


class System(NamedTuple):
    """A least-squares learner's sums. Its fixed point solves a @ w + b = 0."""

    a: np.ndarray
    b: np.ndarray
    gram: np.ndarray


@dataclass(frozen=True)
class Learner:
    update: Closure
    catch_up: Closure
    memory: Memory
    system: Callable[[], System | None]

    @classmethod
    def of(cls, module: Any, data: Struct, memory: Memory, system: Callable[[], Any]) -> "Learner":
        return cls(Closure(module.update, data), Closure(module.catch_up, data), memory, system)


class LearnerSettings(Schema):
    discount: Annotated[Fraction, Field(gt=0)] = key(0.99, "α; 1 needs a model whose episodes end")

    skips_zeros: ClassVar[bool] = False  # whether sparse features cost it less
    advice: ClassVar[str] = (
        "lower learner.trace_decay or learner.step, raise learner.ridge, or use fewer features"
    )

    def needs(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Changes to the other defaults, without which it could not run."""
        return {}

    @abstractmethod
    def operations(self, size: int) -> float:
        """Floating-point ones a transition, with so many features of which none is 0."""

    @abstractmethod
    def build(self, weights: Floats, size: int, prior: Prior | None) -> Learner:
        """The learner changes the padded `weights` in place."""


class _Traced(LearnerSettings):
    trace_decay: Fraction = key(0.4, "λ")


def whole_gram(upper: Floats2) -> Floats2:
    """B, from the triangle of it that is kept."""
    return np.triu(upper) + np.triu(upper, 1).T


def _in_panels(matrix: Floats2) -> np.ndarray:
    return matrix.reshape(len(matrix), -1, lspe.LANES).swapaxes(0, 1)


def _from_panels(panels: np.ndarray) -> Floats2:
    return panels.swapaxes(0, 1).reshape(panels.shape[1], -1).copy()


def _symmetric(panels: np.ndarray) -> Floats2:
    return whole_gram(_from_panels(panels))


class _LspeMemory(Memory):
    """A file holds plain matrices, however the kernel lays them out."""

    def read(self) -> dict[str, np.ndarray]:
        saved = super().read()
        return saved | {"a": _from_panels(saved["a"]), "inverse": _symmetric(saved["inverse"])}

    def write(self, saved: Mapping[str, np.ndarray]) -> None:
        super().write({**saved, **{name: _in_panels(saved[name]) for name in ("a", "inverse")}})


def _held(learner: lspe.Lspe) -> slice:
    return slice(learner.count and (learner.count - 1) % lspe.HELD + 1)


def lspe_inverse(learner: lspe.Lspe, size: int) -> Floats2:
    """The B⁻¹ that the recursion maintains."""
    gains = learner.gains[_held(learner)]
    return (_symmetric(learner.inverse) - gains.T @ gains)[:size, :size]


def _lspe_system(learner: lspe.Lspe, size: int) -> System:
    held = _held(learner)
    a = _from_panels(learner.a).T - learner.traces[held].T @ learner.differences[held]
    return System(a[:size, :size], learner.b[:size], np.linalg.inv(lspe_inverse(learner, size)))


class Lspe(_Traced):
    """λ-LSPE with one Sherman-Morrison update a transition, and no forgetting."""

    kind: Literal["lspe"] = "lspe"
    step: Schedule = key(steady(1.0), "γ: a number, or {start, end, scale, power}")
    delta: Positive | None = key(
        None, "B⁻¹ starts as delta times the identity; default: B starts like the pilot run's"
    )

    penalty: NonNegative = key(
        0.0, "a true ridge: each transition adds this × the squared weights, the constant's aside"
    )
    advice = "lower learner.delta, learner.step or learner.trace_decay, or use block-lspe"

    def operations(self, size: int) -> float:
        return 10 * size**2 + 11 * size

    def _first_inverse(self, width: int, size: int, prior: Prior | None) -> Floats2:
        """Until there are several transitions a feature, a lightly damped step can blow up."""
        if self.delta or not (prior and prior.count):
            return (self.delta or 1.0) * np.eye(width)
        inverse = np.linalg.inv(np.eye(width) + whole_gram(prior.gram) * 10 * size / prior.count)
        return (inverse + inverse.T) / 2

    def build(self, weights: Floats, size: int, prior: Prior | None) -> Learner:
        width = len(weights)
        first = _in_panels(self._first_inverse(width, size, prior))
        penalised = np.isin(range(width), range(bool(prior and prior.constant), size))
        data = lspe.Lspe(
            weights=weights,
            step=self.step.kernel(),
            decay=self.discount * self.trace_decay,
            penalties=constant(self.penalty * penalised),
            first_inverse=constant(first),
            a=zeros(first.shape),
            b=zeros(width),
            inverse=zeros(first.shape),
            traces=zeros((lspe.HELD, width)),
            differences=zeros((lspe.HELD, width)),
            gains=zeros((lspe.HELD, width)),
            residual=zeros(width),
            move=zeros(width),
            projections=zeros(2 * lspe.HELD),
        )
        lspe.catch_up(data, True)
        memory = _LspeMemory((data, same_names("a b inverse traces differences gains count")))
        return Learner.of(lspe, data, memory, lambda: _lspe_system(data, size))


class Td(_Traced):
    kind: Literal["td"] = "td"
    step: Schedule | None = key(
        None, "a number, or {start, end, scale, power}; default: from the features' size"
    )

    advice = "lower learner.step"

    def operations(self, size: int) -> float:
        return 12 * size

    def build(self, weights: Floats, size: int, prior: Prior | None) -> Learner:
        decay = self.discount * self.trace_decay
        length = max(np.trace(prior.gram) / prior.count, 1.0) if prior and prior.count else size
        step = self.step or Schedule(start=0.05 * max(1 - decay, 0.05) / length, scale=100_000)
        data = td.Td(
            weights=weights,
            step=step.kernel(),
            decay=decay,
            cautious=self.step is None,
            trace=zeros(len(weights)),
        )
        return Learner.of(td, data, Memory((data, same_names("trace count"))), lambda: None)


class _Blocked(LearnerSettings):
    block: PositiveCount = key(500, "transitions between solves")
    fading: Annotated[NonNegative, Field(le=1000)] = key(
        0.0, "a transition counts (its time / the present time)^fading; 0 forgets nothing"
    )
    ridge: Positive = key(1e-6, "damps each solve, without moving the fixed point")

    skips_zeros = True
    factoring: ClassVar[float] = 1 / 3  # times the cube of the size: Cholesky's

    def operations(self, size: int) -> float:
        """A and half of B by matrix products, and a solve a block."""
        return 3 * size**2 + 6 * size + (self.factoring * size**3 + 4 * size**2) / self.block

    def _sums(self, weights: Floats, size: int, step: Schedule, decay: float) -> Sums:
        width = len(weights)
        shapes = {
            "b trace move": (width,),
            "a gram matrix": (width, width),
            "traces differences phis": (_HELD_ROWS, width),
        }
        arrays: dict[str, Any] = {
            name: zeros(shape) for names, shape in shapes.items() for name in names.split()
        }
        return Sums(
            weights=weights,
            size=size,
            step=step.kernel(),
            decay=decay,
            block=self.block,
            fading=self.fading,
            ridge=self.ridge,
            lstd=False,
            pivots=zeros(width, np.int64),
            status=zeros(1, np.int64),
            nonzero=zeros(width, np.int64),
            lapack=lapack.routines(),
            **arrays,
        )


def _system_of(sums: Sums) -> System:
    """With the rows that are held for the next matrix product."""
    size, held = sums.size, np.s_[: sums.held, : sums.size]
    a = sums.a[:size, :size].T + sums.traces[held].T @ sums.differences[held]
    gram = whole_gram(sums.gram[:size, :size]) + sums.phis[held].T @ sums.phis[held]
    return System(a, sums.b[:size], gram)


def _from_sums(sums: Sums) -> Learner:
    keys = "a gram b trace traces differences phis held count inherited unsolved"
    memory = Memory((sums, same_names(keys)))
    return Learner.of(block, sums, memory, lambda: _system_of(sums))


class BlockLspe(_Traced, _Blocked):
    """One λ-LSPE step a block, on sums that fade."""

    kind: Literal["block-lspe"] = "block-lspe"
    step: Schedule = key(steady(1.0), "γ: a number, or {start, end, scale, power}")
    fading: Annotated[NonNegative, Field(le=1000)] = key(
        2.0, "a transition counts (its time / the present time)^fading; 0 forgets nothing"
    )
    ridge: Positive = key(0.1, "damps each step, without moving the fixed point")
    inherit: bool = key(True, "start from the pilot run's sums, if its fit was lstd")

    def build(self, weights: Floats, size: int, prior: Prior | None) -> Learner:
        sums = self._sums(weights, size, self.step, self.discount * self.trace_decay)
        if prior and self.inherit and prior.a.size:
            sums.a[...], sums.b[...], sums.gram[...] = prior.a, prior.b, prior.gram
            sums.inherited = prior.count
        return _from_sums(sums)


class Lstd(_Traced, _Blocked):
    kind: Literal["lstd"] = "lstd"

    advice = "raise learner.block or learner.ridge, or use block-lspe"
    factoring = 2 / 3

    def build(self, weights: Floats, size: int, prior: Prior | None) -> Learner:
        sums = self._sums(weights, size, steady(1.0), self.discount * self.trace_decay)
        sums.lstd = True
        return _from_sums(sums)


def negligible_horizon(discount: float) -> int:
    """The M at which α^M is a millionth."""
    return math.ceil(math.log(_NEGLIGIBLE) / math.log(discount))


class Returns(_Blocked):
    """Least squares on sampled M-step costs-to-go."""

    kind: Literal["returns"] = "returns"
    horizon: PositiveCount | None = key(None, "M; default: where α^M is a millionth")

    advice = "raise learner.ridge, or use fewer features"

    @property
    def steps(self) -> int:
        default = negligible_horizon(self.discount) if self.discount < 1 else None
        return self.horizon or default or _LONGEST_DEFAULT_HORIZON

    def needs(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """A return follows the controls taken, and is lost if a restart cuts it."""
        restarts = defaults["control"]["restart_every"]
        spaced = restarts and max(restarts, 4 * self.steps)
        return {"exploration": {"targets": "taken"}, "control": {"restart_every": spaced}}

    def build(self, weights: Floats, size: int, prior: Prior | None) -> Learner:
        rows = 2 * self.steps
        if rows * len(weights) > limits.ARRAY_CELLS:
            raise InputError(f"learner.horizon: {self.steps:,} is too long for {size} features")
        data = returns.Returns(
            sums=self._sums(weights, size, steady(1.0), 0.0),
            horizon=self.steps,
            discount=self.discount,
            phis=zeros((rows, len(weights))),
            costs=zeros(rows),
            tails=zeros(rows + 1),
        )
        inner = _from_sums(data.sums)
        window = {"window_phis": "phis", "window_costs": "costs", "window_held": "held"}
        return Learner.of(returns, data, Memory(*inner.memory.groups, (data, window)), inner.system)


AnyLearner = Annotated[Any, one_of(BlockLspe, Lspe, Td, Lstd, Returns, Adam, Gradient)]
