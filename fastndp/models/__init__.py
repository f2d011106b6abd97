"""The built-in models. To add one, write its folder and name that here. This imports no Numba.

A folder's `__init__` gives `MODEL`, the name of a class in its `model` module; `PRESETS`; and
`FEATURES`, any kinds of feature map of its own, as "module.Class".
"""

from importlib import import_module
from typing import Any

from fastndp.models.benchmarks import NAMES

FOLDERS = {  # by the `name` that selects each
    name: import_module(f"fastndp.models.{name.replace('-', '_')}")
    for name in ("retailer", "lost-sales", "machines", "tetris", "network")
}
HOMES = {folder.MODEL: f"{folder.__name__}.model" for folder in FOLDERS.values()}
PRESETS: dict[str, dict[str, Any]] = {
    name: table for folder in FOLDERS.values() for name, table in folder.PRESETS.items()
} | {name: {"model": {"name": name}} for name in NAMES}


def model_class(name: str) -> Any:
    """Only that model's code is imported."""
    folder = FOLDERS[name]
    return getattr(import_module(HOMES[folder.MODEL]), folder.MODEL)


def feature_kinds() -> list[Any]:
    places = [f"{each.__name__}.{kind}" for each in FOLDERS.values() for kind in each.FEATURES]
    return [
        getattr(import_module(home), name) for home, _, name in (p.rpartition(".") for p in places)
    ]
