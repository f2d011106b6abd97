"""A profile as text for a person."""

from typing import Any

from fastndp.support.text import columns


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
    listed = columns([[name, fact] for name, fact in facts.items()], 2)
    return "\n".join([profile_title(report), "", *columns(table, 1), "", *listed])


def profile_title(report: dict[str, Any]) -> str:
    kinds = " + ".join(report["feature_kinds"])
    return f"{report['model']}: {report['learner']} on {report['features']:,} {kinds} features"
