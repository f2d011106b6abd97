"""What the commands share. Nothing here imports Numba until a command runs."""

import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fastndp.errors import InputError

FOLDER = click.Path(path_type=Path)

target = click.argument("target", required=False)
model = click.option("--model", metavar="FILE.py:NAME", help="Your own model.")
assignments = click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Such as model.stores=12."
)
seed = click.option("--seed", metavar="N", help="Seed of all the random numbers.")
transitions = click.option("--transitions", metavar="N", help="Of learning, such as 1.5e6.")
out = click.option("--out", type=FOLDER, metavar="DIR", help="Default: a new folder under runs/.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace what --out already holds.")
threads = click.option("--threads", type=int, metavar="N", help="Default: all cores.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
file_format = click.option(
    "--format",
    "file_format",
    type=click.Choice(["png", "pdf", "svg"], case_sensitive=False),
    default="png",
    help="Of the figures.",
)


def _hush(context: click.Context, option: click.Parameter, is_set: bool) -> None:
    if is_set:
        from fastndp.support.progress import working

        context.with_resource(working(progress=False))


quiet = click.option(
    "--quiet", "-q", is_flag=True, expose_value=False, callback=_hush, help="Report no progress."
)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def own_model(reference: str | None) -> Any:
    from fastndp.settings.targets import import_model

    return import_model(reference) if reference else None


def model_keys(assignments: tuple[str, ...]) -> dict[str, Any]:
    from fastndp.settings.targets import parse_assignments

    table = parse_assignments(assignments)
    for name in (name for name in table if name != "model" or not isinstance(table[name], dict)):
        raise InputError(f"--set {name}: only model.KEY can be set here")
    return dict(table.get("model", {}))


def problem(
    target: str | None, model: str | None, assignments: tuple[str, ...], **options: Any
) -> tuple[Any, dict[str, Any]]:
    """The model and the settings that TARGET, --model, --set and such options as --seed give."""
    from fastndp.settings.merging import merge
    from fastndp.settings.targets import parse_assignments, read_target, target_table

    if not (target or model):
        raise click.UsageError("give a TARGET (a preset or a TOML file), or --model")
    changes = merge(parse_assignments(assignments), given(**options))
    if model:
        return read_target(own_model(model), merge(target_table(target) if target else {}, changes))
    return read_target(str(target), changes)


def folder_name(target: str) -> str:
    """A preset, a file or a model's name, made safe to name a folder after."""
    return re.sub(r"[^\w-]+", "-", Path(target).stem)


def new_folder(name: str) -> Path:
    """The first of runs/NAME, runs/NAME-2, ... that does not exist."""
    stem = folder_name(name)
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for each in names if not (path := Path("runs", each)).exists())


def show(report: dict[str, Any], as_json: bool, words: Callable[[dict[str, Any]], str]) -> None:
    click.echo(json.dumps(report, allow_nan=False) if as_json else words(report))


def parse_seeds(text: str) -> Any:
    """A count, a range or a list."""
    if bounds := re.fullmatch(r"(\d{1,77})-(\d{1,77})", text):
        return range(int(bounds[1]), int(bounds[2]) + 1)
    return text.removesuffix(",").split(",") if "," in text else text
