"""From a preset, a TOML file or a model, and --set, to a model and a table of settings."""

import importlib.util
import os
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fastndp.core.model import ModelBase
from fastndp.errors import InputError
from fastndp.models import PRESETS
from fastndp.models.built_in import built_in
from fastndp.settings.merging import merge, nested
from fastndp.settings.tables import Settings
from fastndp.support.schema import spelled, unknown


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _preset(name: Any) -> dict[str, Any]:
    name = spelled(name, PRESETS)
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(unknown("preset", name, PRESETS))
    return PRESETS[name]


def target_table(target: str | os.PathLike[str]) -> dict[str, Any]:
    """A file may start from a preset with `preset = "name"`."""
    path = Path(target).expanduser()
    if target in PRESETS or not (path.suffix or path.is_file()):
        return _preset(os.fspath(target))
    if ".py" in path.suffix:
        raise InputError(f"{path} is Python: give your own model as --model FILE.py:NAME")
    table = read_toml(path)
    return merge(_preset(table.pop("preset")), table) if "preset" in table else table


def parse_value(text: str) -> Any:
    """Lists, tables and quoted text are TOML. The rest stays text, for the validator to convert."""
    text = text.strip()
    if not text.startswith(("[", "{", '"', "'")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        raise InputError(f"{text} is not a TOML list, table or string") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write KEY=VALUE")
        table = merge(table, nested(name, parse_value(text)))
    return table


def read_target(
    target: ModelBase | str | os.PathLike[str], changes: Mapping[str, Any]
) -> tuple[ModelBase, dict[str, Any]]:
    """The model, and the settings that were given for it."""
    if not isinstance(target, ModelBase | str | os.PathLike):
        raise InputError(f"expected a model, a preset's name or a TOML file, not {target!r:.60}")
    table = merge({} if isinstance(target, ModelBase) else target_table(target), changes)
    keys = table.pop("model", {})
    keys = {"name": keys} if isinstance(keys, str) else keys
    if not isinstance(keys, Mapping):
        raise InputError("model: should be a table of the model's keys")
    if isinstance(target, ModelBase):
        model = target.with_keys(keys) if keys else target
    else:
        model = built_in(keys)
    if callable(own := table.get("baseline")) or hasattr(own, "predict"):
        model = model.with_baseline(table.pop("baseline"))
    for name in sorted((table.keys() - Settings.model_fields) & set(model.keys())):
        raise InputError(f"unknown key {name!r}; did you mean 'model.{name}'?")
    return model, table


def import_model(reference: str) -> ModelBase:
    """Run FILE.py and take NAME from it: a model, or a function that returns one."""
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"--model {reference}: write FILE.py:NAME, with a file that exists")
    module = importlib.util.module_from_spec(
        importlib.util.spec_from_loader(f"fastndp_user_{path.stem}", None)  # type: ignore[arg-type]
    )
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    # Python's own bytecode cache misses an edit of the same length within the same second.
    cached, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        found = vars(module).get(name)
        model = found() if callable(found) else found
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"--model: {file} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = cached
    if not isinstance(model, ModelBase):
        models = [each for each, value in vars(module).items() if isinstance(value, ModelBase)]
        raise InputError(f"--model: in {file}, {unknown('model', name, models)}")
    return model
