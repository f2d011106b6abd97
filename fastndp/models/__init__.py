"""The built-in models. To add one, write its class and list it here."""

from collections.abc import Mapping
from typing import Any

from fastndp.errors import InputError
from fastndp.models.lost_sales import LostSales
from fastndp.models.machines import Machines
from fastndp.models.retailer import Retailer
from fastndp.models.tetris import Tetris
from fastndp.problem import BuiltIn
from fastndp.schema import unknown

MODELS: dict[str, type[BuiltIn]] = {
    model.model_fields["name"].default: model for model in (Retailer, LostSales, Machines, Tetris)
}


def built_in(keys: Mapping[str, Any]) -> BuiltIn:
    """The model that a `[model]` table describes."""
    name = keys.get("name")
    if name is None:
        raise InputError(f"model.name: is required; choose from {', '.join(MODELS)}")
    if not isinstance(name, str) or name not in MODELS:
        raise InputError(f"model.name: {unknown('model', name, MODELS)}")
    return MODELS[name](**keys)
