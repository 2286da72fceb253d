"""Every Python example in the docs runs, and the generated pages are current."""

import ast
import asyncio
import inspect
import re
import runpy

import pytest

import summonr
from summonr.testing import ScriptedModel
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    )
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, repo, monkeypatch):
    with ScriptedModel(lambda _: "done") as model:
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        monkeypatch.setenv("SUMMONR_MODEL", "scripted")
        program = compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        try:
            if inspect.iscoroutine(pending := eval(program, names := {"__name__": "__main__"})):
                asyncio.run(pending)
        except SystemExit as exit:
            assert exit.code in (0, 2, 3)  # A result's code: the scripted model fixes nothing.
        for name in [name for name in names if name.startswith("test_")]:
            if not inspect.signature(names[name]).parameters:
                names[name]()


def test_the_command_reference_is_current():
    generated = runpy.run_path(str(ROOT / "scripts/commands.py"))["page"]()
    assert (ROOT / "docs/commands.md").read_text() == generated


def test_the_api_reference_has_every_public_name():
    documented = re.findall(r"^::: summonr\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.M)
    assert set(summonr.__all__) <= set(documented)


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"([\w-]+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.M)
    assert sorted(listed) == [page.name for page in PAGES[1:]]
