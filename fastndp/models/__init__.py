"""The built-in models. To add one, write its folder and name that here. This imports no Numba.

A folder's `__init__` gives `MODEL`, the name of a class in its `model` module; `PRESETS`; and
`FEATURES`, any kinds of feature map of its own, as "module.Class".
"""

from importlib import import_module
from typing import Any

from fastndp.models.benchmarks import NAMES

_FOLDERS = [
    import_module(f"fastndp.models.{name}")
    for name in ("retailer", "lost_sales", "machines", "tetris", "network")
]

HOMES = {folder.MODEL: f"{folder.__name__}.model" for folder in _FOLDERS}
PRESETS: dict[str, dict[str, Any]] = {
    name: table for folder in _FOLDERS for name, table in folder.PRESETS.items()
} | {name: {"model": {"name": name}} for name in NAMES}


def model_classes() -> dict[str, Any]:
    """By the `name` that selects each."""
    classes = (getattr(import_module(home), name) for name, home in HOMES.items())
    return {each.model_fields["name"].default: each for each in classes}


def feature_kinds() -> list[Any]:
    places = [f"{each.__name__}.{kind}" for each in _FOLDERS for kind in each.FEATURES]
    return [
        getattr(import_module(home), name) for home, _, name in (p.rpartition(".") for p in places)
    ]
