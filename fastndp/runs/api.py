"""Train, save, open and resume runs."""

import os
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.evaluation import Budget, require_policy
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.models import built_in
from fastndp.runs import folder as folders
from fastndp.settings.tables import Settings, resolve, validated
from fastndp.settings.targets import read_target
from fastndp.support.progress import working
from fastndp.support.schema import Count, named_errors
from fastndp.training import outcome, pipeline
from fastndp.training.record import Record, Training
from fastndp.values.features.base import encode_rows
from fastndp_kernels.lowlevel.arrays import Floats

Folder = str | os.PathLike[str]

_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.02  # of the run's time, at most


class _Fresh(Budget):
    seed: Count


class Run:
    """A run's settings, history and results. It may be unfinished."""

    def __init__(
        self, description: dict[str, Any], record: Record, model: ModelBase | None
    ) -> None:
        self.description, self.record, self._given_model = description, record, model
        self.settings: Settings = validated(description["settings"])

    def __repr__(self) -> str:
        state = "finished" if self.finished else "unfinished"
        return f"<{state} run of {self.description['model']['name']}, seed {self.settings.seed}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled parts stay behind, so that a run can come back from another process."""
        return Run, (self.description, self.record, self._given_model)

    @cached_property
    def job(self) -> Training:
        """The training stages' view of this run; for fastndp's own tools."""
        if self._given_model is None:
            raise InputError(
                "this run used your own code, which is never run from a folder: "
                "supply the model (load(..., model=...), or --model FILE.py:NAME)"
            )
        return Training(self._given_model, self.settings, self.record)

    @property
    def transitions(self) -> int:
        """Those done so far."""
        return int(self.record.arrays.get("loop/time", 0))

    @property
    def finished(self) -> bool:
        return "report" in self.record.facts and self.transitions == self.settings.transitions

    def _require_finished(self) -> None:
        if not self.finished:
            raise InputError("this run is unfinished: resume it first")

    @property
    def report(self) -> dict[str, Any]:
        """What `fastndp train --json` prints."""
        self._require_finished()
        return self.record.facts["report"]

    @property
    def weights(self) -> Floats:
        """The final weights; of an unfinished run, the latest."""
        arrays = self.record.arrays
        if self.finished or "history/weights" not in arrays:
            self._require_finished()
            return arrays["weights/final"].copy()
        return arrays["learner/weights"][: len(arrays["weights/first"])].copy()

    @property
    def history(self) -> dict[str, np.ndarray]:
        """`transitions`, and at each the `weights`, `total_cost` and `episodes` so far."""
        return self.record.group("history")

    @property
    def checks(self) -> dict[str, np.ndarray]:
        """`transitions`, and at each the validated `cost`, `cost_se` and B's `condition`."""
        return self.record.group("checks")

    @property
    def model(self) -> ModelBase:
        return self.job.model if self.record.facts else self.job.given_model

    @cached_property
    def baseline(self) -> Policy | None:
        """The baseline, as tuned for this run."""
        self._require_finished()
        return self.job.baseline

    @cached_property
    def policy(self) -> Policy:
        self._require_finished()
        return outcome.final_policy(self.job)

    def value(self, post: ArrayLike) -> Any:
        """The learned cost-to-go of a post-decision state, or of each row of an array of them."""
        weights, posts = self.weights, np.array(post, float, ndmin=2, order="C")
        basis, size = self.job.value, self.model.layout.post_size
        if posts.shape[1:] != (size,):
            raise InputError(f"post: must have shape ({size},) or (rows, {size})")
        self.model.require_posts(posts)
        values = encode_rows(basis.term.encode, posts, basis.size - basis.constant)
        values = values @ weights[basis.constant :] + basis.constant * weights[0]
        return values if np.ndim(post) == 2 else float(values[0])

    def evaluate(
        self, *, progress: bool | None = None, threads: int | None = None, **budget: Any
    ) -> dict[str, Any]:
        """The policy beside the baseline. The options are `seed`, `paths` and `steps`."""
        policy = self.policy
        defaults = {**dict(self.settings.evaluation), "seed": self.settings.seed}
        with named_errors():
            fresh = _Fresh(**{**defaults, **budget})
        self.model.check()
        with working(progress, threads):
            return outcome.assess(self.job, policy, fresh.seed, fresh)

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        """Write the same folder that `--out` writes."""
        path = Path(folder).expanduser()
        with folders.locked(path):
            folders.claim(path, overwrite)
            folders.write_json(path / folders.DESCRIPTION, self.description)
            folders.write_checkpoint(path, self.description, self.record)

    def plot(self, folder: Folder) -> list[Path]:
        """Draw the run's figures into a folder."""
        from fastndp.figures.run import draw_run

        return draw_run(self, Path(folder).expanduser(), with_policy=self._given_model is not None)

    def begin(
        self,
        out: Folder | None = None,
        *,
        overwrite: bool = False,
        policy: Policy | None = None,
        progress: bool | None = None,
        threads: int | None = None,
    ) -> "Run":
        """Carry out a run that `plan` made."""
        self.job.fixed_policy = policy
        with working(progress, threads):
            if out is None:
                pipeline.complete(self.job)
                return self
            path = Path(out).expanduser()
            with folders.locked(path):
                if overwrite:  # the last bad settings show here, while the old run is still whole
                    pipeline.prepare(self.job)
                folders.claim(path, overwrite)
                try:
                    self.complete_in(path, policy)
                except InputError:
                    if not (path / folders.CHECKPOINT).exists():  # free it for corrected settings
                        folders.claim(path, overwrite=True)
                    raise
        return self

    def complete_in(self, path: Path, policy: Policy | None) -> None:
        """Do what is left, with checkpoints in a folder whose lock the caller holds."""
        job, next_save = self.job, time.monotonic() + _CHECKPOINT_SECONDS
        job.fixed_policy = policy

        def save() -> None:
            nonlocal next_save
            began = time.monotonic()
            folders.write_checkpoint(path, self.description, self.record)
            spent = time.monotonic() - began
            next_save = began + max(_CHECKPOINT_SECONDS, spent / _CHECKPOINT_SHARE)

        folders.write_json(path / folders.DESCRIPTION, self.description)
        job.save, job.due = save, lambda: time.monotonic() >= next_save
        pipeline.complete(job)


