"""Manifests and lockfiles. They belong to no lane, and are settled after the merge."""

import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator, MutableMapping
from typing import Any

# Each lockfile's manifest, and the command that brings it up to date with that.
_LOCKFILES = {
    "package-lock.json": ("package.json", "npm install --package-lock-only --ignore-scripts"),
    "pnpm-lock.yaml": ("package.json", "pnpm install --lockfile-only --no-frozen-lockfile"),
    "yarn.lock": ("package.json", "yarn install"),
    "bun.lock": ("package.json", "bun install --lockfile-only"),
    "uv.lock": ("pyproject.toml", "uv lock"),
    "poetry.lock": ("pyproject.toml", "poetry lock"),
    "pdm.lock": ("pyproject.toml", "pdm lock --update-reuse"),
    "Cargo.lock": ("Cargo.toml", "cargo update --workspace"),
    "go.sum": ("go.mod", "go mod tidy"),
    "Gemfile.lock": ("Gemfile", "bundle lock"),
    "composer.lock": ("composer.json", "composer update --no-install --minimal-changes"),
}
_SHARED = {*_LOCKFILES, *(manifest for manifest, _ in _LOCKFILES.values()), "requirements.txt"}
_ABSENT = object()


def is_shared(path: str) -> bool:
    return posixpath.basename(path) in _SHARED


def is_lockfile(path: str) -> bool:
    return posixpath.basename(path) in _LOCKFILES


def stale_lockfiles(
    tracked: Collection[str], changed: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Each lockfile that `changed` may have put out of date, and its command."""
    for lockfile in filter(is_lockfile, tracked):
        folder, name = posixpath.split(lockfile)
        manifest, command = _LOCKFILES[name]
        below = (path for path in changed if path.startswith(posixpath.join(folder, "")))
        if any(path == lockfile or posixpath.basename(path) == manifest for path in below):
            yield lockfile, command


def merged_document(path: str, base: str, ours: str, theirs: str) -> str:
    """Both sides' changes to a JSON or TOML manifest. If they disagree, a `ValueError`."""
    if path.endswith(".toml"):
        import tomlkit

        document = _merge(tomllib.loads(base), tomlkit.parse(ours), tomllib.loads(theirs))
        return tomlkit.dumps(document)
    document = _merge(*(json.loads(text or "{}") for text in (base, ours, theirs)))
    indent = re.search(r"^[ \t]+", ours, re.M)
    text = json.dumps(document, indent=indent and indent[0], ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n") if "\r\n" in ours else text


def _merge(base: Any, ours: Any, theirs: Any) -> Any:
    """Tables and lists of `ours` are changed in place, which keeps their comments."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if isinstance(ours, MutableMapping) and isinstance(theirs, dict):
        base = base if isinstance(base, dict) else {}
        for key in {**base, **theirs}:
            mine = ours.get(key, _ABSENT)
            value = _merge(base.get(key, _ABSENT), mine, theirs.get(key, _ABSENT))
            if value is _ABSENT:
                ours.pop(key, None)
            elif value is not mine:
                ours[key] = value
        return ours
    if isinstance(ours, list) and isinstance(theirs, list):
        base = base if isinstance(base, list) else []
        for item in [item for item in ours if item in base and item not in theirs]:
            ours.remove(item)
        ours.extend([item for item in theirs if item not in base and item not in ours])
        return ours
    raise ValueError("Both sides changed one value.")
