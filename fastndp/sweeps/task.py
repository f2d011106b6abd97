"""One run of a sweep, in a form that any worker can carry out with nothing else to hand."""

import io
import pickle
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from numba.extending import is_jitted

from fastndp.core.model import ModelBase
from fastndp.errors import InputError, RunError
from fastndp.runs import folder as folders
from fastndp.runs.execution import begin, complete_in
from fastndp.runs.result import Run
from fastndp.support.files import locked
from fastndp.support.machine import provenance
from fastndp.support.progress import working
from fastndp.training.record import Record
from fastndp_kernels.lowlevel.checked import jit_parts, rejitted

_INSTALLED = {"site-packages", "dist-packages"}
_PROVIDED = {"fastndp", "fastndp_kernels", *sys.stdlib_module_names}
_registry_lock = threading.Lock()


def _is_local(name: str, module: Any) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return (
        isinstance(file, str)
        and module.__name__ == name
        and name.partition(".")[0] not in _PROVIDED
        and not _INSTALLED.intersection(Path(file).parts)
    )


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # Numba pickles a jitted function by itself, and would name the modules that it uses.
        if is_jitted(value):
            return rejitted, jit_parts(value)
        return super().reducer_override(value)


def pack(model: ModelBase) -> bytes:
    """With the code of every module that is not installed, as it was when it was imported.

    So workers need none of the user's files, and an edit during a sweep cannot reach them.
    """
    with _registry_lock, io.BytesIO() as packed:
        known = cloudpickle.list_registry_pickle_by_value()
        modules = sys.modules.copy().items() if model.fingerprint() else ()
        local = [each for name, each in modules if name not in known and _is_local(name, each)]
        for module in local:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(packed).dump(model)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"model: it cannot be sent to the workers: {error}") from error
        finally:
            for module in local:
                cloudpickle.unregister_pickle_by_value(module)
        return packed.getvalue()


@dataclass(frozen=True)
class Place:
    """A run's folder. A worker that finds the sweep's token in `marker` shares its disk."""

    folder: Path
    marker: Path
    token: bytes

    def is_shared(self) -> bool:
        try:
            return self.marker.read_bytes() == self.token
        except OSError:
            return False


@dataclass(frozen=True)
class Task:
    description: dict[str, Any]
    model: bytes
    place: Place | None

    def run(self) -> tuple[dict[str, Any], Record] | None:
        """The finished run, unless it could be written straight to its folder."""
        description = {**self.description, **provenance()}
        here, wanted = (each["versions"]["fastndp"] for each in (description, self.description))
        if here != wanted:
            raise RunError(f"its worker has fastndp {here}, not {wanted}")
        model = pickle.loads(self.model)
        with working(progress=False, threads=1):
            if not (self.place and self.place.is_shared()):
                return description, begin(Run(description, Record(), model)).record
            folder = self.place.folder
            # A cluster's worker may still be busy with this run for a sweep that was interrupted.
            with locked(folder, wait=True):
                is_begun = (folder / folders.DESCRIPTION).exists()
                record = folders.read_run(folder)[1] if is_begun else Record()
                complete_in(Run(description, record, model), folder)
        return None