def plan(target: ModelBase | Folder, settings: dict[str, Any], policy: Policy | None = None) -> Run:
    """A run that has been checked but not begun."""
    model, table = read_target(target, settings)
    model.check()
    if policy is not None:
        require_policy(model, policy)
    code = model.fingerprint()
    description = {
        "format": folders.FORMAT,
        "model": model.keys(),
        "code": code and {"fingerprint": code, "changed_keys": model.changed_keys()},
        "reward_name": model.reward_name,
        "given_policy": policy is not None,
        "settings": resolve(model, table).table(),
        **folders.provenance(),
    }
    return Run(description, Record(), model)


def train(
    target: ModelBase | Folder,
    /,
    *,
    out: Folder | None = None,
    overwrite: bool = False,
    policy: Policy | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Run:
    """Learn a policy for a model, a preset's name or a TOML file.

    Settings are the keys and tables of docs/settings.md, such as `seed=2` or `learner="td"`.
    With `out`, the run is checkpointed there as it goes. `policy` replaces the baseline in the
    pilot run and, with `control="fixed"`, is the policy that is evaluated.
    """
    run = plan(target, settings, policy)
    return run.begin(out, overwrite=overwrite, policy=policy, progress=progress, threads=threads)


def load(folder: Folder, model: ModelBase | None = None) -> Run:
    """Open a run. One made with your own model needs `model` for its policy."""
    path = Path(folder).expanduser()
    description = folders.read_description(path)
    record, code = folders.read_record(path, description), description["code"]
    if not code:
        saved = built_in(description["model"])
        if model is not None and model.keys() != saved.keys():
            raise InputError(f"model: {path} was trained on the built-in {saved.name}, not this")
        return Run(description, record, saved)
    if model is not None:
        model = model.with_keys(code["changed_keys"])
        posts = record.arrays.get("pilot/posts")
        if model.name != description["model"]["name"] or (
            posts is not None and posts.shape[1] != model.layout.post_size
        ):
            raise InputError(f"model: it is not the one that {path} was trained on")
    return Run(description, record, model)


def resume(
    folder: Folder,
    model: ModelBase | None = None,
    *,
    transitions: Any = None,
    policy: Policy | None = None,
    progress: bool | None = None,
    threads: int | None = None,
) -> Run:
    """Finish a stopped run, or extend any run to `transitions` in all."""
    path = Path(folder).expanduser()
    folders.read_description(path)  # before the lock, which would create the folder
    with working(progress, threads), folders.locked(path):
        run = load(path, model)
        description, given = run.description, run.job.given_model
        code, same_keys = description["code"], given.keys() == description["model"]
        if code and not (same_keys and given.fingerprint() == code["fingerprint"]):
            raise InputError("model: its code or parameters have changed since this run began")
        if description["given_policy"] != (policy is not None):
            raise InputError("policy: give resume the policy that train was given, if any")
        if transitions is not None:
            total = validated({**description["settings"], "transitions": transitions}).transitions
            if total < run.transitions:
                raise InputError(
                    f"transitions: this is the total, and {run.transitions:,} are done already"
                )
            description["settings"]["transitions"] = total
        run = Run(description, run.record, given)
        if run.transitions < run.settings.transitions:
            pipeline.reopen(run.record)
        given.check()
        run.complete_in(path, policy)
        if not (path / folders.REPORT).exists():
            folders.write_json(path / folders.REPORT, run.report)
    return run
