"""Commands that sweep settings and profile the loop."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import fastndp
from fastndp.cli import options, wording
from fastndp.errors import InputError, RunError
from fastndp.profiling.text import profile_text


def _number(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.strip()


def parse_grid(axes: tuple[str, ...]) -> dict[str, list[Any]]:
    """KEY=V1,V2. Values are read as TOML if any is a list, a table or quoted text."""
    from fastndp.settings.targets import parse_value

    grid = {}
    for axis in axes:
        name, _, text = (part.strip() for part in axis.partition("="))
        if not (name and text) or name in grid:
            raise InputError(f"--grid {axis}: write KEY=V1,V2,... once for each key")
        is_toml = re.search(r"""[\[{"']""", text)
        grid[name] = parse_value(f"[{text}]") if is_toml else list(map(_number, text.split(",")))
    return grid


def _problem(
    target: str | None, model: str | None, assignments: tuple[str, ...], own: str, **named: Any
) -> tuple[Any, dict[str, Any]]:
    """The key `own` means something else to this command, so a preset's or a file's is dropped."""
    from fastndp.settings.tables import Settings
    from fastndp.settings.targets import parse_assignments
    from fastndp.support.schema import unknown

    problem, settings = options.problem(target, model, assignments, **named)
    for name in settings.keys() - Settings.model_fields:  # it must not pass for an option
        raise InputError(unknown("key", name, Settings.model_fields))
    if own not in parse_assignments(assignments) and named.get(own) is None:
        settings.pop(own, None)
    return problem, settings


@click.command()
@options.target
@options.model
@click.option(
    "--grid", "axes", metavar="KEY=V1,V2", multiple=True, help="Values to try; repeatable."
)
@click.option(
    "--seeds", default="5", metavar="N", help="A count, a range (3-7) or a list (1,4). Default: 5."
)
@options.assignments
@options.transitions
@click.option("--workers", type=int, metavar="N", help="Local processes. Default: all cores.")
@click.option("--dask", metavar="ADDRESS", help="A Dask scheduler, in place of local processes.")
@click.option("--out", type=options.FOLDER, metavar="DIR", help="Default: runs/TARGET-sweep.")
@click.option("--overwrite", is_flag=True, help="Do again the runs that --out already holds.")
@options.file_format
@options.as_json
def sweep(
    target: str | None,
    model: str | None,
    axes: tuple[str, ...],
    seeds: str,
    assignments: tuple[str, ...],
    transitions: str | None,
    workers: int | None,
    dask: str | None,
    out: Path | None,
    overwrite: bool,
    file_format: str,
    as_json: bool,
) -> None:
    """Train several seeds at each point of a grid. Run again, it does only what is missing."""
    problem, settings = _problem(target, model, assignments, "seed", transitions=transitions)
    name = options.folder_name(target or problem.name)
    result = fastndp.sweep(
        problem,
        parse_grid(axes),
        seeds=options.parse_seeds(seeds),
        out=out or Path("runs", f"{name}-sweep"),
        overwrite=overwrite,
        workers=workers,
        executor=dask,
        **settings,
    )
    if file_format != "png" and result.out:
        result.plot(result.out, format=file_format)
    report = result.report
    options.show(report, as_json, wording.sweep_text)
    if report["failed"]:
        raise RunError(
            f"{report['failed']:,} of {len(report['runs']):,} runs failed; runs.csv says why. "
            "The same command tries them again."
        )


@click.command()
@options.target
@options.model
@options.assignments
@options.seed
@click.option("--transitions", metavar="N", help="Time at least so many. Default: a second's.")
@options.out
@options.file_format
@options.as_json
def profile(
    target: str | None,
    model: str | None,
    assignments: tuple[str, ...],
    out: Path | None,
    file_format: str,
    as_json: bool,
    **named: str | None,
) -> None:
    """Time each stage of the learning loop, against this machine's peak."""
    problem, settings = _problem(target, model, assignments, "transitions", **named)
    result = fastndp.profile(problem, **settings)
    figure = result.plot(
        out or options.new_folder(f"{Path(target or problem.name).stem}-profile"),
        format=file_format,
    )
    options.show({**result.report, "figure": str(figure)}, as_json, profile_text)


COMMANDS = (sweep, profile)
