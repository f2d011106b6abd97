"""Fast neuro-dynamic programming. Names load on first use, so `fastndp --help` needs no Numba."""

import importlib
from typing import TYPE_CHECKING, Any

from fastndp.models import HOMES as _MODEL_HOMES

if TYPE_CHECKING:
    from fastndp.core.evaluation import compare, evaluate
    from fastndp.core.policy import Policy
    from fastndp.core.summary import Summary
    from fastndp.core.trace import simulate
    from fastndp.errors import DivergedError, InputError, RunError
    from fastndp.exact import exact_cost, solve, solve_arrays
    from fastndp.methods.baselines import baseline
    from fastndp.methods.rollout import rollout
    from fastndp.models.shipped import benchmark
    from fastndp.models.user.model import Model
    from fastndp.models.user.parameters import Distribution
    from fastndp.profiling.profiler import profile
    from fastndp.reproduction.experiment import reproduce
    from fastndp.runs.api import load, resume, train
    from fastndp.runs.result import Run
    from fastndp.sweeps.scheduler import sweep

_NAMES = {
    "core.evaluation": "compare evaluate",
    "core.policy": "Policy",
    "core.summary": "Summary",
    "core.trace": "simulate",
    "errors": "DivergedError InputError RunError",
    "exact": "exact_cost solve solve_arrays",
    "methods.baselines": "baseline",
    "methods.rollout": "rollout",
    "models.shipped": "benchmark",
    "models.user.model": "Model",
    "models.user.parameters": "Distribution",
    "profiling.profiler": "profile",
    "reproduction.experiment": "reproduce",
    "runs.api": "load resume train",
    "runs.result": "Run",
    "sweeps.scheduler": "sweep",
}
_HOMES = {name: f"fastndp.{home}" for home, names in _NAMES.items() for name in names.split()}
_HOMES |= _MODEL_HOMES

__all__ = [
    "Distribution", "DivergedError", "InputError", "Model", "Policy", "Run", "RunError", "Summary",
    "baseline", "benchmark", "compare", "evaluate", "exact_cost", "load", "profile", "reproduce",
    "resume", "rollout", "simulate", "solve", "solve_arrays", "sweep", "train",
]  # fmt: skip
__all__ += _MODEL_HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastndp' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
