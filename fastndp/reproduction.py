"""The experiment of Patrinos and Sarimveis (2005): their Figure 1, Table 2 and three claims."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastndp.core.estimate import Estimate, paired_ratio
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_log, new_simulation, run_to, stream_key
from fastndp.errors import InputError
from fastndp.methods.learners import negligible_horizon
from fastndp.runs import folder as folders
from fastndp.runs.execution import begin, plan
from fastndp.runs.result import Run
from fastndp.support.files import Folder, locked, own_figures, path_of, write_json
from fastndp.support.progress import working
from fastndp.training.report import SETTLED_DRIFT
from fastndp_kernels.engine import loop

METHODS = {"RBF": "paper", "RBF, ε-greedy": "paper-epsilon", "linear": "paper-linear"}
BASELINE = "s-type"
# Their Table 2: average cost and average cost-to-go. It prints 1199.3 as "11993".
PUBLISHED = {
    BASELINE: (1106.4, 110_790),
    "RBF": (1090.4, 108_115),
    "RBF, ε-greedy": (1199.3, 119_124),
    "linear": (1742.7, 173_990),
}
_TABLE, _FIGURES = "table.json", ("weights", "learning")
_ELSEWHERE = 0.25  # of the greedy weights' length
_LITTLE = 0.01  # of the constant's weight


def _validate(run: Run, policy: Policy) -> tuple[Estimate, Estimate]:
    """Each path's mean cost, and the mean over the same days of the M-step cost-to-go."""
    model, discount = run.model, run.settings.learner.discount
    paths, steps, warmup = (run.report["evaluation"][key] for key in ("paths", "steps", "warmup"))
    horizon = negligible_horizon(discount)
    # How much each day's cost counts towards the mean cost-to-go.
    shares = np.convolve(np.ones(steps), discount ** np.arange(horizon)) / steps
    log = new_log(model, warmup + len(shares), with_states=False)
    sim = new_simulation(model, policy, stream_key(run.settings.seed, "evaluation"), log=log)
    means = np.zeros((2, paths))
    for path in range(paths):
        loop.begin_path(sim, path)
        log.count = sim.time = 0
        run_to(sim, len(log.costs))
        costs = log.costs[warmup:]
        means[:, path] = costs[:steps].mean(), np.sum(costs * shares)
    return Estimate(means[0]), Estimate(means[1])


def _table(runs: Mapping[str, Run]) -> list[dict[str, Any]]:
    first = runs["RBF"]
    assert first.baseline
    policies = {BASELINE: first.baseline, **{name: run.policy for name, run in runs.items()}}
    results = {name: _validate(first, policy) for name, policy in policies.items()}
    rows = []
    for name, estimates in results.items():
        row: dict[str, Any] = {"method": name}
        for at, measure in enumerate(("cost", "cost_to_go")):
            ours, base = estimates[at], results[BASELINE][at]
            ratio, residuals = paired_ratio(ours.samples, base.samples)
            row |= {
                measure: ours.mean,
                f"{measure}_se": ours.se,
                f"{measure}_percent": 100 * ratio,
                f"{measure}_percent_se": 100 * Estimate(residuals).se,
                f"paper_{measure}_percent": 100 * PUBLISHED[name][at] / PUBLISHED[BASELINE][at],
            }
        rows.append(row)
    return rows


def _claims(runs: Mapping[str, Run]) -> list[dict[str, Any]]:
    greedy, exploring, linear = runs.values()
    apart = np.linalg.norm((exploring.weights - greedy.weights)[1:]) / (
        np.linalg.norm(greedy.weights[1:]) or 1.0
    )
    constant = abs(linear.weights[0]) or 1.0
    largest = np.abs(linear.weights[1:]).max() / constant
    values = linear.value(linear.record.pilot_posts)

    def moved(run: Run) -> str:
        return f"{run.report['drift_without_constant']:.2%}"

    return [
        {
            "claim": "The RBF weights converge",
            "holds": greedy.report["settled"],
            "evidence": f"they moved {moved(greedy)} over the last tenth; "
            f"we call under {SETTLED_DRIFT:.0%} settled",
        },
        {
            "claim": "ε-greedy's converge elsewhere",
            "holds": bool(exploring.report["settled"] and apart > _ELSEWHERE),
            "evidence": f"they moved {moved(exploring)}, and ended {apart:.0%} from the greedy "
            f"weights; we call over {_ELSEWHERE:.0%} elsewhere",
        },
        {
            "claim": "The linear model ends as little but a constant",
            "holds": bool(largest < _LITTLE),
            "evidence": f"its largest other weight is {largest:.3%} of the constant's "
            f"(we call under {_LITTLE:.0%} little), "
            f"and its values vary by {values.std() / constant:.2%} of it",
        },
    ]


