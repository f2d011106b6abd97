"""Threads, containers, file systems and logs."""

import errno
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_run, assignments, command, quick
from threadpoolctl import threadpool_info, threadpool_limits

import fastndp
from fastndp.runs import execution
from fastndp.support import files, machine, progress


def test_a_run_answers_alike_from_many_threads():
    run = fastndp.train("lost-sales", **quick(validation={"fall_back": False}))
    batches = np.random.default_rng(0).integers(0, 6, (16, 5000, 5))

    def ask(posts):
        return run.value(posts), run.policy(posts[:, :4])

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(ask, batches)), list(map(ask, batches)))


def test_training_on_other_threads_gives_the_same_bits_and_lifts_its_limit():
    settings = quick(features={"kind": "rbf", "gaussians": 300})
    first = fastndp.train("lost-sales", **settings)
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        for run in pool.map(lambda _: fastndp.train("lost-sales", **settings), range(3)):
            assert_same_run(run, first)
        assert {each["num_threads"] for each in threadpool_info()} == {2}


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("7:memory:/job", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_memory_limit_is_heeded(line, folder, limit, used, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / limit).write_text("30000000\n")
    (tmp_path / folder / "memory.stat").write_text(f"cache 5\n{used} 10000000\n")
    (tmp_path / "own").write_text(line)
    monkeypatch.setattr(machine, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_memory_limits", machine._memory_limits.__wrapped__)
    assert machine.available_memory() == 20_000_000
    with pytest.raises(fastndp.InputError, match="memory"):
        fastndp.solve(fastndp.Machines(machines=8))


def test_without_flock_a_dead_holders_lock_lapses(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOSYS, "no locks here")

    monkeypatch.setattr(files, "FileLock", refuse)
    monkeypatch.setattr(files, "_LEASE_SECONDS", 1.0)
    with files.locked(tmp_path):
        left_behind = (tmp_path / ".lease").read_bytes()
        with ThreadPoolExecutor(1) as pool, pytest.raises(fastndp.InputError, match="another"):
            pool.submit(files.locked(tmp_path).__enter__).result()
    (tmp_path / ".lease").write_bytes(left_behind)
    with files.locked(tmp_path):
        assert (tmp_path / ".lease").read_bytes() != left_behind


def held_open(monkeypatch, name, times):
    """As on Windows, while another program has the file open."""
    replace, refusals = Path.replace, iter(range(times))

    def refusing(source, target):
        if Path(target).name == name and next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)


def test_an_open_checkpoint_stops_no_run(tmp_path, monkeypatch):
    held_open(monkeypatch, "checkpoint.npz", 6)
    run = fastndp.train("lost-sales", out=tmp_path, **quick())
    assert_same_run(fastndp.load(tmp_path), run)


def test_an_open_table_stops_no_sweep(tmp_path, monkeypatch):
    held_open(monkeypatch, "runs.csv", 1000)
    with ThreadPoolExecutor(1) as pool:
        result = fastndp.sweep("lost-sales", seeds=2, out=tmp_path, executor=pool, **quick())
    assert not result.failed and len((tmp_path / "latest-runs.csv").read_text().splitlines()) == 3


def test_greek_letters_survive_a_narrow_code_page():
    narrow = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    result = command("solve", "--help", env=narrow, encoding="utf-8")
    assert result.returncode == 0 and "α" in result.stdout


@pytest.mark.parametrize("shown", [True, False])
def test_a_log_gets_plain_lines_unless_quiet(shown, monkeypatch):
    monkeypatch.setattr(progress, "_LINE_SECONDS", 1e-4)
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    fastndp.train("lost-sales", progress=shown, **quick(transitions=100_000))
    assert ("learning: " in log.getvalue()) == shown and "\r" not in log.getvalue()


def test_the_commands_take_quiet(tmp_path):
    result = command("train", "lost-sales", "--quiet", "--out", tmp_path, *assignments(quick()))
    assert (result.returncode, result.stderr) == (0, "")


def test_an_interrupted_extension_keeps_the_finished_run_and_its_own_work(tmp_path, monkeypatch):
    finished = fastndp.train("lost-sales", out=tmp_path, **quick())

    def interrupt(training):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(execution.pipeline, "select", interrupt)
        fastndp.resume(tmp_path, transitions=9000)
    assert_same_run(fastndp.load(tmp_path), finished)
    assert_same_run(
        fastndp.resume(tmp_path), fastndp.train("lost-sales", **quick(transitions=9000))
    )


def test_overwriting_removes_our_old_figures_and_nothing_of_a_strangers(tmp_path):
    (tmp_path / "report.json").write_text("{}")
    with pytest.raises(fastndp.InputError, match="not part of a run"):
        fastndp.train("lost-sales", out=tmp_path, overwrite=True, **quick())
    assert (tmp_path / "report.json").read_text() == "{}"
    out = tmp_path / "run"
    fastndp.train("lost-sales", out=out, **quick()).plot(out, optimum=False)
    (out / "policy.png").write_bytes(b"mine")
    fastndp.train("lost-sales", out=out, overwrite=True, **quick())
    assert [path.name for path in out.glob("*.png")] == ["policy.png"]
