import errno
import json
import pickle
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from helpers import COMMAND, assert_same_run, assignments, command, quick

import fastndp
from fastndp.core import simulation
from fastndp.runs import execution as runs
from fastndp.runs import folder, format_2
from fastndp.support import files

METHODS = {
    "default": ("retailer", {}),
    "paper": ("paper-epsilon", {}),
    "episodes": ("tetris", {"learner": {"kind": "td"}, "exploration": {"kind": "softmax"}}),
    "returns": (
        "lost-sales",
        {
            "learner": {"kind": "returns", "horizon": 30},
            "control": {"kind": "approximate", "every": 700},
        },
    ),
}


@pytest.fixture(scope="module")
def finished():
    return fastndp.train("lost-sales", **quick())


@pytest.fixture
def saved(finished, tmp_path):
    finished.save(tmp_path / "ma série")
    return tmp_path / "ma série"


@pytest.mark.parametrize("method", METHODS)
def test_resuming_from_any_checkpoint_gives_the_same_bits(method, tmp_path, monkeypatch):
    target, settings = METHODS[method]
    write, copies = folder.write_checkpoint, []

    def write_and_copy(path, description, record):
        write(path, description, record)
        arrays = format_2.written(record)[0]
        stage = tuple(sorted(arrays)), len(arrays.get("search/costs", ()))
        if not copies or copies[-1][0] != stage or record.transitions % 1000 in (0, 504):
            copies.append((stage, shutil.copytree(path, tmp_path / str(len(copies)))))

    with monkeypatch.context() as patch:
        patch.setattr(runs, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(runs, "_CHECKPOINT_SHARE", 1e9)
        patch.setattr(folder, "write_checkpoint", write_and_copy)
        whole = fastndp.train(target, out=tmp_path / "whole", **quick(transitions=2048, **settings))
    assert len(copies) >= 8
    monkeypatch.setattr(simulation, "_CHUNK_SECONDS", 1e-5)
    for _, copy in copies:
        assert_same_run(fastndp.resume(copy), whole)
        assert_same_run(fastndp.load(copy), whole)


@pytest.mark.parametrize("method", METHODS)
def test_an_extended_run_is_the_longer_run(method, tmp_path):
    target, settings = METHODS[method]
    fastndp.train(target, out=tmp_path, **quick(transitions=1234, **settings))
    longer = fastndp.train(target, **quick(transitions=9000, **settings))
    assert_same_run(fastndp.resume(tmp_path, transitions="9e3"), longer)
    with pytest.raises(fastndp.InputError, match="9,000 are done"):
        fastndp.resume(tmp_path, transitions=5000)


@pytest.mark.parametrize(
    ("number", "code", "awaited"),
    [
        (signal.SIGINT, 130, "checkpoint.npz"),
        (signal.SIGTERM, -signal.SIGTERM, "run.json"),
        (signal.SIGKILL, -signal.SIGKILL, "checkpoint.npz"),
    ],
)
def test_a_killed_process_resumes(number, code, awaited, tmp_path):
    settings = quick(transitions=1_500_000, features="linear")
    words = ["train", "lost-sales", "--out", str(tmp_path), *assignments(settings)]
    with subprocess.Popen([*COMMAND, *words]) as process:
        while not (tmp_path / awaited).exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode == code and not fastndp.load(tmp_path).finished
    assert command("resume", tmp_path).returncode == 0
    assert_same_run(fastndp.load(tmp_path), fastndp.train("lost-sales", **settings))


@pytest.mark.parametrize("writes", range(1, 6))
def test_a_full_disk_loses_nothing(writes, finished, tmp_path, monkeypatch):
    left = iter(range(writes))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(fastndp.RunError, match="No space"):
        patch.setattr(files.os, "fsync", fsync)
        fastndp.train("lost-sales", out=tmp_path, **quick())
    assert not list(tmp_path.glob("*.partial"))
    assert_same_run(fastndp.resume(tmp_path), finished)
    assert json.loads((tmp_path / "report.json").read_text()) == finished.report


def test_a_saved_run_opens_whole_and_needs_only_numpy(finished, saved):
    opened = fastndp.load(saved)
    assert_same_run(opened, finished)
    assert opened.policy([1, 2, 3, 4]) == finished.policy([1, 2, 3, 4])
    assert opened.evaluate()["cost"] == finished.report["cost"]
    with np.load(saved / "checkpoint.npz", allow_pickle=False) as arrays:
        assert (dict(arrays)["weights/final"] == finished.weights).all()
    assert json.loads((saved / "run.json").read_text())["versions"]["numba"]


def test_a_run_can_be_pickled_but_its_pointers_cannot(finished):
    action = finished.policy([1, 2, 3, 4])
    assert pickle.loads(pickle.dumps(finished)).policy([1, 2, 3, 4]) == action
    with pytest.raises(TypeError, match="addresses"):
        pickle.dumps(finished.policy.kernel())


def test_a_run_is_not_overwritten_unasked(finished, saved):
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(fastndp.InputError, match="already holds a run"):
        fastndp.train("lost-sales", out=saved, seed=2, **quick())
    with pytest.raises(fastndp.InputError, match="weights"):
        fastndp.train("lost-sales", out=saved, overwrite=True, weights=[1], **quick())
    assert_same_run(fastndp.load(saved), finished)
    fastndp.train("lost-sales", out=saved, overwrite=True, seed=2, **quick())
    assert fastndp.load(saved).settings.seed == 2 and (saved / "notes.txt").read_text() == "mine"


def test_two_processes_cannot_write_to_one_folder(saved):
    with files.locked(saved):
        result = command("resume", saved, "--transitions", 5000)
    assert result.returncode == 2 and "another process" in result.stderr


def flip(content):
    return content[:5000] + bytes([content[5000] ^ 1]) + content[5001:]


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("checkpoint.npz", lambda content: content[:-100], "damaged"),
        ("checkpoint.npz", lambda content: b"", "damaged"),
        ("checkpoint.npz", flip, "damaged"),
        ("run.json", lambda content: content[:50], "damaged"),
        ("run.json", lambda content: b"[]", "damaged"),
        ("run.json", lambda content: content.replace(b": 3000", b": 30"), "damaged"),
        ("run.json", lambda content: content.replace(b'"seed": 1', b'"seed": 7'), "damaged"),
        ("run.json", lambda content: content.replace(b'"format": 2', b'"format": 99'), "newer"),
    ],
)
def test_damage_and_newer_formats_are_named(name, damage, words, saved):
    (saved / name).write_bytes(damage((saved / name).read_bytes()))
    for opening in (fastndp.load, fastndp.resume):
        with pytest.raises(fastndp.InputError, match=words):
            opening(saved)
