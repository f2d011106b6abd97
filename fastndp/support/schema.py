"""The base of all validated settings, and the wording of their errors."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import core_schema

from fastndp.errors import InputError


def _number(value: Any) -> Any:
    """Pydantic would read NumPy's integers through a float, and lose their low bits."""
    value = value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _whole_number(value: Any) -> Any:
    """Let "1.5e6" through as a decimal; pydantic refuses it then only if it has a fraction."""
    if isinstance(value, str) and "e" in value.lower():
        with suppress(InvalidOperation):
            return number if (number := Decimal(value)).adjusted() < 100 else value
    return _number(value)


def _listed(value: Any) -> Any:
    return np.asarray(value).tolist() if isinstance(value, np.ndarray | range) else value


Whole = Annotated[int, BeforeValidator(_whole_number)]
Real = Annotated[float, BeforeValidator(_number)]
Count = Annotated[Whole, Field(ge=0, le=2**62)]
Seed = Annotated[Whole, Field(ge=0, lt=2**256)]
PositiveCount = Annotated[Whole, Field(ge=1, le=2**62)]
NonNegative = Annotated[Real, Field(ge=0, le=1e20)]
Positive = Annotated[Real, Field(gt=0, le=1e20)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
AsList = BeforeValidator(_listed)  # arrays and ranges count as lists


def spelled(given: Any, known: Iterable[Any]) -> Any:
    """The known name that `given` is, letter case and separators aside; else `given`."""
    names = list(known)
    if not isinstance(given, str) or given in names:
        return given
    plain = {re.sub(r"[\s_-]", "", str(name)).casefold(): name for name in names}
    return plain.get(re.sub(r"[\s_-]", "", given).casefold(), given)


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def unknown(what: str, name: str, known: Any) -> str:
    """A message that suggests the nearest known name."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, 1, 0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
    return f"unknown {what} {name!r}" + (f"; {hint}" if known else "")


def _describe(error: Any, prefix: str) -> str:
    key = ".".join(str(part) for part in (prefix, *error["loc"]) if part != "")
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:
        shown = "" if isinstance(error["input"], dict) else f" (got {error['input']!r:.60})"
        message = error["msg"].removeprefix("Input ") + shown
    return f"{key}: {message}" if key else message


@contextmanager
def named_errors(prefix: str = "") -> Iterator[None]:
    """Turn pydantic's report into an `InputError` with a line for each bad key."""
    try:
        yield
    except ValidationError as report:
        raise InputError("\n".join(_describe(each, prefix) for each in report.errors())) from None


class Schema(BaseModel):
    """Immutable, validated keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return {
            key: spelled(value, _choices(cls.model_fields[key].annotation))
            for key, value in values.items()
        }


def key(default: Any, description: str, **bounds: Any) -> Any:
    """A setting. Its description is its comment in a written TOML file."""
    return Field(default, description=description, **bounds)


def one_of(*kinds: type[Schema]) -> GetPydanticSchema:
    """A registry: a table whose `kind` says which of these it is. A bare name is a table too."""
    by_name = {kind.model_fields["kind"].default: kind for kind in kinds}

    def select(value: Any) -> Any:
        if isinstance(value, kinds):
            return value
        table = {"kind": value} if isinstance(value, str) else value
        if not isinstance(table, dict):
            raise ValueError(f"should be a name or a table (got {value!r:.60})")
        name = spelled(table.get("kind", next(iter(by_name))), by_name)
        if not isinstance(name, str) or name not in by_name:
            raise ValueError(unknown("kind", name, by_name))
        return by_name[name].model_validate(table)

    dump = core_schema.plain_serializer_function_ser_schema(
        lambda value: {"kind": None, **value.model_dump(mode="json", exclude_none=True)}
    )
    schema = core_schema.no_info_plain_validator_function(select, serialization=dump)
    return GetPydanticSchema(lambda *_: schema)


def parsed(name: str, kind: Any, value: Any) -> Any:
    """One value, validated as a key of this name and type would be."""
    with named_errors(name):
        return _adapter(kind).validate_python(value)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
