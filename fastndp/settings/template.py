"""Settings as a TOML file with every key explained."""

from typing import Any

import tomlkit

from fastndp.core.model import ModelBase
from fastndp.settings.contenders import resolve
from fastndp.support.schema import Schema


def _fill(container: Any, schema: Schema, values: dict[str, Any], tables: bool) -> None:
    for name, field in sorted(type(schema).model_fields.items(), key=lambda f: f[0] != "kind"):
        value, part = values.get(name), getattr(schema, name)
        if tables and isinstance(value, dict):
            container.add(name, _table(part, value))
        elif tables and name == "features":
            container.add(name, tomlkit.aot())
            for each, keys in zip(part, value or (), strict=True):
                container[name].append(_table(each, keys))
        elif value is None:
            container.add(tomlkit.comment(f"{name}: {field.description}"))
        else:
            item = _inline(value)
            container.add(name, item.comment(field.description) if field.description else item)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _table(schema: Schema, values: dict[str, Any]) -> Any:
    table = tomlkit.table()
    _fill(table, schema, values, tables=False)
    return table


def commented(model: ModelBase, given: dict[str, Any]) -> str:
    settings, document = resolve(model, given), tomlkit.document()
    _fill(document, settings, settings.table(), tables=True)
    keys = model.written_keys()
    document.add("model", _table(model, keys) if isinstance(model, Schema) else keys)
    return tomlkit.dumps(document)
