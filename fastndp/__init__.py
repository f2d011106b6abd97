"""Fast neuro-dynamic programming. Names load on first use, so `fastndp --help` needs no Numba."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastndp.core.evaluation import compare, evaluate
    from fastndp.core.model import Summary
    from fastndp.core.policy import Policy
    from fastndp.errors import DivergedError, InputError, RunError
    from fastndp.exact import exact_cost, solve, solve_arrays
    from fastndp.methods.baselines import baseline
    from fastndp.methods.rollout import rollout
    from fastndp.models import LostSales, Machines, Retailer, Tetris
    from fastndp.models.user.model import Model
    from fastndp.profiling.profiler import profile
    from fastndp.reproduction import reproduce
    from fastndp.runs.api import Run, load, resume, train
    from fastndp.sweeps.scheduler import sweep

_HOMES = {
    "methods.baselines": "baseline",
    "errors": "DivergedError InputError RunError",
    "core.evaluation": "compare evaluate",
    "exact": "exact_cost solve solve_arrays",
    "models": "LostSales Machines Retailer Tetris",
    "models.user.model": "Model",
    "core.policy": "Policy",
    "core.model": "Summary",
    "profiling.profiler": "profile",
    "reproduction": "reproduce",
    "methods.rollout": "rollout",
    "runs.api": "Run load resume train",
    "sweeps.scheduler": "sweep",
}

__all__ = [
    "DivergedError", "InputError", "LostSales", "Machines", "Model", "Policy", "Retailer", "Run",
    "RunError", "Summary", "Tetris", "baseline", "compare", "evaluate", "exact_cost", "load",
    "profile", "reproduce", "resume", "rollout", "solve", "solve_arrays", "sweep", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"fastndp.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'fastndp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
