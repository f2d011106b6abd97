"""Every example of the manual and of the docstrings runs."""

import doctest
import inspect
import re
import runpy
import shlex
import shutil

import pytest
from helpers import ROOT, assignments, command, quick

import fastndp
from fastndp.runs.execution import plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
# Commands that take over a few seconds run with less work.
SMALLER = {
    r"(train|sweep) (?!lost-sales .*learner|network)": assignments(quick()),
    r"solve machines": ["--set", "model.machines=3"],
    r"reproduce": assignments(quick(search={"generations": 0})),
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "page"}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(block, page.name, "exec"), scope)
        if language == "toml":
            (tmp_path / "page.toml").write_text(block, encoding="utf-8")
            plan("page.toml", {})
            assert fastndp.train("page.toml").report["returned"] == "learned"
        for line in re.findall(r"^fastndp (.*)", block, re.M) if language == "sh" else ():
            less = [
                word for like, words in SMALLER.items() if re.match(like, line) for word in words
            ]
            result = command(*shlex.split(line, comments=True), *less)
            assert result.returncode == 0, (line, result.stderr)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("name", API["PUBLIC"])
def test_each_public_name_has_an_example_that_is_right(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing = API["PUBLIC"][name]
    text = inspect.getdoc(thing)
    example = doctest.DocTestParser().get_doctest(text, {"fastndp": fastndp}, name, None, 0)
    output = []
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=output.append)
    assert result.attempted and not result.failed, "".join(output)
    if inspect.isfunction(thing):
        described = text.partition("Parameters\n")[2].partition("Returns\n")[0]
        assert all(each in described for each in inspect.signature(thing).parameters)


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == API["page"]()
