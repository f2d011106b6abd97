"""The report of `reproduce`, as text."""

from collections.abc import Mapping
from typing import Any

from fastndp.reproduction.findings import OURS


def _rows(report: Mapping[str, Any]) -> list[Any]:
    return [*report["table"], *([report[OURS]] if OURS in report else [])]


def _table(report: Mapping[str, Any]) -> list[str]:
    columns = f"{'% of s-type':>17}{'paper %':>9}"
    lines = [f"{'method':<14}{'average cost':>16}{columns}{'cost-to-go':>18}{columns}"]
    for row in _rows(report):
        line = f"{row['method']:<14}"
        for measure, width, places in (("cost", 16, 1), ("cost_to_go", 18, 0)):
            percent = f"{row[measure + '_percent']:.2f} ± {row[measure + '_percent_se']:.2f}"
            theirs = row.get(f"paper_{measure}_percent")
            line += f"{row[measure]:,.{places}f} ± {row[measure + '_se']:.{places}f}".rjust(width)
            line += f"{percent:>17}{f'{theirs:.1f}' if theirs else '':>9}"
        lines.append(line.rstrip())
    return lines


def _by_seed(report: Mapping[str, Any]) -> list[str]:
    lines = [
        "",
        "By seed: the saving, and the weights' movement without the constant.",
        f"{'seed':>6}" + "".join(f"{name:>20}" for name in report["drift"]),
    ]
    for found in report["seeds"]:
        pairs = zip(_rows(found)[1:], found["drift"].values(), strict=True)
        cells = (
            f"{1 - row['cost_percent'] / 100:>12.1%}{moved['drift_without_constant']:>8.2%}"
            for row, moved in pairs
        )
        lines.append(f"{found['seed']:>6}" + "".join(cells))
    return lines


def _verdict(claim: Mapping[str, Any], seeds: int) -> list[str]:
    verdict = "holds" if claim["holds"] else "does not hold"
    count = f" (true on {claim['held_on']} of {seeds} seeds)" * (seeds > 1)
    return [f"  {claim['claim']}: {verdict} here{count}.", f"    ({claim['evidence']})"]


def describe(report: Mapping[str, Any]) -> str:
    (warehouse, stores), seeds = report["baseline_levels"], len(report["seeds"])
    lines = [
        f"Table 2, after {report['transitions']:,} transitions a method, ± one standard error.",
        *[f"Figures and errors are medians of {seeds} seeds, which differ more: see below."]
        * (seeds > 1),
        f"The best s-type levels are {'most often ' * (seeds > 1)}({warehouse:g}, {stores:g}).",
        "",
        *_table(report),
        "",
        "Movement of the weights over the last tenth (all; without the constant):",
        *(
            f"  {name:<14}{moved['drift']:>8.2%}{moved['drift_without_constant']:>8.2%}"
            for name, moved in report["drift"].items()
        ),
        *(_by_seed(report) if seeds > 1 else []),
        "",
        "The paper's claims:",
        *(line for claim in report["claims"] for line in _verdict(claim, seeds)),
    ]
    if OURS in report:
        lines += ["", "Our change, which is not the paper's:", *_verdict(report[OURS], seeds)]
    return "\n".join([*lines, "", "Figures: " + ", ".join(report["figures"])])
