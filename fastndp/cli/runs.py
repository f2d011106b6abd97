"""Commands that make and read runs."""

from pathlib import Path
from typing import Any

import click

import fastndp
from fastndp.cli import options, wording

_folder = click.argument("folder", metavar="DIR", type=options.FOLDER)


def _show(run: Any, report: dict[str, Any], as_json: bool, words: Any) -> None:
    measure = run.description["reward_name"] or "cost"
    options.show(report, as_json, lambda report: words({**report, "measure": measure}))


@click.command()
@options.target
@options.model
@options.assignments
@options.seed
@options.transitions
@options.out
@options.overwrite
@options.threads
@options.as_json
def train(
    target: str | None,
    model: str | None,
    assignments: tuple[str, ...],
    seed: str | None,
    transitions: str | None,
    out: Path | None,
    overwrite: bool,
    threads: int | None,
    as_json: bool,
) -> None:
    """Learn a policy. TARGET is a preset or a TOML file."""
    from fastndp.runs.execution import begin, plan
    from fastndp.support.progress import working

    problem, settings = options.problem(
        target, model, assignments, seed=seed, transitions=transitions
    )
    run = plan(problem, settings)
    out = out or options.new_folder(target or problem.name)
    with working(threads=threads):
        begin(run, out.expanduser(), overwrite)
    _show(run, {**run.report, "out": str(out)}, as_json, wording.training)


@click.command()
@_folder
@options.model
@click.option("--transitions", metavar="N", help="Extend the run to this many in all.")
@options.threads
@options.as_json
def resume(
    folder: Path, model: str | None, transitions: str | None, threads: int | None, as_json: bool
) -> None:
    """Finish a stopped run, or extend a finished one."""
    run = fastndp.resume(folder, options.own_model(model), transitions=transitions, threads=threads)
    _show(run, {**run.report, "out": str(folder)}, as_json, wording.training)


@click.command()
@_folder
@options.model
@click.option("--seed", metavar="N", help="Default: the run's. No seed repeats training's numbers.")
@click.option("--paths", metavar="N", help="Independent paths, or episodes.")
@click.option("--steps", metavar="N", help="Steps of a path, or the most of an episode.")
@click.option("--discount", metavar="α", help="Give the discounted cost from the start.")
@click.option("--splitting/--no-splitting", default=None, help="Default: if episodes are long.")
@options.threads
@options.as_json
def evaluate(
    folder: Path, model: str | None, threads: int | None, as_json: bool, **budget: Any
) -> None:
    """Measure a run's policy beside the baseline."""
    run = fastndp.load(folder, options.own_model(model))
    report = run.evaluate(threads=threads, **options.given(**budget))
    _show(run, report, as_json, wording.assessment)


@click.command()
@_folder
@options.model
@click.option("--out", type=options.FOLDER, metavar="DIR", help="Default: the run's folder.")
@click.option(
    "--over",
    metavar="NAME",
    multiple=True,
    help="One or two state variables; or a network's item and sites.",
)
@click.option("--optimum", metavar="COST", help="Default: solved for, if that is quick.")
@options.file_format
@options.as_json
def plot(
    folder: Path,
    model: str | None,
    out: Path | None,
    over: tuple[str, ...],
    optimum: str | None,
    file_format: str,
    as_json: bool,
) -> None:
    """Draw a run's weights, learning curve, convergence and policy."""
    run = fastndp.load(folder, options.own_model(model))
    drawn = run.plot(out or folder, over=over or None, format=file_format, optimum=optimum or True)
    figures = [str(each) for each in drawn]
    options.show({"figures": figures}, as_json, lambda report: "\n".join(figures))


@click.command()
@options.assignments
@options.seed
@click.option("--seeds", metavar="N", help="A count, a range (3-7) or a list (1,4).")
@options.transitions
@click.option("--log", is_flag=True, help="Draw transitions on a logarithmic axis.")
@click.option("--ours/--no-ours", default=True, help="Run our change to the method too.")
@options.out
@options.overwrite
@options.threads
@options.file_format
@options.as_json
def reproduce(
    assignments: tuple[str, ...],
    seeds: str | None,
    log: bool,
    ours: bool,
    out: Path | None,
    overwrite: bool,
    threads: int | None,
    file_format: str,
    as_json: bool,
    **named: str | None,
) -> None:
    """Repeat the paper's experiment: weight plot and comparison table."""
    from fastndp.reproduction.text import describe
    from fastndp.settings.targets import parse_assignments

    settings = {**parse_assignments(assignments), **options.given(**named)}
    out = out or options.new_folder("reproduce")
    report = fastndp.reproduce(
        out,
        settings,
        seeds=seeds and options.parse_seeds(seeds),
        ours=ours,
        log=log,
        overwrite=overwrite,
        threads=threads,
        format=file_format,
    )
    options.show(report, as_json, describe)


