"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any

Row = dict[str, Any]


def _time(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def _markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    cells = [header, *lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)


def missed(row: Row) -> bool:
    if row.get("target") is not None:
        return row["ratio"] < row["target"]
    return "limit" in row and row["ours"] > row["limit"]


def table(rows: Sequence[Row]) -> str:
    """Columns that no row fills are left out."""
    shown = []
    for row in rows:
        cells = {"work": row["work"], "fastndp": _time(row["ours"]) if "ours" in row else ""}
        if "theirs" in row:
            cells |= {"against": row["peer"], "theirs": _time(row["theirs"])}
            cells["ratio"] = _times(row["ratio"])
        if row.get("target") is not None or "limit" in row:
            cells["target"] = _time(row["limit"]) if "limit" in row else _times(row["target"])
            cells["met"] = "NO" if missed(row) else "yes"
        shown.append({**cells, "note": row.get("note", "")})
    columns = ("work", "fastndp", "against", "theirs", "ratio", "target", "met", "note")
    header = [name for name in columns if any(cells.get(name) for cells in shown)]
    return _markdown(header, ([cells.get(name, "") for name in header] for cells in shown))


def comparison(before: dict[str, list[Row]], after: dict[str, list[Row]]) -> str:
    """The rows that both hold, the worst change first."""

    def timed(sections: dict[str, list[Row]]) -> dict[tuple[str, str, str], Row]:
        return {
            (name, row["work"], row.get("peer", "")): row
            for name, rows in sections.items()
            for row in rows
            if "ours" in row
        }

    old, new = timed(before), timed(after)
    speed_ups = {key: old[key]["ours"] / new[key]["ours"] for key in new if key in old}
    return _markdown(
        (
            "section",
            "work",
            "against",
            "before",
            "after",
            "speed-up",
            "ratio before",
            "ratio after",
        ),
        (
            (
                *key,
                *(_time(side[key]["ours"]) for side in (old, new)),
                _times(speed_ups[key]),
                *(
                    _times(side[key]["ratio"]) if "ratio" in side[key] else ""
                    for side in (old, new)
                ),
            )
            for key in sorted(speed_ups, key=speed_ups.__getitem__)
        ),
    )
