"""Train, open and resume runs."""

from typing import Any

from fastndp.core.adoption import AnyPolicy, adopt
from fastndp.core.model import ModelBase, require_model
from fastndp.errors import InputError
from fastndp.models.built_in import built_in
from fastndp.runs import folder as folders
from fastndp.runs import format_1_code
from fastndp.runs.execution import begin, code_of, complete_in, extend, plan
from fastndp.runs.result import Run
from fastndp.settings.tables import validated
from fastndp.support.files import Folder, locked, path_of
from fastndp.support.machine import provenance
from fastndp.support.progress import logger, working


def _remarked(run: Run) -> Run:
    report = run.report
    if report["returned"] == "baseline":
        logger.warning("The learned policy did not clearly beat the baseline, so that is returned.")
    if bound := report.get("cost_bound"):
        logger.warning("Some episodes were cut off, so the cost is only its %s bound.", bound)
    if failure := report.get("baseline_failure"):
        logger.warning("There is no saving to report: %s.", failure)
    return run


def train(
    target: ModelBase | Folder,
    /,
    *,
    out: Folder | None = None,
    overwrite: bool = False,
    policy: AnyPolicy | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Run:
    """Learn a policy, and measure it beside the baseline.

    Parameters
    ----------
    target : model, str or path
        A model, a preset's name or a TOML file.
    out : path, optional
        A folder in which the run is checkpointed as it goes.
    overwrite : bool
        Whether to replace a run that `out` holds.
    policy : Policy or callable, optional
        Replaces the baseline in the pilot run. With `control="fixed"`, its value is what is learnt.
    progress : bool, optional
        False for no progress reports.
    threads : int, optional
        By default one a core. Results do not depend on it.
    **settings
        The keys and tables of docs/settings.md, such as `seed=2` or `learner="td"`.
        `baseline` may also be a policy of your own.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = fastndp.train("lost-sales", model={"lead_time": 2}, transitions=50_000, seed=2)
    >>> run.report["returned"]
    'learned'
    """
    with working(progress, threads):
        folder = None if out is None else path_of("out", out)
        return _remarked(begin(plan(target, settings, policy), folder, overwrite))


def load(folder: Folder, model: ModelBase | None = None) -> Run:
    """Open a run, of this release or any earlier one.

    Parameters
    ----------
    folder : path
    model : model, optional
        A folder holds no code. If the run used yours, its policy needs the model again.

    Returns
    -------
    Run

    Examples
    --------
    >>> fastndp.train("lost-sales", transitions=10_000, recipe="plain").save("first")
    >>> fastndp.load("first").transitions
    10000
    """
    path = path_of("folder", folder)
    description, record = folders.read_run(path)
    if not isinstance(model, ModelBase | None):
        require_model(model)
    if not (code := description["code"]):
        saved = built_in(description["model"], folders.read_data(path))
        if model is not None and model.keys() != saved.keys():
            raise InputError(f"model: {path} was trained on the built-in {saved.name}, not this")
        return Run(description, record, saved)
    if model is not None:
        model, posts = model.with_keys(code["changed_keys"]), record.pilot_posts
        if model.name != description["model"]["name"] or (
            posts is not None and posts.shape[1] != model.layout.post_size
        ):
            raise InputError(f"model: it is not the one that {path} was trained on")
        if code.get("own_baseline", False) != (model.own_baseline is not None):
            raise InputError("model: give it the baseline that training had, with with_baseline()")
    run = Run(description, record, model)
    if model is not None and not _is_as_trained(description, model):
        run.is_edited = True
        logger.warning(
            "The model has changed since training. The policy now weighs its new candidates and "
            "costs against the old values, so it may decide otherwise than it did."
        )
    return run


def _is_as_trained(description: dict[str, Any], model: ModelBase) -> bool:
    return model.keys() == description["model"] and _is_same_code(description, model)


def _is_same_code(description: dict[str, Any], model: ModelBase) -> bool:
    code = description["code"]
    if code.get("scheme") == 1:
        return format_1_code.fingerprint(model.user_code()) == code["fingerprint"]
    then, now = (each["versions"]["python"].split(".")[:2] for each in (description, provenance()))
    if then != now and code["behaviour"] and not code["own_baseline"]:
        # the bytecode differs, so go by what the code does
        return model.check() == code["behaviour"]
    return model.fingerprint() == code["fingerprint"]


def resume(
    folder: Folder,
    model: ModelBase | None = None,
    *,
    transitions: Any = None,
    policy: AnyPolicy | None = None,
    progress: bool | None = None,
    threads: int | None = None,
) -> Run:
    """Finish a stopped run or extension, or extend any run.

    Parameters
    ----------
    folder, model
        As for `load`. The model's code must be as it was.
    transitions : int, optional
        The total to reach. A finished run stays in the folder until the longer one is finished.
    policy, progress, threads
        As for `train`.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = fastndp.train("lost-sales", transitions=10_000, recipe="plain", out="longer")
    >>> fastndp.resume("longer", transitions=30_000).transitions
    30000
    """
    path = path_of("folder", folder)
    folders.read_description(path)  # before the lock, which would create the folder
    with working(progress, threads), locked(path):
        saved = load(path, model)
        description, given = saved.description, saved.training.given_model
        if description["code"]:
            if saved.is_edited:
                raise InputError("model: its code or parameters have changed since this run began")
            description["code"] = code_of(given)
            description["versions"]["python"] = provenance()["versions"]["python"]
        if description["given_policy"] != (policy is not None):
            raise InputError("policy: give resume the policy that train was given, if any")
        total = None
        if transitions is not None:
            total = (
                validated({**description["settings"], "transitions": transitions}).transitions or 0
            )
            if total < saved.transitions:
                raise InputError(
                    f"transitions: this is the total, and {saved.transitions:,} are done already"
                )
        if not saved.finished and total is not None:
            saved = Run(folders.with_transitions(description, total), saved.record, given)
        saved.training.fixed_policy = None if policy is None else adopt(given, policy)
        if saved.finished:
            return _remarked(extend(saved, path, total))
        if saved.transitions < (saved.settings.transitions or 0):
            saved.record.reopen()
        complete_in(saved, path)
        return _remarked(saved)