@click.command()
@options.target
@click.argument("file", required=False, type=options.FOLDER)
@options.model
@options.assignments
def init(
    target: str | None, file: Path | None, model: str | None, assignments: tuple[str, ...]
) -> None:
    """Write a preset as a commented TOML file, or print it."""
    from fastndp.settings.template import commented

    text = commented(*options.problem(target, model, assignments))
    if file is None:
        click.echo(text.encode(), nl=False)
        return
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise fastndp.InputError(f"cannot write {file}: {error.strerror}") from None


@click.command()
@options.target
@options.model
@options.assignments
@click.option("--discount", metavar="α", help="Default: the long-run average cost.")
@click.option("--method", help="value, policy or modified iteration; default: the quickest.")
@click.option("--tolerance", metavar="ε", help="The error to reach.")
@options.as_json
def solve(
    target: str | None,
    model: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
    **named: str | None,
) -> None:
    """Solve a model exactly, by dynamic programming."""
    from fastndp.settings.contenders import resolve

    problem, settings = options.problem(target, model, assignments)
    if settings:
        resolve(problem, settings)  # they play no part, but a mistyped model key would hide here
    solution = fastndp.solve(problem, **options.given(**named))
    options.show(solution.report(), as_json, wording.listing)


@click.command()
@_folder
@options.model
@click.option("--baseline", is_flag=True, help="Play the run's baseline, and not its policy.")
@click.option("--set", "assignments", metavar="model.KEY=VALUE", multiple=True, help="Play it so.")
@options.seed
@click.option("--paths", metavar="N", help="Default: 1.")
@click.option("--steps", metavar="N", help="The most of a path. Default: 100.")
@click.option("--out", type=options.FOLDER, metavar="FILE", help="Default: standard output.")
@click.option("--overwrite", is_flag=True, help="Replace the file.")
def simulate(
    folder: Path,
    model: str | None,
    baseline: bool,
    assignments: tuple[str, ...],
    out: Path | None,
    overwrite: bool,
    **sizes: str | None,
) -> None:
    """Write the states, actions and costs of a run's policy as CSV."""
    run = fastndp.load(folder, options.own_model(model))
    played = run.model.with_keys(keys) if (keys := options.model_keys(assignments)) else run.model
    if (policy := run.baseline if baseline else run.policy) is None:
        raise fastndp.InputError("--baseline: this run has none")
    trace = fastndp.simulate(played, policy, **options.given(**sizes))
    if out is None:
        click.echo(trace.csv(), nl=False)
    else:
        trace.save(out, overwrite=overwrite)


@click.command()
@_folder
@options.model
@click.option("--stock", metavar="FILE", required=True, help="On hand and due, at each site.")
@click.option(
    "--sales", metavar="FILE", multiple=True, help="The latest. Default: only those of training."
)
@click.option("--date", metavar="YYYY-MM-DD", help="To order for. Default: after the last sale.")
@click.option(
    "--set", "assignments", metavar="model.KEY=VALUE", multiple=True, help="Read them so."
)
@click.option("--out", type=options.FOLDER, metavar="FILE", help="Default: standard output.")
@click.option("--overwrite", is_flag=True, help="Replace the file.")
@options.as_json
def decide(
    folder: Path,
    model: str | None,
    stock: str,
    sales: tuple[str, ...],
    date: str | None,
    assignments: tuple[str, ...],
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write today's orders for a network as CSV, with no retraining."""
    from fastndp.support.files import csv_text, write_csv

    if len(sales) > 1:
        raise fastndp.InputError("--sales: give one file, with all the sales since training")
    keys, run = options.model_keys(assignments), fastndp.load(folder, options.own_model(model))
    orders = run.decide(stock, sales[0] if sales else None, **options.given(date=date), **keys)
    when = "".join(f" for {each['date']}" for each in orders[:1] if "date" in each)
    text = csv_text([orders[0], *map(dict.values, orders)], codes=True)
    if out:
        write_csv(out.expanduser(), text, overwrite)
    if out or as_json:
        options.show(
            {"orders": orders}, as_json, lambda _: f"{len(orders):,} orders{when} are in {out}"
        )
    else:
        click.echo(text, nl=False)


COMMANDS = (reproduce, train, decide, resume, evaluate, simulate, plot, solve, init)
