"""The experiment of Patrinos and Sarimveis (2005): their Figure 1, Table 2 and three claims."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastndp.core.evaluation import Estimate, paired_ratio
from fastndp.core.policy import Policy
from fastndp.core.simulation import new_log, new_simulation, run_to, stream_key
from fastndp.methods.learners import negligible_horizon
from fastndp.runs import folder as folders
from fastndp.runs.api import Folder, Run, plan
from fastndp.support.progress import working
from fastndp.training.outcome import SETTLED_DRIFT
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
_ELSEWHERE = 0.25  # of the greedy weights' length
_LITTLE = 0.01  # of the constant's weight


def _validate(run: Run, policy: Policy) -> tuple[Estimate, Estimate]:
    """Each path's mean cost, and the mean over the same days of the M-step cost-to-go."""
    model, budget, discount = run.model, run.settings.evaluation, run.settings.learner.discount
    horizon = negligible_horizon(discount)
    # How much each day's cost counts towards the mean cost-to-go.
    shares = np.convolve(np.ones(budget.steps), discount ** np.arange(horizon)) / budget.steps
    log = new_log(model, model.warmup + len(shares), with_states=False)
    sim = new_simulation(model, policy, stream_key(run.settings.seed, "evaluation"), log=log)
    means = np.zeros((2, budget.paths))
    for path in range(budget.paths):
        loop.begin_path(sim, path)
        log.count = sim.time = 0
        run_to(sim, len(log.costs))
        costs = log.costs[model.warmup :]
        means[:, path] = costs[: budget.steps].mean(), np.sum(costs * shares)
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
    values = linear.value(linear.record.arrays["pilot/posts"])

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


def reproduce(
    out: Folder,
    settings: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
    progress: bool | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Train the paper's three methods into `out`, draw them, and return the table and claims."""
    from fastndp.figures import save
    from fastndp.figures.run import learning_figure, weights_figure

    folder = Path(out).expanduser()
    runs = {name: plan(preset, dict(settings or {})) for name, preset in METHODS.items()}
    with working(progress, threads), folders.locked(folder):
        for name, run in runs.items():
            run.begin(folder / METHODS[name], overwrite=overwrite)
        figures = [save(weights_figure(runs), folder / "weights.png")]
        if runs["RBF"].checks:
            figures.append(save(learning_figure(runs), folder / "learning.png"))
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
        folders.write_json(folder / "table.json", report)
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
