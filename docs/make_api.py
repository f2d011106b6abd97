"""Write api.md from the docstrings: python docs/make_api.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString

import fastndp
import fastndp.gym
from fastndp.core.estimate import Estimate
from fastndp.core.evaluation import Comparison, Evaluation
from fastndp.core.trace import Trace
from fastndp.exact import Solution
from fastndp.profiling.profiler import Profile
from fastndp.sweeps.results import Sweep

PUBLIC = {name: getattr(fastndp, name) for name in fastndp.__all__} | {"gym.make": fastndp.gym.make}
RESULTS = (Estimate, Evaluation, Comparison, Trace, Solution, Sweep, Profile)
METHODS = {
    "Model": "with_keys with_baseline",
    "Run": "value evaluate decide plot save",
    "Tetris": "features post weighted_policy",
    "Estimate": "interval",
    "Comparison": "difference saving",
    "Trace": "columns save",
    "Solution": "report",
    "Sweep": "run plot",
    "Profile": "plot",
}


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    shown = signature.replace(parameters=bare, return_annotation=signature.empty)
    return name + re.sub(r"self(, /)?(, )?", "", str(shown))


def _text(thing: Any) -> Iterator[str]:
    parsed = NumpyDocString(inspect.getdoc(thing) or "")
    yield from ("\n".join(parsed[part]) for part in ("Summary", "Extended Summary") if parsed[part])
    for section in ("Parameters", "Attributes", "Returns", "Raises"):
        rows = []
        for name, kind, words in parsed[section]:
            head = f"`{name}`" + f" ({kind})" * bool(kind) if name else f"`{kind}`"
            rows.append(f"- {head}{': ' * bool(words)}{' '.join(words)}")
        yield from (f"**{section}**", "\n".join(rows)) if rows else ()
    if parsed["Examples"]:
        yield "\n".join(["```pycon", *parsed["Examples"], "```"])


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isfunction(thing):
        yield f"`{_call(f'fastndp.{name}', thing)}`"
    yield from _text(thing)
    for method in METHODS.get(name, "").split():
        member = getattr(thing, method)
        yield f"#### `{_call(method, member) if callable(member) else method}`"
        yield from _text(member)


def page() -> str:
    groups = {
        "Functions": {name: each for name, each in PUBLIC.items() if inspect.isfunction(each)},
        "Classes": {name: each for name, each in PUBLIC.items() if inspect.isclass(each)},
        "Results": {each.__name__: each for each in RESULTS},
    }
    parts = ["# API reference", "`python docs/make_api.py` writes this page from the docstrings."]
    for title, things in groups.items():
        links = (f"[{name}](#{name.lower().replace('.', '')})" for name in sorted(things))
        parts.append(f"**{title}:** {', '.join(links)}")
    for title, things in groups.items():
        parts.append(f"## {title}")
        parts += [part for name in sorted(things) for part in _entry(name, things[name])]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
