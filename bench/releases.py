"""This checkout beside another release: python -m bench.releases OTHER_PYTHON [WORD ...]

Each side is a process that stays warm. They take turns at the same public calls, on one core, and
the least CPU time of each is shown. Words pick the rows that contain them.
"""

import subprocess
import sys
import tempfile

_ROUNDS = 4
_SETUP = """
import sys, time, fastndp as f
ls, rt, mc, tt = f.LostSales(), f.Retailer(), f.Machines(), f.Tetris()
rules = {ls.name: f.baseline(ls, [28]), rt.name: f.baseline(rt, [250, 22]),
         mc.name: f.baseline(mc, [1] * 8),
         tt.name: tt.weighted_policy([-2, 2, -2, -3, 1, -2, -1, -9, 1])}
quiet = dict(threads=1, progress=False)
for line in sys.stdin:
    began = time.process_time()
    eval(line)
    print(time.process_time() - began, flush=True)
"""
WORK = {
    "train paper": "f.train('paper', **quiet)",
    "train retailer": "f.train(rt, **quiet)",
    "train lost sales": "f.train(ls, **quiet)",
    "train machines": "f.train(mc, search={'generations': 10}, **quiet)",
    "evaluate lost sales": "f.evaluate(ls, rules[ls.name], paths=1000, **quiet)",
    "evaluate retailer": "f.evaluate(rt, rules[rt.name], paths=300, **quiet)",
    "evaluate machines": "f.evaluate(mc, rules[mc.name], paths=500, **quiet)",
    "evaluate Tetris": "f.evaluate(tt, rules[tt.name], paths=200, **quiet)",
    "policy on one state": "[rules[ls.name]([4, 5, 6, 7]) for _ in range(10_000)]",
    "solve lost sales": "[f.solve(ls, progress=False) for _ in range(20)]",
    "solve 7 machines": "f.solve(f.Machines(machines=7), progress=False)",
}


def _time(side: subprocess.Popen[str], call: str) -> float:
    print(call, file=side.stdin, flush=True)
    return float(side.stdout.readline())  # type: ignore[union-attr]


def main(other: str, words: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:  # so that neither imports this checkout by chance
        pipe = subprocess.PIPE
        sides = [
            subprocess.Popen([python, "-c", _SETUP], stdin=pipe, stdout=pipe, text=True, cwd=folder)
            for python in (sys.executable, other)
        ]
        print("| work | this, s | other, s | change |\n|---|---|---|---|")
        for name, call in WORK.items():
            if not words or any(word in name for word in words):
                rounds = [[_time(side, call) for side in sides] for _ in range(_ROUNDS)]
                this, that = map(min, zip(*rounds, strict=True))
                print(f"| {name} | {this:.3f} | {that:.3f} | {this / that - 1:+.1%} |", flush=True)
        for side in sides:
            side.communicate()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
