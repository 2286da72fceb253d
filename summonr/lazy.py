"""Lets a package's public names load on first use, so that a program pays for what it touches."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence


def lazy_names(package: str, modules: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """A module `__getattr__` that finds each name in the submodule that lists it."""

    def load(name: str) -> object:
        for module, names in modules.items():
            if name in names:
                value = getattr(importlib.import_module(f"{package}.{module}"), name)
                setattr(sys.modules[package], name, value)
                return value
        raise AttributeError(f"module '{package}' has no attribute '{name}'")

    return load
