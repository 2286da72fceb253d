"""Real language servers: Ruff and ty, which are asked for diagnostics, and pylsp, which pushes."""

import psutil
import pytest

from summonr import Agent, Config
from summonr.testing import ScriptedModel, call
from tests.interop.counterparts import pip
from tests.support import alive, eventually, write_files

FILES = {
    "shapes.py": "def area(side):\n    return side * side\n",
    "main.py": "from shapes import area\n\nprint(area(2), earlier)\n",
}
SERVERS = {
    "ruff": ("ruff", "server"),
    "ty": ("ty", "server"),
    "python-lsp-server[pyflakes]": ("pylsp",),
}


def run(package, workspace, *calls):
    name, *args = SERVERS[package]
    table = {"command": [str(pip(package).with_name(name)), *args], "extensions": [".py"]}
    write_files(workspace, FILES)
    with (
        ScriptedModel([*calls, "Done."]) as model,
        Agent(model.endpoint, config=Config(lsp={name: table})) as agent,
    ):
        assert agent.run("Work").ok
        children = [child.pid for child in psutil.Process().children(recursive=True)]
    assert children
    eventually(lambda: not any(map(alive, children)))
    return [request.last for request in model.requests[1:]]


@pytest.mark.parametrize("package", SERVERS)
def test_an_edit_that_adds_an_error_is_reported(package, workspace):
    _, broken, listed, mended = run(
        package,
        workspace,
        call("read", path="main.py"),
        call("edit", path="main.py", old="print(", new="print(missing)\nprint("),
        call("lsp", action="diagnostics", path="main.py"),
        call("edit", path="main.py", old="print(missing)\n", new=""),
    )
    (problem,) = broken.partition("New problems, from ")[2].splitlines()[1:]
    assert problem.startswith("main.py:3:") and "missing" in problem
    assert "missing" in listed and "earlier" in listed
    assert "New problems" not in mended


@pytest.mark.parametrize("package", list(SERVERS)[1:])
def test_definition_and_references(package, workspace):
    definition, references = run(
        package,
        workspace,
        call("lsp", action="definition", path="main.py", symbol="area", line=3),
        call("lsp", action="references", path="shapes.py", symbol="area", line=1),
    )
    assert definition == "shapes.py:1:5: def area(side):"
    assert "main.py:3:7: print(area(2), earlier)" in references
