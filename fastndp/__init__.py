"""Fast neuro-dynamic programming. Names load on first use, so `fastndp --help` needs no Numba."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastndp.baselines import baseline
    from fastndp.errors import DivergedError, InputError, RunError
    from fastndp.evaluation import compare, evaluate
    from fastndp.exact import exact_cost, solve, solve_arrays
    from fastndp.models import LostSales, Machines, Retailer, Tetris
    from fastndp.models.user import Model
    from fastndp.policy import Policy
    from fastndp.problem import Summary
    from fastndp.profiling import profile
    from fastndp.reproduction import reproduce
    from fastndp.rollouts import rollout
    from fastndp.run import Run, load, resume, train
    from fastndp.sweeps import sweep

_HOMES = {
    "baselines": "baseline",
    "errors": "DivergedError InputError RunError",
    "evaluation": "compare evaluate",
    "exact": "exact_cost solve solve_arrays",
    "models": "LostSales Machines Retailer Tetris",
    "models.user": "Model",
    "policy": "Policy",
    "problem": "Summary",
    "profiling": "profile",
    "reproduction": "reproduce",
    "rollouts": "rollout",
    "run": "Run load resume train",
    "sweeps": "sweep",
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
