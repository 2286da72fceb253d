"""A worktree's own environment: its commands import its code, and install into it.

The tree gets an empty virtual environment that borrows the user's packages. That takes
milliseconds, where a full one would take minutes, and what is installed stays in the tree.
"""

import ast
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import msgspec

from summonr.errors import ConfigError, WorkspaceError
from summonr.runtime import in_thread
from summonr.workspace.git import split
from summonr.workspace.shell import Shell
from summonr.workspace.worktrees import guest
from summonr.workspace.worktrees.tree import Worktree

_BIN = "Scripts" if sys.platform == "win32" else "bin"
_GUEST = "_summonr_worktree"
_SHEBANG_BYTES = 1024


class _Facts(msgspec.Struct):
    """What `guest` says of a Python."""

    executable: str
    shared: list[str]
    """Its own folders, which may lie in the user's checkout without being the project's code."""
    sites: list[str]
    path: list[str]
    origins: dict[str, str]


class Environment:
    def __init__(self, tree: Worktree, shell: Shell) -> None:
        self._tree, self._shell = tree, shell
        self._names: list[str] = []
        self._python: str | None = None
        self._shared: list[str] = []
        self.editable = False
        """Whether the user's Python imports the project from the user's checkout."""

    async def build(self) -> dict[str, str]:
        """Make the environment, unless it is there already, and return the variables to set."""
        env, tree = self._shell.env, self._tree
        files = split(await in_thread(tree.checkout.git, "ls-files", "-z", "*.py"))
        self._names = sorted(_top_level_names(files))
        python = self._users_python(env)
        if not python or not (files or Path(python).parents[1].joinpath("pyvenv.cfg").exists()):
            return {"PATH": self._search_path(env)}

        folder = self._folder()
        is_new = not folder.exists()
        facts = await self._ask(python, folder if is_new else "")
        self._shared = [own for own in facts.shared if tree.user.root in Path(own).parents]
        self._python = str(folder / _BIN / "python")
        if is_new:
            await in_thread(self._borrow, facts, folder)
        roots = list(self._source_roots(facts))
        self.editable = bool(roots)
        roots += map(str, _usual_roots(tree.workspace, facts))
        inherited = map(self._moved, env.get("PYTHONPATH", "").split(os.pathsep))
        return {
            "PATH": f"{folder / _BIN}{os.pathsep}{self._search_path(env)}",
            "PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, [*roots, *inherited]))),
            "VIRTUAL_ENV": str(folder),
            "PIP_REQUIRE_VIRTUALENV": "1",  # A pip from further along PATH installs elsewhere.
            "UV_VENV_CLEAR": "1",  # `uv venv` may replace it.
            **({"UV_PROJECT_ENVIRONMENT": str(folder)} if "UV_PROJECT_ENVIRONMENT" in env else {}),
        }

    async def verify(self) -> None:
        """Refuse to go on if a check would import the user's code instead of the tree's."""
        if not (self._python and os.path.exists(self._python)):
            return
        for name, origin in (await self._ask(self._python, "")).origins.items():
            if self._moved(origin) != origin:
                raise ConfigError(
                    f"In a worktree, `import {name}` still finds {origin}, so a check there would "
                    "not test the worktree's code. Set `setup` in .summonr/check.toml to a command "
                    'that installs the project in the worktree, such as "pip install -e .".'
                )

    def _users_python(self, env: Mapping[str, str]) -> str | None:
        """The active environment's, or else the project's `.venv`, or else the first on PATH."""
        folders = [env.get("PATH", os.defpath)]
        if self._tree.config.trust and "VIRTUAL_ENV" not in env:
            root = self._tree.user.root
            folders[:0] = [
                str(at / ".venv" / _BIN) for at in (root / self._tree.record.subfolder, root)
            ]
        found = (shutil.which(name, path=at) for at in folders for name in ("python", "python3"))
        return next(map(os.path.abspath, filter(None, found)), None)

    def _folder(self) -> Path:
        """`.venv`, where checks and tools look for one, unless the project has taken the name."""
        usual = self._tree.workspace / ".venv"
        ours = not usual.is_symlink() and (not usual.exists() or (usual / "pyvenv.cfg").exists())
        return usual if ours else self._tree.workspace / ".summonr-venv"

    async def _ask(self, python: str, new_environment: Path | str) -> _Facts:
        limit = self._tree.config.limit
        done = await self._shell.run(
            shlex.join([python, "-c", _guest_source(), str(new_environment)]),
            stdin=" ".join(self._names).encode(),
            timeout=limit.import_probe_secs,
            keep_bytes=limit.command_log_bytes,
        )
        if done.status or not (answer := re.search("^summonr:(.*)", done.output, re.MULTILINE)):
            raise WorkspaceError(
                f"Cannot give the worktree a Python environment of its own, because {python} "
                f"failed. Repair it or put another first on PATH.\n{done.output.strip()}"
            )
        return msgspec.convert(ast.literal_eval(answer[1]), _Facts)

    def _borrow(self, facts: _Facts, folder: Path) -> None:
        (folder / ".gitignore").write_text("*\n")
        site = next(folder.glob("[Ll]ib/**/site-packages"))
        (site / f"{_GUEST}.py").write_text(_guest_source(), "utf-8")
        arguments = facts.sites, str(self._tree.user.root), str(self._tree.path), self._shared
        # First by name, so that what is installed here later has the last word.
        (site / "0-summonr.pth").write_text(f"import {_GUEST}; {_GUEST}.start{arguments!a}\n")
        for script in _scripts(Path(facts.executable).parent):
            if not os.path.lexists(shim := folder / _BIN / script.name):
                command = shlex.join([str(folder / _BIN / "python"), str(script)])
                shim.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
                shim.chmod(0o755)

    def _source_roots(self, facts: _Facts) -> Iterator[str]:
        """The tree's side of each folder of the user's checkout that Python imports from."""
        holding = map(_import_root, facts.origins.values())
        return (new for old in (*facts.path, *holding) if (new := self._moved(old)) != old)

    def _search_path(self, env: Mapping[str, str]) -> str:
        """PATH, with the tree's side of each folder of the user's checkout put before it."""
        entries = env.get("PATH", os.defpath).split(os.pathsep)
        pairs = ((self._moved(entry), entry) for entry in entries)
        return os.pathsep.join(dict.fromkeys(entry for pair in pairs for entry in pair))

    def _moved(self, path: str) -> str:
        if not os.path.isabs(path):
            return path
        return guest.moved(path, str(self._tree.user.root), str(self._tree.path), self._shared)


