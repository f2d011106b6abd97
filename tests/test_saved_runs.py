"""Runs that each released format's commit saved must open, decide alike and go on."""

import json
import runpy
import shutil
import sys

import numpy as np
import pytest
from helpers import ROOT

import fastndp
from fastndp.runs.folder import FORMAT

SAVED = ROOT / "tests" / "saved"
RUNS = sorted(path.parent for path in SAVED.glob("format-*/*/run.json"))
each_run = pytest.mark.parametrize("path", RUNS, ids=lambda p: f"{p.parent.name}/{p.name}")


def model_of(path):
    file = SAVED / f"{path.name}.py"
    return runpy.run_path(str(file))["model"] if file.exists() else None


def test_each_format_has_saved_runs():
    assert {path.parent.name for path in RUNS} == {f"format-{n + 1}" for n in range(FORMAT)}


@each_run
def test_it_opens_whole_and_decides_alike(path):
    run = fastndp.load(path, model_of(path))
    with np.load(path / "checkpoint.npz") as arrays:
        for name, column in run.history.items():
            np.testing.assert_array_equal(column, arrays[f"history/{name}"])
        assert run.finished == (path / "report.json").exists()
        if run.finished:
            np.testing.assert_array_equal(run.weights, arrays["weights/final"])
            assert run.report == json.loads((path / "report.json").read_text())
            decisions = json.loads((path / "decisions.json").read_text())
            assert run.policy(decisions["states"]).tolist() == decisions["actions"]


@each_run
def test_it_resumes_and_extends(path, tmp_path):
    model, copy = model_of(path), shutil.copytree(path, tmp_path / "run")
    description = json.loads((path / "run.json").read_text())
    is_other_python = not description["versions"]["python"].startswith(sys.version[:4])
    if model and description["format"] == 1 and is_other_python:
        pytest.skip("format 1 knows code by its bytecode alone")
    before = fastndp.load(copy, model)
    total = fastndp.resume(copy, model).transitions + 2000
    assert fastndp.resume(copy, model, transitions=total).transitions == total
    after = fastndp.load(copy, model)
    assert np.isfinite(after.report["cost"])
    drawn = {each.stem for each in after.plot(tmp_path, optimum=False)}
    assert drawn == {"weights", "learning", "policy", *["convergence"] * bool(after.convergence)}
    times, old, new = np.intersect1d(
        before.history["transitions"], after.history["transitions"], return_indices=True
    )
    assert len(times) > 3
    np.testing.assert_array_equal(before.history["weights"][old], after.history["weights"][new])


def test_an_old_run_refuses_edited_code(tmp_path):
    copy = shutil.copytree(SAVED / "format-1" / "counter", tmp_path / "run")
    with pytest.raises(fastndp.InputError, match="changed"):
        edited = runpy.run_path(str(SAVED / "counter.py"))["make"](13)
        fastndp.resume(copy, edited, transitions=10**5)
