"""Numbers and tables as text."""

import math


def with_error(mean: float, se: float) -> str:
    """To the second significant digit of the standard error."""
    if not se > 0:
        return f"{mean:,.6g} ± 0"
    places = max(0, 1 - math.floor(math.log10(se)))
    return f"{mean:,.{places}f} ± {se:,.{places}f}"


def columns(lines: list[list[str]], left: int) -> list[str]:
    """The first `left` columns are aligned to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]