def _claim(folder: Path, kind: str, overwrite: bool) -> None:
    """Refuse to replace a stranger's file, and remove what an earlier experiment left."""
    for preset in METHODS.values():
        folders.require_free(folder / preset, overwrite)
    is_ours = (folder / METHODS["RBF"] / folders.DESCRIPTION).exists()
    ours = [folder / _TABLE, *own_figures(folder, _FIGURES)] if is_ours else []
    for path in (folder / _TABLE, *(folder / f"{name}.{kind}" for name in _FIGURES)):
        if path.exists() and path not in ours:
            raise InputError(f"{path} is not ours to replace: move it, or choose another folder")
    for path in ours:
        path.unlink(missing_ok=True)


def reproduce(
    out: Folder,
    settings: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
    progress: bool | None = None,
    threads: int | None = None,
    format: str = "png",
) -> dict[str, Any]:
    """Repeat the experiment of Patrinos and Sarimveis (2005).

    Parameters
    ----------
    out : path
        A folder for the three methods' runs, two figures and `table.json`.
    settings : dict, optional
        Changes to all three presets.
    overwrite, progress, threads
        As for `train`.
    format : "png", "pdf" or "svg"

    Returns
    -------
    dict
        Their Table 2 as `table`, and a verdict on each of their `claims`.

    Examples
    --------
    >>> short = {"transitions": 10_000, "baseline": {"search": "pattern"}}
    >>> [row["method"] for row in fastndp.reproduce("paper", short)["table"]]
    ['s-type', 'RBF', 'RBF, ε-greedy', 'linear']
    """
    from fastndp.figures.canvas import known_format, save
    from fastndp.figures.run import learning_figure, weights_figure

    folder, kind = path_of("out", out), known_format(format)
    runs = {name: plan(preset, dict(settings or {})) for name, preset in METHODS.items()}
    with working(progress, threads), locked(folder):
        _claim(folder, kind, overwrite)
        for name, run in runs.items():
            begin(run, folder / METHODS[name], overwrite)
        curves = {name: run.curves for name, run in runs.items()}
        figures = [save(weights_figure(curves), folder, "weights", kind)]
        if runs["RBF"].checks:
            figures.append(save(learning_figure(curves), folder, "learning", kind))
        report = {
            "transitions": runs["RBF"].transitions,
            "baseline_levels": runs["RBF"].report["baseline_levels"],
            "table": _table(runs),
            "drift": {
                name: {key: run.report[key] for key in ("drift", "drift_without_constant")}
                for name, run in runs.items()
            },
            "claims": _claims(runs),
            "figures": [str(path) for path in figures],
        }
        write_json(folder / _TABLE, report)
    return report


def describe(report: Mapping[str, Any]) -> str:
    """The report of `reproduce`, as text."""
    warehouse, stores = report["baseline_levels"]
    columns = f"{'% of s-type':>17}{'paper %':>9}"
    lines = [
        f"Table 2, after {report['transitions']:,} transitions a method, ± one standard error.",
        f"The best s-type policy has levels ({warehouse:g}, {stores:g}).",
        "",
        f"{'method':<14}{'average cost':>16}{columns}{'cost-to-go':>18}{columns}",
    ]
    for row in report["table"]:
        line = f"{row['method']:<14}"
        for measure, width, places in (("cost", 16, 1), ("cost_to_go", 18, 0)):
            percent = f"{row[measure + '_percent']:.2f} ± {row[measure + '_percent_se']:.2f}"
            line += f"{row[measure]:,.{places}f} ± {row[measure + '_se']:.{places}f}".rjust(width)
            line += f"{percent:>17}{row[f'paper_{measure}_percent']:>9.1f}"
        lines.append(line)
    lines += ["", "Movement of the weights over the last tenth (all; without the constant):"]
    lines += [
        f"  {name:<14}{moved['drift']:>8.2%}{moved['drift_without_constant']:>8.2%}"
        for name, moved in report["drift"].items()
    ]
    lines += ["", "The paper's claims:"]
    for claim in report["claims"]:
        verdict = "holds" if claim["holds"] else "does not hold"
        lines += [f"  {claim['claim']}: {verdict} here.", f"    ({claim['evidence']})"]
    return "\n".join([*lines, "", "Figures: " + ", ".join(report["figures"])])
