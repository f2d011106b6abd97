import csv
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from scipy import stats

import fastndp
from fastndp.cli import commands
from fastndp.cli.options import parse_seeds
from fastndp.cli.tools import parse_grid
from fastndp.settings.targets import import_model
from fastndp.sweeps.plan import seed_list
from fastndp.sweeps.results import Sweep
from fastndp.sweeps.task import Task
from fastndp.training.linear import LinearLearning

QUICK = {
    "transitions": 2000,
    "features": "quadratic",
    "baseline": {"steps": 500},
    "pilot": {"transitions": 500},
    "validation": {"every": 1000, "paths": 2, "steps": 100},
    "search": {"generations": 0},
    "evaluation": {"paths": 4, "steps": 200},
}
GRID = {"model.lead_time": [1, 2], "learner.trace_decay": np.array([0.0, 0.5])}

HELPER = """
import numba
SCALE = 1.0
@numba.njit
def charge(stock):
    return SCALE * abs(stock)
"""
MODEL = """
import fastndp, numba, {helper}
def start(p, rng, state):
    state[0] = 0
def candidates(p, state, menu):
    for order in range(3):
        menu.add(order)[0] = min(state[0] + order, 5)
@numba.njit
def step(p, post, rng, state):
    state[0] = max(post[0] - int(3 * rng.uniform()), -5)
    return p.price * {helper}.charge(state[0]), False
model = fastndp.Model(name="=1+1", start=start, candidates=candidates, step=step, state_size=1,
                      max_candidates=3, params=dict(price=1.0))
"""


class Counting(ThreadPoolExecutor):
    """With `elsewhere`, its workers see another disk."""

    def __init__(self, elsewhere=None):
        super().__init__(1)
        self.count, self.elsewhere = 0, elsewhere

    def submit(self, function):
        self.count += 1
        order = function.__self__
        if self.elsewhere:
            paths = {"folder": self.elsewhere / "run", "marker": self.elsewhere / ".sweep"}
            order = replace(order, place=replace(order.place, **paths))
        return super().submit(order.run)


def sweep(out, grid=None, target="lost-sales", elsewhere=None, **changes):
    """The result, and how many runs it took."""
    with Counting(elsewhere) as executor:
        options = {"seeds": 2, **QUICK, **changes}
        return fastndp.sweep(target, grid, out=out, executor=executor, **options), executor.count


def own_model(folder, helper_text=HELPER):
    """Its files are gone once it has been imported."""
    helper = f"helper_{folder.name}_{len(helper_text)}"
    files = {folder / f"{helper}.py": helper_text, folder / "own.py": MODEL.format(helper=helper)}
    for path, text in files.items():
        path.write_text(text)
    model = import_model(f"{folder / 'own.py'}:model")
    for path in files:
        path.unlink()
    return model


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def table(folder, name="runs.csv"):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("sweep") / "é out", GRID, seeds=3)[0]


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(Sweep, "plot", lambda *_: [])


def test_each_run_is_the_one_that_train_makes(reference):
    row = reference.rows[-2]
    assert (row["model.lead_time"], row["learner.trace_decay"], row["seed"]) == (2, 0.5, 2)
    alone = fastndp.train(
        fastndp.LostSales(lead_time=2), seed=2, learner={"trace_decay": 0.5}, **QUICK
    )
    saved = fastndp.load(reference.out / row["folder"])
    assert saved.report == alone.report
    assert saved.weights.tobytes() == reference.run(-2).weights.tobytes() == alone.weights.tobytes()
    assert float(table(reference.out)[-2]["cost"]) == alone.report["cost"]
    assert {path.name for path in reference.out.glob("*.png")} == {"comparison.png", "learning.png"}


def test_summary_has_students_intervals(reference):
    rows = table(reference.out)
    for at, summary in enumerate(table(reference.out, "summary.csv")):
        for name in ("cost", "saving"):
            values = [float(row[name]) for row in rows[3 * at : 3 * at + 3]]
            half = stats.t.ppf(0.975, 2) * stats.sem(values)
            assert float(summary[f"{name}_low"]) == pytest.approx(np.mean(values) - half)
            assert float(summary[f"{name}_high"]) == pytest.approx(np.mean(values) + half)
    assert at == 3


