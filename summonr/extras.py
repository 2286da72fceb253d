"""The optional parts of the installation."""

import importlib.util

from summonr.errors import ConfigError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise a `ConfigError` with the install command unless `modules` can be imported."""
    if not all(map(_is_installed, modules)):
        raise ConfigError(
            f"{purpose} needs the `{extra}` extra. "
            f'In a clone of summonr, run: pip install ".[{extra}]"'
        )


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # A dotted name whose package is missing.
        return False
