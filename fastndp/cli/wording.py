"""Reports as text for a person."""

import math
from typing import Any


def with_error(mean: float, se: float) -> str:
    """To the second significant digit of the standard error."""
    if not se > 0:
        return f"{mean:,.6g} ± 0"
    places = max(0, 1 - math.floor(math.log10(se)))
    return f"{mean:,.{places}f} ± {se:,.{places}f}"


def _measure(report: dict[str, Any], prefix: str) -> str:
    name = "lines" if "lines" in report else "cost"
    text = f"{name} {with_error(report[prefix + name], report[prefix + name + '_se'])}"
    cut_off = report.get(prefix + "unfinished")
    return text + (f" ({cut_off:,} episodes unfinished, counted so far)" if cut_off else "")


def assessment(report: dict[str, Any]) -> str:
    lines = [f"{report['policy'] + ' policy':<18}{_measure(report, '')}"]
    if report["baseline_cost"] is not None:
        levels = ", ".join(f"{level:g}" for level in report["baseline_levels"])
        lines.append(f"{'baseline':<18}{_measure(report, 'baseline_')}")
        lines[-1] += f"  at levels ({levels})" if levels else ""
    if report["saving"] is not None and "lines" not in report:
        lines.append(
            f"{'saving':<18}{with_error(100 * report['saving'], 100 * report['saving_se'])} %"
        )
    if "before_search_cost" in report:
        lines.append(f"{'before the search':<18}{_measure(report, 'before_search_')}")
        lines.append(f"{'after the search':<18}{_measure(report, 'after_search_')}")
    if report["parts"]:
        theirs = report["baseline_parts"] or {}
        lines += ["", f"{'':<20}{'policy':>12}{'baseline':>12}"]
        lines += [
            f"{name:<20}{value:>12.5g}{theirs.get(name, math.nan):>12.5g}"
            for name, value in report["parts"].items()
        ]
    return "\n".join(lines)


def training(report: dict[str, Any]) -> str:
    lines = [assessment(report), ""]
    if report["returned"] == "baseline":
        lines.append(
            "The learned policy did not beat the baseline by two standard errors in validation, "
            "so the baseline is returned."
        )
    if report["recoveries"]:
        lines.append(f"Learning collapsed and went back to its best {report['recoveries']} times.")
    if report["transitions"]:
        lines.append(
            f"Over the last tenth of {report['transitions']:,} transitions the weights moved "
            f"{report['drift_without_constant']:.2%} (any constant aside): "
            f"{'settled' if report['settled'] else 'not settled'}."
        )
    return "\n".join([*lines, f"Saved in {report['out']}"])


def listing(report: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return f"{value:,.10g}" if type(value) in (int, float) else str(value)

    return "\n".join(f"{name.replace('_', ' '):<22}{shown(v)}" for name, v in report.items())
