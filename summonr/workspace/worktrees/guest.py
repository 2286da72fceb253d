"""Runs in the project's Python, which may be older than summonr's and does not have it.

As a program, it says where imports lead. In a worktree's environment, `start` runs at each start.
"""

from __future__ import annotations

import os
import site
import sys


def moved(path: str, old: str, new: str, shared: list[str]) -> str:
    """A path in the user's checkout `old`, as it is in the worktree `new`. Others stay."""
    real = os.path.realpath(path)
    if path and _inside(real, old) and not any(_inside(real, folder) for folder in shared):
        return new + real[len(old) :]
    return path


def start(sites: list[str], old: str, new: str, shared: list[str]) -> None:
    """Borrow the user's packages, with editable installs of the project turned to the worktree.

    Were the checkout only put later on the path, a module that the run deleted would still import.
    """
    for folder in sites:
        site.addsitedir(folder)
    sys.path[:] = dict.fromkeys(moved(path, old, new, shared) for path in sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools keeps its paths in these tables.
            packages, namespaces = (
                vars(module).get("MAPPING", {}),
                vars(module).get("NAMESPACES", {}),
            )
            for package, path in packages.items():
                packages[package] = moved(path, old, new, shared)
            for paths in namespaces.values():
                paths[:] = [moved(path, old, new, shared) for path in paths]


def _inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _origins(names: list[str]) -> dict[str, str]:
    """The file that each top-level name would be imported from. Nothing is imported."""
    from importlib.util import find_spec

    found = {}
    for name in names:
        try:
            spec = find_spec(name)
        except Exception:  # Any package can install a finder, and it can raise anything.
            continue
        if spec and spec.has_location and spec.origin:
            found[name] = os.path.realpath(spec.origin)
    return found


def _main(new_environment: str) -> None:
    sys.path[:] = filter(None, sys.path)  # A check such as `pytest` has no current folder on it.
    if new_environment:
        import venv

        venv.create(new_environment, symlinks=os.name != "nt")
    sites = [site.getusersitepackages(), *site.getsitepackages()]
    facts = {
        "executable": sys.executable,
        "shared": [os.path.realpath(path) for path in (sys.prefix, sys.base_prefix, *sites)],
        "sites": [path for path in sys.path if path in sites],
        "path": sys.path,
        "origins": _origins(sys.stdin.read().split()),
    }
    print(f"\nsummonr:{facts!a}")


if __name__ == "__main__":
    _main(sys.argv[1])
