"""The command line."""

import atexit
import gc
import os
import signal
import sys
from typing import Any

import click

from fastndp.cli import runs, tools
from fastndp.errors import InputError, RunError

_RESUME = " A run goes on from its last checkpoint: fastndp resume DIR"
_GOING_ON = {
    "train": _RESUME,
    "resume": _RESUME,
    "sweep": " The same command, without --overwrite, goes on from here.",
}


@click.group(
    commands=[*runs.COMMANDS, *tools.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="fastndp")
def commands() -> None:
    """Learn to control stochastic systems too large for exact dynamic programming.

    Presets: paper, paper-epsilon, paper-linear, retailer, retailer-46, retailer-small,
    lost-sales, machines, tetris.
    """


def _stop(number: int, frame: Any) -> None:
    """Leave at once. An exception could be swallowed by LLVM's callbacks, and is not needed:
    every file is replaced atomically, the system frees the locks, and a sweep's workers leave
    when their pipes close.
    """
    context = click.get_current_context(silent=True)
    advice = _GOING_ON.get(context.info_name or "", "") if context else ""
    os.write(2, f"\nInterrupted.{advice}\n".encode())
    os._exit(128 + number)


def main() -> None:
    signal.signal(signal.SIGINT, _stop)
    # Starting BLAS's threads takes time, and fastndp uses only one of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Numba makes a great many objects that live to the end. Sweeping them, on the way and
    # again at exit, would be a third of a short run's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        commands(prog_name="fastndp")
    except (InputError, RunError, OSError, MemoryError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