def test_a_killed_process_fails_one_run_and_a_rerun_mends_it(reference, tmp_path, no_figures):
    def kill_a_worker():
        until(lambda: [c for c in psutil.Process().children() if "-P" in c.cmdline()])[0].kill()

    with ThreadPoolExecutor() as pool:
        pool.submit(kill_a_worker)
        first = fastndp.sweep("lost-sales", GRID, seeds=3, out=tmp_path, workers=2, **QUICK)
    assert [row["error"][:10] for row in first.failed] == ["its worker"]
    assert sum(row["status"] == "done" for row in table(tmp_path)) == 11
    assert sweep(tmp_path, GRID, seeds=3)[1] == 1
    for name in ("runs.csv", "summary.csv"):
        assert (tmp_path / name).read_bytes() == (reference.out / name).read_bytes()


def test_rerun_does_only_what_is_missing(tmp_path, no_figures):
    first, count = sweep(tmp_path)
    assert count == 2
    again, count = sweep(tmp_path)
    assert (count, again.reused, again.rows) == (0, 2, first.rows)
    assert sweep(tmp_path, seeds=3)[1] == 1
    assert sweep(tmp_path, {"model.lead_time": [3, 4]})[1] == 2  # 4 is the default
    assert sweep(tmp_path, transitions=2001)[1] == 2
    assert sweep(tmp_path, overwrite=True)[1] == 2


def test_a_changed_or_damaged_run_is_reported_and_kept(tmp_path, no_figures):
    extended, damaged, _ = (tmp_path / row["folder"] for row in sweep(tmp_path, seeds=3)[0].rows)
    fastndp.resume(extended, transitions=3000)
    (damaged / "checkpoint.npz").write_bytes(b"junk")
    result, count = sweep(tmp_path, seeds=3)
    assert (count, result.summary[0]["runs"], result.summary[0]["cost_low"]) == (0, 1, None)
    assert "other settings" in result.failed[0]["error"]
    assert "damaged" in result.failed[1]["error"]
    assert fastndp.load(extended).transitions == 3000


def test_a_stopped_run_goes_on_from_its_checkpoint(tmp_path, monkeypatch, no_figures):
    with monkeypatch.context() as patch:
        patch.setattr(LinearLearning, "_conclude", None)
        assert len(sweep(tmp_path)[0].failed) == 2
    unbroken = sweep(None)[0]
    monkeypatch.setattr(LinearLearning, "begin", None)
    assert sweep(tmp_path)[0].run(1).weights.tobytes() == unbroken.run(1).weights.tobytes()


def test_workers_on_another_disk_send_their_runs_back(tmp_path, no_figures):
    (tmp_path / ".sweep").write_text("another sweep's token")
    result, _ = sweep(tmp_path / "out", elsewhere=tmp_path)
    assert not (tmp_path / "run").exists()
    assert result.run(1).report == sweep(None)[0].run(1).report


def test_divergence_fails_only_its_own_runs(tmp_path, caplog):
    result, _ = sweep(tmp_path, {"learner.step": [1e-4, 1e6]}, learner="td")
    assert [row["status"] for row in result.rows] == ["done", "done", "failed", "failed"]
    assert "diverged" in table(tmp_path)[3]["error"]
    assert "seed=2" in caplog.text
    assert (tmp_path / "comparison.png").exists()


def test_edited_code_is_run_again(tmp_path, no_figures):
    out, model = tmp_path / "out", own_model(tmp_path)
    first, _ = sweep(out, target=model)
    assert sweep(out, target=model)[1] == 0
    edited, count = sweep(out, target=own_model(tmp_path, HELPER.replace("1.0", "16.0")))
    assert count == 2
    assert edited.rows[0]["cost"] == pytest.approx(16 * first.rows[0]["cost"], rel=0.2)
    assert table(out)[0]["model"] == "'=1+1"