def _guest_source() -> str:
    return Path(guest.__file__).read_text("utf-8")


def _top_level_names(files: list[str]) -> set[str]:
    """The names that the project's Python files could be imported under."""
    paths = list(map(PurePosixPath, files))
    packages = {path.parent for path in paths if path.stem == "__init__"}
    tops = (path.stem for path in (*paths, *packages) if path.parent not in packages)
    return {name for name in tops if name.isascii() and name.isidentifier()}


def _usual_roots(workspace: Path, facts: _Facts) -> Iterator[Path]:
    """`src`, and the workspace itself if an installed copy would be imported in its place."""
    src, sites = workspace / "src", set(map(os.path.realpath, facts.sites))
    if [*src.glob("*.py"), *src.glob("*/__init__.py")] and not (src / "__init__.py").exists():
        yield src
    installed = (name for name, file in facts.origins.items() if _import_root(file) in sites)
    if any((workspace / name / "__init__.py").exists() for name in installed):
        yield workspace


def _import_root(file: str) -> str:
    return str(Path(file).parents[Path(file).stem == "__init__"])


def _scripts(folder: Path) -> Iterator[Path]:
    """The programs there that run on its Python by a fixed path, as `pip` and `pytest` do."""
    own = re.escape(os.fsencode(folder))
    shebang = re.compile(rb"#!(?:%s/(?:python|pypy)|/bin/sh\n'''exec' )" % own)
    for file in folder.iterdir():
        if file.is_file() and os.access(file, os.R_OK | os.X_OK):
            with file.open("rb") as opened:
                if shebang.match(opened.read(_SHEBANG_BYTES)):
                    yield file
