"""A run as a result."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastndp.core.evaluation import Request
from fastndp.core.layout import rows_of
from fastndp.core.model import ModelBase
from fastndp.core.policy import Policy
from fastndp.errors import InputError
from fastndp.figures.curves import Curves
from fastndp.runs import folder as folders
from fastndp.settings.tables import Settings, validated
from fastndp.support.files import Folder, locked, path_of
from fastndp.support.progress import working
from fastndp.support.schema import named_errors
from fastndp.training.record import Record
from fastndp.training.report import assess
from fastndp.training.selection import final_policy
from fastndp.training.state import Training
from fastndp_kernels.lowlevel.arrays import Floats


class Run:
    """A run's settings, history and results, from `train`, `load` or `resume`.

    Attributes
    ----------
    policy, baseline : Policy
        The policy that training returned, and the tuned baseline, if there is one.
    report : dict
        Costs on fresh random numbers, and what ran.
    weights : array
    history, checks, convergence : dict of arrays
    model, settings, transitions, finished

    Examples
    --------
    >>> run = fastndp.train(fastndp.LostSales(lead_time=2), transitions=50_000)
    >>> run.report["saving"] > 0.03, run.policy([14, 9])
    (True, 0)
    """

    is_edited = False  # whether the model differs from that of training

    def __init__(
        self, description: dict[str, Any], record: Record, model: ModelBase | None
    ) -> None:
        self.description, self.record, self._given_model = description, record, model
        self._settings = validated(description["settings"])

    def __repr__(self) -> str:
        state = "finished" if self.finished else "unfinished"
        remark = ", which returned its baseline" * (self.record.returned == "baseline")
        name = self.description["model"]["name"]
        return f"<{state} run of {name}, seed {self.settings.seed}{remark}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled parts stay behind, so that a run can come back from another process."""
        return Run, (self.description, self.record, self._given_model)

    @cached_property
    def training(self) -> Training:
        """For fastndp's own tools."""
        if self._given_model is None:
            raise InputError(
                "this run used your own code, which is never run from a folder: "
                "supply the model (load(..., model=...), or --model FILE.py:NAME)"
            )
        return Training(self._given_model, self._settings, self.record)

    @property
    def settings(self) -> Settings:
        """After a race, those of its winner."""
        return self.record.settled(self._settings)

    @property
    def transitions(self) -> int:
        """Those done so far."""
        return self.record.transitions

    @property
    def finished(self) -> bool:
        return self.record.report is not None

    def _require_finished(self) -> None:
        if not self.finished:
            raise InputError("this run is unfinished: resume it first")

    @property
    def report(self) -> dict[str, Any]:
        """What `fastndp train --json` prints."""
        self._require_finished()
        return self.record.report or {}

    @property
    def weights(self) -> Floats:
        """Those of the policy, after any search; of an unfinished run, the latest."""
        record = self.record
        if record.learner and not self.finished:
            return record.learner["weights"][: len(record.first_weights)].copy()
        self._require_finished()
        return record.final_weights.copy()

    @property
    def value_weights(self) -> Floats:
        """Those of `value`. A search moves the weights for decisions alone, so these precede it."""
        return self.weights if self.record.kept_weights is None else self.record.kept_weights.copy()

    @property
    def history(self) -> dict[str, np.ndarray]:
        """`transitions`, and at each the `weights`, `total_cost` and `episodes` so far."""
        return self.record.history

    @property
    def checks(self) -> dict[str, np.ndarray]:
        """`transitions`, and at each the validated `cost`, `cost_se` and B's `condition`."""
        return self.record.checks

    @property
    def convergence(self) -> dict[str, np.ndarray]:
        """`transitions`, and at each what changed over the last tenth of them.

        `weights_moved`, `values_moved` and `decisions_changed` are shares, as is
        `fixed_point_distance`. `values` are those of 200 fixed post-decision states.
        """
        return self.record.convergence

    @property
    def model(self) -> ModelBase:
        training = self.training
        return training.given_model if self.record.derived_keys is None else training.model

    @cached_property
    def baseline(self) -> Policy | None:
        """The baseline, as tuned for this run."""
        self._require_finished()
        return self.training.baseline

    @cached_property
    def policy(self) -> Policy:
        self._require_finished()
        return final_policy(self.training)

    def value(self, post: ArrayLike, weights: ArrayLike | None = None) -> Any:
        """The learned cost-to-go of a post-decision state, or of each row of an array of them.

        With neither episodes nor a discount, it is relative: only differences mean anything.
        With `weights=run.weights` it is the score that the policy minimises, which after a search
        ranks the candidates of one decision but is no cost-to-go.
        """
        learnt = self.value_weights
        chosen = learnt if weights is None else rows_of("weights", weights, len(learnt))[0][0]
        posts, single = rows_of("post", post, self.model.layout.post_size)
        self.model.require_posts(posts)
        values = self.training.value(chosen, posts)
        return float(values[0]) if single else values

    def evaluate(
        self, *, progress: bool | None = None, threads: int | None = None, **options: Any
    ) -> dict[str, Any]:
        """The policy beside the baseline. The options are those of `fastndp.compare`."""
        self.model.check()
        with named_errors():
            usual = {**dict(self.settings.evaluation), "seed": self.settings.seed}
            request = Request(**{**usual, **options})
        with working(progress, threads):
            return assess(self.training, self.policy, request)

    def decide(self, stock: Any = None, sales: Any = None, **keys: Any) -> list[dict[str, Any]]:
        """Today's orders for a `Network`: a row a site, of `site`, any `item` and `quantity`.

        `stock` and `sales` are tables, as in docs/networks.md. The sales continue those that the
        run was trained on, and replace any of the same date. Nothing is retrained. With sales,
        each row also has the `date` that it is for: by default the period after the last sale, or
        else the key `date`. The keys `columns`, `decimal` and `date_order` say how to read the
        tables, if not as in training.
        """
        return self.model.decide(self.policy, stock, sales, **keys)

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        """Write the same folder that `--out` writes."""
        path = path_of("folder", folder)
        with locked(path):
            folders.claim(path, overwrite)
            folders.write_description(path, self.description, self._given_model)
            folders.write_checkpoint(path, self.description, self.record)

    @property
    def curves(self) -> Curves:
        """For fastndp's own figures."""
        record, reward = self.record, self.description["reward_name"]
        series = (record.history, record.checks, record.convergence)
        return Curves(*series, record.constant, record.baseline_check_costs, reward)

    def plot(
        self,
        folder: Folder,
        *,
        over: str | Sequence[str] | None = None,
        format: str = "png",
        optimum: Any = True,
    ) -> list[Path]:
        """Draw the weights, the learning curve, the convergence and the policy into a folder.

        `over` names one or two state variables to draw the action over. `format` is "png", "pdf"
        or "svg". `optimum` is a `Solution`, a cost, False for none, or True to find it if that is
        quick.
        """
        from fastndp.figures.run import draw_run

        if not self.history:
            raise InputError("this run has no history to draw yet: resume it first")
        has_policy = self._given_model is not None and self.finished
        return draw_run(
            {self.description["model"]["name"]: self.curves},
            self.model if has_policy else None,
            {self.policy.name: self.policy, "baseline": self.baseline} if has_policy else {},
            self.record.report or {},
            path_of("folder", folder),
            over=over,
            file_format=format,
            optimum=False if self.is_edited and optimum is True else optimum,
        )
