"""The built-in models. To add one, write its class and list it here."""

from collections.abc import Mapping
from typing import Any

from fastndp.core.model import BuiltIn
from fastndp.errors import InputError
from fastndp.models.lost_sales.model import LostSales
from fastndp.models.machines.model import Machines
from fastndp.models.retailer.model import Retailer
from fastndp.models.tetris.model import Tetris
from fastndp.support.schema import unknown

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
