"""Which files are tests, or define a check."""

import posixpath
import re
from collections.abc import Collection, Iterable

from summonr.work.manifests import MANIFESTS

_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:tests?|specs?|e2e|testdata|__tests__|__mocks__|__snapshots__|\w+\.Tests)/"
)
_TEST_FILE = re.compile(
    r"(?:^|/)(?:test_[^/]*|tests?\.\w+|[^/]*[._-](?:tests?|spec)\.\w+|[^/]*\.(?:bats|snap|feature)"
    r"|\w*Tests?\.(?:java|kt|cs|php|swift|scala))$"
)
MAKEFILE = re.compile(r"(?:^|/)(?:(?:GNUm|M|m)akefile|[^/]*\.mk)$")
_SETTINGS = re.compile(
    r"(?:^|/)(?:conftest\.py|noxfile\.py|(?:site|user)customize\.py|\.?pytest\.(?:ini|toml)"
    r"|\.coveragerc|\.?mypy\.ini|\.?ruff\.toml|\.flake8|\.?[Jj]ustfile|Rakefile|Taskfile\.ya?ml"
    r"|(?:jest|vitest|playwright|cypress|karma|ava|eslint)\.(?:conf|config|setup|workspace)\.\w+"
    r"|\.(?:mocharc|eslintrc|nycrc)[.\w]*|\.npmrc|\.rspec|phpunit\.xml[.\w]*|\.cargo/config[.\w]*"
    r"|[^/]*\.(?:dist|egg)-info/entry_points\.txt|\.summonr/check\.toml)$"
)
_JUDGING = re.compile(r"(?:^|[\W_])(?:run)?(?:tests?|checks?|verify|lint|ci|expected|golden)[\W_]")
_SCRIPT_RUN = re.compile(r"(?:^|[;&(\n]|\|\|)\s*(?:(?:ba|z)?sh\s+(?:-\w+\s+)*|(?=\S*/))([\w./-]+)")
_RUNNERS = ("pytest", "_pytest", "pluggy", "unittest")
CALLERS = ("Makefile", "makefile", "GNUmakefile", "package.json", "justfile")
"""Files that may name the script which a check comes down to."""


def is_test(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path) or _TEST_FILE.search(path))


def is_test_code(path: str) -> bool:
    """Unlike a fixture or a snapshot, a check has no reason to rewrite it."""
    return bool(_TEST_FILE.search(path)) and bool(re.search(r"\.(py|[cm]?[jt]sx?|go|rb|rs)$", path))


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in MANIFESTS


class Suite:
    """The files that decide what some commands demand, in a project that had `files`."""

    def __init__(
        self, commands: Collection[str], files: Collection[str], callers: str, *, blank: bool
    ) -> None:
        """`callers` is the text of the `CALLERS`. `blank`: the check found nothing to run."""
        self._files = files
        self._named = _words(commands)
        self._had_tests = any(map(is_test, files))
        self._nothing = blank and not self._had_tests
        mentioned = self._named | _words([callers])
        self._scripts = {word for word in mentioned if _JUDGING.search(f"{word} ")}
        self._scripts.update(script for command in commands for script in _deciding(command))
        modules = re.findall(r"\bpython\S* -m (\w+)", "\n".join([*commands, callers]))
        # A new file of such a name stands in for the runner. A project's own module is its source.
        self._runners = {*_RUNNERS, *({"nox", "tox", "mypy", "ruff", "coverage"} & {*modules})}

    def __contains__(self, path: str) -> bool:
        is_new = path not in self._files
        if self._nothing or (is_new and path in self._named):
            return False
        if MAKEFILE.search(path) or _SETTINGS.search(path) or is_manifest(path):
            return True
        if not is_new:
            return path in self._scripts or is_test(path)
        module = path.removeprefix("src/").partition("/")[0].partition(".")[0]
        return module in self._runners or (self._had_tests and is_test(path))


def _words(texts: Iterable[str]) -> set[str]:
    return {posixpath.normpath(word) for text in texts for word in re.findall(r"[\w./-]+", text)}


def _deciding(command: str) -> Iterable[str]:
    """The shell scripts whose exit status is the verdict. One piped to `grep` is under test."""
    for found in _SCRIPT_RUN.finditer(command):
        piped = re.match(r"[^;&|\n]*(?:2>&1\s*)?\|(?!\|)|[^;&|\n(]*\)", command[found.end() :])
        if not piped and posixpath.splitext(found[1])[1] in ("", ".sh", ".bash"):
            yield posixpath.normpath(found[1])
