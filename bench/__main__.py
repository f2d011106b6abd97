"""Run the benchmarks, or compare two saved results."""

import importlib
import json
import time
from pathlib import Path

import click

from bench import report

SECTIONS = (
    "paper",
    "peers",
    "neural",
    "exact",
    "tetris",
    "cores",
    "commands",
    "calls",
    "scaling",
    "combinations",
)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--quick", is_flag=True, help="Shorter timings and fewer sizes.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="runs/bench",
              show_default=True, help="The folder for results and figures.")  # fmt: skip
@click.option("--compare", nargs=2, type=_FILE, metavar="BEFORE AFTER", help="Two saved results.")
def main(
    sections: tuple[str, ...], quick: bool, out: Path, compare: tuple[Path, Path] | None
) -> None:
    """Time fastndp beside its peers: all the sections, or those named."""
    if compare:
        before, after = (json.loads(path.read_bytes())["sections"] for path in compare)
        click.echo(report.comparison(before, after))
        return
    from fastndp.support.files import write_json
    from fastndp.support.machine import one_blas_thread, provenance
    from fastndp.support.progress import working
    from fastndp_kernels.lowlevel.compiler import VECTOR_BITS

    out.mkdir(parents=True, exist_ok=True)
    path = out / time.strftime("%Y%m%d-%H%M%S.json")
    results: dict[str, list[report.Row]] = {}
    for name in sections or SECTIONS:
        began = time.monotonic()
        with working(progress=False, threads=1), one_blas_thread():
            section = importlib.import_module(f"bench.{name}")
            results[name] = section.run(quick)
        if hasattr(section, "draw"):
            section.draw(results[name], path.with_name(f"{path.stem}-{name}.png"))
        click.echo(
            f"## {name} ({time.monotonic() - began:.0f} s)\n\n{report.table(results[name])}\n"
        )
        about = {**provenance(), "vector_bits": VECTOR_BITS, "quick": quick}
        write_json(path, {**about, "sections": results})
    missed = [row["work"] for rows in results.values() for row in rows if report.missed(row)]
    click.echo(f"Targets missed: {'; '.join(missed) or 'none'}.\nSaved in {path}")


if __name__ == "__main__":
    main()
