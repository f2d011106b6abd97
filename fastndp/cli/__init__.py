"""The command line."""

import atexit
import gc
import io
import os
import signal
import socket
import sys
import threading

import click

from fastndp.cli import options, runs, tools
from fastndp.errors import InputError, RunError
from fastndp.models import PRESETS
from fastndp.support import ONE_BLAS_THREAD

_RESUME = " A run goes on from its last checkpoint: fastndp resume DIR"
_GOING_ON = {
    "train": _RESUME,
    "resume": _RESUME,
    "sweep": " The same command, without --overwrite, goes on from here.",
    "reproduce": " The same command, with this --out and no --overwrite, goes on from here.",
}


@click.group(
    commands=[options.quiet(command) for command in (*runs.COMMANDS, *tools.COMMANDS)],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=f"Presets: {', '.join(PRESETS)}.",
)
@click.version_option(package_name="fastndp")
def commands() -> None:
    """Learn to control stochastic systems too large for exact dynamic programming."""


def _leave_on_interrupt() -> None:
    """Answer Ctrl-C from a thread, because the main one may be deep inside LLVM or LAPACK.

    Nothing needs tidying: every file is replaced atomically, the system frees the locks, and a
    sweep's workers leave when their pipes close.
    """
    heard, told = socket.socketpair()
    told.setblocking(False)

    def wait() -> None:
        with told:
            while heard.recv(1)[0] != signal.SIGINT:
                pass
        advice = _GOING_ON.get("".join(sys.argv[1:2]), "")
        os.write(2, f"\nInterrupted.{advice}\n".encode())
        os._exit(130)

    threading.Thread(target=wait, daemon=True).start()
    signal.set_wakeup_fd(told.fileno())
    signal.signal(signal.SIGINT, lambda number, frame: None)


def main() -> None:
    _leave_on_interrupt()
    os.environ.update({**ONE_BLAS_THREAD, **os.environ})
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a file or a pipe would get a code page that lacks ε and α.
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # Numba makes a great many objects that live to the end. Sweeping them, on the way and
    # again at exit, would be a third of a short run's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        commands(prog_name="fastndp")
    except (InputError, RunError, OSError, MemoryError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
