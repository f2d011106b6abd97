import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import COMMAND, ROOT, assignments, command, quick

import fastndp
from fastndp.reproduction.text import describe

PNG = b"\x89PNG"


def report(*words, **options):
    result = command(*words, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_help_does_not_import_numba():
    words = [sys.executable, "-X", "importtime", "-m", "fastndp", "--help"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert "reproduce" in result.stdout and "numba" not in result.stderr


def test_train_evaluate_and_plot(tmp_path):
    trained = report("train", "retailer", "--seed", 3, *assignments(quick()), cwd=tmp_path)
    out = tmp_path / trained["out"]
    assert trained["cost"] == fastndp.train("retailer", seed=3, **quick()).report["cost"]
    assert trained["saving"] == pytest.approx(1 - trained["cost"] / trained["baseline_cost"])
    assert report("evaluate", out)["cost"] == trained["cost"]
    assert report("evaluate", out, "--seed", 4)["cost"] != trained["cost"]
    assert len(report("plot", out)["figures"]) == 4
    assert (out / "policy.png").read_bytes().startswith(PNG)
    assert "saving" in command("resume", out).stdout


def test_reproduce(tmp_path):
    result = report("reproduce", "--out", tmp_path, *assignments(quick(search={"generations": 0})))
    baseline, rbf, *_ = result["table"]
    assert rbf["cost"] == pytest.approx(fastndp.load(tmp_path / "paper").report["cost"])
    assert baseline["cost_to_go"] == pytest.approx(100 * baseline["cost"], rel=0.03)
    assert rbf["paper_cost_percent"] == pytest.approx(98.55, abs=0.01)
    assert not result["claims"][0]["holds"]  # 3,000 transitions settle nothing
    assert "does not hold" in describe(result)
    assert (tmp_path / "weights.png").read_bytes().startswith(PNG)


def test_solve():
    cost = report(
        "solve", "lost-sales", "--set", "model.lead_time=2", "--set", "model.shortage_cost=4"
    )
    assert cost["cost"] == pytest.approx(4.395295, abs=2e-6)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("train paper --set model.stores=-1", 2, "model.stores"),
        ("reproduce --transitions many", 2, "transitions"),
        ("train lost-sales --set lead_time=2", 2, "'model.lead_time'"),
        ("train mine.py", 2, "--model"),
        ("train papr", 2, "did you mean 'paper'"),
        ("evaluate nowhere", 2, "holds no run"),
        ("train --model missing.py:model", 2, "--model"),
        ("train lost-sales --set learner={kind='td',step=9}", 1, "diverged"),
    ],
)
def test_exit_codes(words, code, message, tmp_path):
    result = command(*words.split(), "--json", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr and "Traceback" not in result.stderr
    assert code == 1 or not list(tmp_path.iterdir())


SCRIPT = """
import fastndp, numba.core.event as events
with events.install_recorder("numba:run_pass") as passes:
    model = fastndp.LostSales()
    cost = fastndp.evaluate(model, fastndp.baseline(model, [25]), paths=2, steps=50).mean
print(cost, bool(passes.buffer))
"""


def test_the_compile_cache_is_shared_safely_and_never_stale(tmp_path):
    for source, name in (("fastndp", "fastndp"), ("kernels", "fastndp_kernels")):
        shutil.copytree(
            ROOT / source, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}

    def start():
        words = [sys.executable, "-c", SCRIPT]
        return subprocess.Popen(words, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    together = [each.communicate()[0].split() for each in [start(), start(), start()]]
    cost = together[0][0]
    assert [each[0] for each in together] == [cost] * 3 and ["True"] in [e[1:] for e in together]
    assert start().communicate()[0].split() == [cost, "False"]
    helper = tmp_path / "fastndp_kernels" / "engine" / "streams.py"
    helper.write_text(helper.read_text().replace("np.uint64(30)", "np.uint64(29)"))
    assert start().communicate()[0].split()[0] != cost


def test_no_writable_home_no_display_and_a_generic_cpu(tmp_path):
    (tmp_path / "file").touch()  # nothing can be made under a file, even by root
    env = {
        k: v for k, v in os.environ.items() if not k.startswith(("XDG", "NUMBA", "DISPLAY", "MPL"))
    }
    env |= {"HOME": str(tmp_path / "file" / "home"), "NUMBA_CPU_NAME": "generic"}
    settings = quick(transitions=500, search={"generations": 0})
    words = ["reproduce", "--out", str(tmp_path / "out"), *assignments(settings)]
    assert subprocess.run([*COMMAND, *words], env=env).returncode == 0
    for preset in ("paper", "paper-linear"):
        native = fastndp.train(preset, **settings).weights
        generic = fastndp.load(tmp_path / "out" / preset).weights
        assert abs(generic - native).max() < 1e-5 * abs(native).max()
