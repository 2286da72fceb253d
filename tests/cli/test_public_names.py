"""A script can do whatever the command line can: it uses only the SDK's public names."""

import ast
import importlib
from pathlib import Path
from types import ModuleType

import pytest

import summonr.events
import summonr_cli


def is_sdk(module):
    return (module or "").partition(".")[0] == "summonr"


def private_names(source):
    """What `source` takes from the SDK, by an import or from an imported module, and may not."""
    nodes = list(ast.walk(ast.parse(source)))
    used, modules = set(), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in (alias for alias in node.names if is_sdk(alias.name)):
                modules[alias.asname or alias.name] = alias.name
        elif isinstance(node, ast.ImportFrom) and is_sdk(node.module):
            for alias in node.names:
                if is_module(path := f"{node.module}.{alias.name}"):
                    modules[alias.asname or alias.name] = path
                else:
                    used.add((node.module, alias.name))
    for node in nodes:
        if isinstance(node, ast.Attribute) and (module := modules.get(ast.unparse(node.value))):
            used.add((module, node.attr))
    return sorted(f"{module}.{name}" for module, name in used if not is_public(module, name))


def is_module(path):
    parent, _, name = path.rpartition(".")
    return isinstance(getattr(__import__(parent, fromlist=[name]), name), ModuleType)


def is_public(module, name):
    if module == "summonr.events":
        return getattr(summonr.events, name).__module__ == module
    return name in ("__version__", *getattr(importlib.import_module(module), "__all__", ()))


def test_the_command_line_uses_public_names_only():
    root = Path(summonr_cli.__file__).parent
    found = {
        str(path.relative_to(root)): names
        for path in root.rglob("*.py")
        if (names := private_names(path.read_text("utf-8")))
    }
    assert found == {}


@pytest.mark.parametrize(
    ("source", "private"),
    [
        ("from summonr import Agent, events\nevents.Event", []),
        ("def f():\n    from summonr.describe import _CONTROL", ["summonr.describe._CONTROL"]),
        ("from summonr import describe as d\nd.plain, d.re", ["summonr.describe.re"]),
        ("import summonr.describe\nsummonr.describe._CONTROL", ["summonr.describe._CONTROL"]),
    ],
)
def test_a_private_name_is_found_however_it_is_reached(source, private):
    assert private_names(source) == private
