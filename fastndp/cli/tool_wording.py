"""Sweeps and profiles as text for a person."""

from typing import Any

from fastndp.cli.wording import with_error


def _columns(lines: list[list[str]], left: int) -> list[str]:
    """The first `left` columns are aligned to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]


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
    for name in ("failed", "fell_back"):
        if any(row[name] for row in rows):
            table[name.replace("_", " ")] = [str(row[name]) for row in rows]
    table[measure] = [_interval(row, measure) for row in rows]
    if any(row[f"baseline_{measure}"] is not None for row in rows):
        table["baseline"] = [_interval(row, f"baseline_{measure}") for row in rows]
        if measure == "cost":
            table["saving, %"] = [_interval(row, "saving", 100) for row in rows]
    lines = _columns([list(table), *map(list, zip(*table.values(), strict=True))], len(keys))
    lines += ["", "Means over seeds, ± half the width of their 95% intervals."]
    if report["reused"]:
        lines.append(f"{report['reused']:,} of {len(report['runs']):,} runs were done already.")
    return "\n".join([*lines, f"Saved in {report['out']}"])


def _compilation(found: dict[str, Any]) -> str:
    kernels = (
        "kernels came from the cache"
        if found["from_cache"]
        else f"{found['kernels_compiled']} kernels were not in the cache"
    )
    return f"{found['seconds']:.2f} s, and {found['cache_seconds']:.2f} s loading; {kernels}"


def profile_text(report: dict[str, Any]) -> str:
    def shown(value: float | None, form: str, scale: float = 1) -> str:
        return "-" if value is None else format(value * scale, form)

    table = [["stage", "ns a transition", "share", "operations", "GFLOP/s", "of peak"]]
    table += [
        [
            name,
            shown(stage["seconds"], ",.0f", 1e9),
            shown(stage["share"], ".1%"),
            shown(stage["operations"], ",.0f"),
            shown(stage["operations_per_second"], ".1f", 1e-9),
            shown(stage["share_of_peak"], ".1%"),
        ]
        for name, stage in report["stages"].items()
    ]
    for name, key in (("all stages", "stages_seconds"), ("unsampled loop", "loop_seconds")):
        table.append([name, shown(report[key], ",.0f", 1e9), *[""] * 4])
    peak, machine = report["peak_operations_per_second"], report["machine"]
    facts = {
        "stages against loop": f"{report['stages_seconds'] / report['loop_seconds'] - 1:+.1%}, "
        f"over {report['transitions']:,} transitions and {report['samples']:,} samples",
        "distinct candidates": f"{report['candidates_per_step']:.1f} a step",
        "compiling": _compilation(report["compile"]),
        "vectors": f"{report['vector_bits']} bits, on {machine['cpu']}",
        "one core's peak": f"{peak['double'] / 1e9:.1f} GFLOP/s in double precision, "
        f"{peak['single'] / 1e9:.1f} in single",
        **({"figure": report["figure"]} if "figure" in report else {}),
    }
    listed = _columns([[name, fact] for name, fact in facts.items()], 2)
    return "\n".join([profile_title(report), "", *_columns(table, 1), "", *listed])


def profile_title(report: dict[str, Any]) -> str:
    kinds = " + ".join(report["feature_kinds"])
    return f"{report['model']}: {report['learner']} on {report['features']:,} {kinds} features"
