"""Where a sweep's runs are done: local processes, a Dask cluster, or the caller's executor.

The standard process pool will not do for the first. One killed worker fails all its work, its
workers outlive a killed parent, and they run the caller's script again.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from fastndp.errors import InputError, RunError, named
from fastndp.support import ONE_BLAS_THREAD

_CONNECT_SECONDS = 10


class _Processes(ThreadPoolExecutor):
    """Each thread hands its calls to a fresh interpreter of its own, and replaces one that dies."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._by_thread: dict[int, subprocess.Popen[bytes]] = {}
        self._starting, self._stopped = threading.Lock(), False

    def submit(self, function: Callable[..., Any], /, *given: Any, **keywords: Any) -> Future[Any]:
        return super().submit(self._call, function, given, keywords)

    def _process(self) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._stopped:
                raise RunError("the sweep was stopped")
            process = self._by_thread.get(threading.get_ident())
            if process and process.poll() is None:
                return process
            if process:
                _end(process)
            path = os.pathsep.join(map(os.path.abspath, sys.path))
            process = self._by_thread[threading.get_ident()] = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": path, **ONE_BLAS_THREAD},
            )
            return process

    def _call(self, *call: Any) -> Any:
        process: Any = self._process()
        try:
            pickle.dump(pickle.dumps(call), process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            code = process.wait()
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            raise RunError(f"its worker {cause}") from None
        if error:
            raise RunError(error)
        return result

    def __exit__(self, *error: Any) -> None:
        with self._starting:
            self._stopped = True
        for process in self._by_thread.values():
            process.kill()
        self.shutdown(cancel_futures=True)
        for process in self._by_thread.values():
            _end(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # closes its pipes, and collects it
        pass


def _serve() -> None:
    """Answer calls until the parent's end of the pipe closes, which it does however that dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a model prints must not mix with the answers
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while call := calls.get():
        try:
            function, given, keywords = pickle.loads(call)
            answer = pickle.dumps((function(*given, **keywords), None))
        except Exception as error:
            answer = pickle.dumps((None, named(error)))
        answers.write(answer)
        answers.flush()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise InputError("a Dask cluster needs: pip install 'fastndp[dask]'") from None
    try:
        get_address_host_port(address)  # given a malformed one, the client hangs as it closes
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


@contextmanager
def open_executor(executor: Executor | str | None, workers: int) -> Iterator[Executor]:
    """The caller's own executor is left running."""
    if isinstance(executor, Executor):
        yield executor
        return
    with _Processes(workers) if executor is None else _cluster(executor) as ours:
        yield ours


if __name__ == "__main__":
    _serve()
