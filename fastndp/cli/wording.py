"""Reports as text for a person."""

import math
from typing import Any

from fastndp.support.text import columns, with_error

_SITES = 20
_BACKTEST = "Costs are for all items and one {period}, in a backtest from {test_from} to {last}."
_BOUNDS = {"lower": "at least ", "upper": "at most ", None: ""}


def _measure(report: dict[str, Any], prefix: str) -> str:
    name = report["measure"]
    if report[prefix + name] is None:
        return "no mean: it does not settle, or does not finish"
    text = with_error(report[prefix + name], report[f"{prefix}{name}_se"])
    cut_off = report.get(prefix + "unfinished")
    remark = f" ({cut_off:,} episodes were cut off)" if cut_off else ""
    remark += " (estimated by splitting)" * (prefix + "length" in report)
    return f"{name} {_BOUNDS[report.get(f'{prefix}{name}_bound')]}{text}{remark}"


def _site_tables(report: dict[str, Any]) -> list[str]:
    """In all beside the baseline, and then the dearest sites."""

    def cell(name: str, mean: float | None, se: float) -> str:
        if mean is None:
            return "-"
        return (
            f"{with_error(100 * mean, 100 * se)} %" if name == "fill rate" else with_error(mean, se)
        )

    sides = {"policy": "", "baseline": "baseline_"} if report["baseline_parts"] else {"policy": ""}
    totals = [
        [
            name,
            *(
                cell(name, report[f"{p}parts"][name], report[f"{p}parts_se"][name])
                for p in sides.values()
            ),
        ]
        for name in report["parts"]
    ]
    names, sites = ["cost", *report["parts"]], report["sites"]
    shown = sorted(sites, key=lambda row: -row["cost"])[:_SITES] if len(sites) > _SITES else sites
    rows = [
        [
            row["site"],
            *(cell(n, row[k], row[f"{k}_se"]) for n in names for k in [n.replace(" ", "_")]),
        ]
        for row in shown
    ]
    lines = ["", *columns([["", *sides], *totals], 1), "", *columns([["site", *names], *rows], 1)]
    if len(shown) < len(sites):
        lines.append(f"These are the dearest of {len(sites):,} sites; --json gives all.")
    if history := report.get("history"):
        lines += ["", _BACKTEST.format(**history)]
    return lines


def assessment(report: dict[str, Any]) -> str:
    lines = [f"{report['policy'] + ' policy':<17} {_measure(report, '')}"]
    if report["baseline_cost"] is not None or "baseline_failure" in report:
        levels = ", ".join(f"{level:g}" for level in report["baseline_levels"] or ())
        lines.append(f"{'baseline':<18}{_measure(report, 'baseline_')}")
        lines[-1] += f"  at levels ({levels})" if levels and "history" not in report else ""
    if report["saving"] is not None and report["measure"] == "cost":
        saving = with_error(100 * report["saving"], 100 * report["saving_se"])
        lines.append(f"{'saving':<18}{_BOUNDS[report.get('saving_bound')]}{saving} %")
    if "before_search_cost" in report:
        lines.append(f"{'before the search':<18}{_measure(report, 'before_search_')}")
        lines.append(f"{'after the search':<18}{_measure(report, 'after_search_')}")
    if "sites" in report:
        lines += _site_tables(report)
    elif report["parts"]:
        theirs = report["baseline_parts"] or {}
        lines += ["", f"{'':<20}{'policy':>12}{'baseline':>12}"]
        lines += [
            f"{name:<20}{value:>12.5g}{theirs.get(name, math.nan):>12.5g}"
            for name, value in report["parts"].items()
        ]
    return "\n".join(lines)


def training(report: dict[str, Any]) -> str:
    lines = [assessment(report), ""]
    if "stages" in report:
        lines.append(f"Recipe {report['recipe']}, with {report['learner']}: {report['stages']}.")
    if "winner" in report:
        lines.append(f"The race among {', '.join(report['race'])} went to {report['winner']}.")
    if report["returned"] == "baseline":
        lines.append("The learned policy did not clearly beat the baseline, so that is returned.")
    if report["recoveries"]:
        lines.append(f"Learning collapsed and went back to its best {report['recoveries']} times.")
    if report["transitions"] and report.get("learner") != "gradient":  # only values settle
        lines.append(
            f"Over the last tenth of {report['transitions']:,} transitions the weights moved "
            f"{report['drift_without_constant']:.2%} (any constant aside): "
            f"{'settled' if report['settled'] else 'not settled'}."
        )
        if not report["settled"] and "keeping the best" in report.get("stages", ""):
            lines[-1] += " That is usual here, where the best are kept."
    return "\n".join([*lines, f"Saved in {report['out']}"])


def listing(report: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return f"{value:,.10g}" if type(value) in (int, float) else str(value)

    return "\n".join(f"{name.replace('_', ' '):<22}{shown(v)}" for name, v in report.items())


def _interval(row: dict[str, Any], name: str, scale: float = 1) -> str:
    mean, high = row[name], row[f"{name}_high"]
    if mean is None:
        return "-"
    return (
        f"{scale * mean:,.5g}" if high is None else with_error(scale * mean, scale * (high - mean))
    )


def sweep_text(report: dict[str, Any]) -> str:
    measure, keys, rows = report["measure"], report["keys"], report["summary"]
    table = {key: [str(row[key]) for row in rows] for key in (*keys, "runs")}
    for name in ("failed", "fell_back", "bounds"):
        if any(row[name] for row in rows):
            table[name.replace("_", " ")] = [str(row[name]) for row in rows]
    table[measure] = [_interval(row, measure) for row in rows]
    if any(row[f"baseline_{measure}"] is not None for row in rows):
        table["baseline"] = [_interval(row, f"baseline_{measure}") for row in rows]
        if measure == "cost":
            table["saving, %"] = [_interval(row, "saving", 100) for row in rows]
    lines = columns([list(table), *map(list, zip(*table.values(), strict=True))], len(keys))
    lines += ["", "Means over seeds, ± half the width of their 95% intervals."]
    if any(row["bounds"] for row in rows):
        lines.append("In the runs counted under bounds, episodes were cut off: see runs.csv.")
    if report["reused"]:
        lines.append(f"{report['reused']:,} of {len(report['runs']):,} runs were done already.")
    return "\n".join([*lines, f"Saved in {report['out']}"])
