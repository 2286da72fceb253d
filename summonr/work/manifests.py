"""The test settings inside a manifest, apart from its dependencies and all else."""

import configparser
import contextlib
import io
import json
import tomllib
from collections.abc import Iterable
from typing import Any

_PYTHON_TOOLS = "pytest coverage tox poe taskipy pdm.scripts ruff mypy pyright ty pylint black"
_NODE_KEYS = "scripts config workspaces jest mocha ava tap vitest nyc c8 eslintConfig"
_TYPESCRIPT_KEYS = "strict strictNullChecks noImplicitAny noUnusedLocals noCheck checkJs"
_SETTINGS = {
    "pyproject.toml": [
        *(f"tool.{tool}" for tool in _PYTHON_TOOLS.split()),
        "project.entry-points.pytest11",
    ],
    "package.json": _NODE_KEYS.split(),
    "tsconfig.json": ["exclude", *(f"compilerOptions.{key}" for key in _TYPESCRIPT_KEYS.split())],
    "Cargo.toml": [
        *("test", "lints", "profile.test", "package.autotests", "workspace.default-members"),
        *("lib.test", "lib.doctest", "lib.harness"),
    ],
    "setup.cfg": ["tool:pytest", "aliases", "coverage:run", "coverage:report", "flake8", "mypy"],
    "tox.ini": ["pytest", "tox", "testenv.commands", "coverage:run", "coverage:report", "flake8"],
}
MANIFESTS = _SETTINGS.keys()


def with_old_settings(name: str, old: bytes, new: bytes) -> bytes:
    """The manifest `new` with the test settings of `old`: `new` itself if they are the same."""
    try:
        before, after = _load(name, old), _load(name, new)
    except (ValueError, configparser.Error):
        return new  # A broken one has no settings to keep, and mending it may be the goal.
    keys = [setting.split(".") for setting in _SETTINGS[name]]
    changed = [key for key in keys if _get(before, key) != _get(after, key)]
    try:
        for *tables, last in changed:
            table = after
            for part in tables:
                table = table.setdefault(part, {})
            table.pop(last, None)
            if (value := _get(before, [*tables, last])) is not None:
                table[last] = value
    except (AttributeError, TypeError):  # What should be a table is not.
        return old
    return _dump(name, after).encode() if changed else new


def _get(table: Any, key: Iterable[str]) -> Any:
    with contextlib.suppress(LookupError, TypeError):
        for part in key:
            table = table[part]
        return table
    return None


def _load(name: str, data: bytes) -> Any:
    text = data.decode("utf-8-sig")
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith(".json"):
        return json.loads(text or "{}")
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _dump(name: str, tables: Any) -> str:
    if name.endswith(".toml"):
        import tomlkit

        return tomlkit.dumps(tables)
    if name.endswith(".json"):
        return json.dumps(tables, indent=2) + "\n"
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(tables)
    parser.write(text)
    return text.getvalue()