def test_dask_cluster_without_our_disk_survives_a_killed_worker(tmp_path, no_figures):
    distributed = pytest.importorskip("distributed")
    model, grid = own_model(tmp_path), {"model.price": [1, 2]}
    own_disk = "from fastndp.sweeps.task import Place\nPlace.is_shared = lambda self: False"
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path / "dask",
        preload=[own_disk],
    )

    def kill_a_busy_worker():
        until(lambda: list(tmp_path.glob("out/runs/*/report.json")))
        workers = list(cluster.scheduler.workers.values())
        busy = until(lambda: [each for each in workers if each.processing])[0]
        psutil.Process(busy.pid).kill()

    options = {**QUICK, "seeds": 3, "transitions": 500_000, "validation": {"every": 0}}
    with cluster, ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_a_busy_worker)
        address = cluster.scheduler_address
        result = fastndp.sweep(model, grid, out=tmp_path / "out", executor=address, **options)
        killed.result()
    assert not result.failed
    assert result.summary == sweep(None, grid, model, **options)[0].summary
    assert fastndp.load(result.out / result.rows[-1]["folder"], model).policy([0]) in range(3)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"grid": {"learner.trace_decay": [0.5, 2]}}, "trace_decay=2: learner.trace_decay"),
        ({"grid": {"model.lead_tim": [1]}}, "did you mean 'lead_time'"),
        ({"grid": {"model.lead_time": [2, 2.0]}}, "same settings"),
        ({"grid": {"model.lead_time": []}}, "one or more"),
        ({"grid": {"learner": "td"}}, "list"),
        ({"grid": {"seed": [1, 2]}}, "seeds"),
        ({"grid": {"transitions": range(10**12)}}, "too large"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": [-1]}, "seeds"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": 10**15}, "too large"),
        ({"seed": 3}, "seeds"),
        ({"workers": 0}, "workers"),
        ({"executor": 3}, "executor"),
        ({"executor": "nonsense://"}, "Dask"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, changes, words):
    with pytest.raises(fastndp.InputError, match=words):
        fastndp.sweep("lost-sales", out=tmp_path / "out", **changes)
    assert not (tmp_path / "out").exists()


def test_other_peoples_files_are_not_replaced(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(fastndp.InputError, match=r"summary\.csv"):
        sweep(tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_a_worker_of_another_release_refuses(reference):
    description = {**reference.runs[0].description, "versions": {"fastndp": "0.0"}}
    with pytest.raises(fastndp.RunError, match=r"not 0\.0"):
        Task(description, b"", None).run()


def test_command_line_forms():
    axes = ("a=1, .5,1.5e6", "b=td,lspe", "c=[1,2],[3]", 'd={kind="td"},"7"')
    assert list(parse_grid(axes).values()) == [
        [1, 0.5, 1_500_000],
        ["td", "lspe"],
        [[1, 2], [3]],
        [{"kind": "td"}, "7"],
    ]
    seeds = [seed_list(parse_seeds(text)) for text in ("2", "3-5", "7,0", "9,")]
    assert seeds == [[1, 2], [3, 4, 5], [7, 0], [9]]


def test_command_line_reports_failures(tmp_path, no_figures):
    arguments = "sweep lost-sales --grid learner.step=1e-4,1e6 --set learner=td --seeds 1 --json"
    arguments += (
        " --set features=quadratic --set evaluation.steps=100 --transitions 2e3 --workers 1"
    )
    result = CliRunner().invoke(commands, [*arguments.split(), "--out", str(tmp_path)])
    assert isinstance(result.exception, fastndp.RunError)
    assert [row["status"] for row in json.loads(result.stdout)["runs"]] == ["done", "failed"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_ctrl_c_leaves_no_worker(tmp_path):
    arguments = (
        "-m fastndp sweep lost-sales --transitions 1e12 --set features=quadratic --workers 2"
    )
    command = [sys.executable, *arguments.split(), "--out", tmp_path]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        try:
            until(lambda: len(list(tmp_path.glob("runs/*/checkpoint.npz"))) == 2)
            assert len(parent.children()) == 2
            with pytest.raises(fastndp.InputError, match="another process"):
                sweep(tmp_path)
            parent.send_signal(2)
            # The workers share this pipe, so it closes only when all of them have gone.
            _, said = parent.communicate(timeout=30)
        finally:
            if parent.poll() is None:
                parent.kill()
    assert parent.returncode == 130
    assert "same command" in said
    assert "Traceback" not in said
