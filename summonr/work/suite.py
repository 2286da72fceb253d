"""Which files are tests, or define a check."""

import posixpath
import re
import sys
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from summonr.work import scripts
from summonr.work.manifests import MANIFESTS

_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:tests?|specs?|e2e|testdata|__tests__|__mocks__|__snapshots__|\w+\.Tests)/"
    r"|^(?:testing|\w+[_-]tests)/"
)
_TEST_FILE = re.compile(
    r"(?:^|/)(?:test_[^/]*|tests?\.\w+|[^/]*[._-](?:tests?|spec)\.\w+|[^/]*\.(?:bats|snap|feature|t)"
    r"|(?:test[_-]?(?:util|helper|setup)s?|setupTests)\.\w+"
    r"|\w*Tests?\.(?:java|kt|cs|php|swift|scala))$"
)
MAKEFILE = re.compile(r"(?:^|/)(?:(?:GNUm|M|m)akefile|[^/]*\.mk)$")
_SETTINGS = re.compile(
    r"(?:^|/)(?:conftest\.py|noxfile\.py|(?:site|user)customize\.py|\.?pytest\.(?:ini|toml)"
    r"|\.coveragerc|\.?mypy\.ini|\.?ruff\.toml|\.flake8|\.?[Jj]ustfile|Rakefile|Taskfile\.ya?ml"
    r"|(?:jest|vitest|playwright|cypress|karma|ava|eslint)\.(?:conf|config|setup|workspace)\.\w+"
    r"|\.(?:mocharc|eslintrc|nycrc)[.\w]*|\.npmrc|\.rspec|phpunit\.xml[.\w]*|\.cargo/config[.\w]*"
    r"|\.(?:eslint|prettier)ignore|\.?pylintrc|pyrightconfig\.json|\.golangci\.\w+|\.shellcheckrc"
    r"|[^/]*\.(?:dist|egg)-info/entry_points\.txt|\.summonr/check\.toml)$"
)
_DATA = r"\.(?:txt|lst|list|jsonl?|ya?ml|toml|[ct]sv|cfg|ini)"
_EXPECTED = re.compile(
    r"(?:^|/)_*(?:fixtures?|snapshots?|goldens?|expected|cassettes|tests?[_-]?(?:data|files|cases))"
    r"_*/|\.(?:golden|expected|ambr|approved\.\w+)$"
    r"|(?:^|/)\.?(?:(?:known|expected)[_-]?fail|xfail|skip[_-]?list|quarantine|flaky)"
    rf"[^/.]*(?:{_DATA})?$|(?:^|/)(?:(?:test|edge|eval)[_-]?)?cases{_DATA}$"
)
_CODE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rb|rs)$")
_PACKAGE = re.compile(r"(.+/(?:test|specs?)/).*\.(?:py|go)")
_MODULE = re.compile(r"(?:src/)?(\w+)(?:/__init__|/__main__)?\.pyc?")
_RUNNER_NEEDS = {"pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"}
_PYTEST_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")


def is_test(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path) or _TEST_FILE.search(path))


def is_test_code(path: str) -> bool:
    """Unlike a fixture or a snapshot, a check has no reason to rewrite it."""
    return bool(_TEST_FILE.search(path) and _CODE.search(path))


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in MANIFESTS


def is_settings(path: str) -> bool:
    return bool(_SETTINGS.search(path))


class Suite:
    """The files that decide what some commands demand, in a project that had `files`."""

    def __init__(
        self, commands: Collection[str], files: Collection[str], read: scripts.Read, *, blank: bool
    ) -> None:
        """`blank`: the check found nothing to run."""
        self._files, self._read = files, read
        self._folders: dict[str, bool] = {}
        self._named = scripts.named("\n".join(commands))
        self._had_tests = any(map(is_test, files))
        self._nothing = blank and not self._had_tests
        calls = scripts.reached(commands, read, is_test)
        self._scripts = scripts.judging(calls, read)
        self._script_globs = [path for path in self._scripts if "*" in path]
        self._loaded = scripts.loaded(calls, read)
        self._targets = {name for names, _ in scripts.make_rules(read) for name in names}
        setup = "\n".join([*commands, *map(read, (*scripts.MAKEFILES, *_PYTEST_FILES))])
        plugins = re.findall(r"(?:pytest|addopts)\b[^;&|\n]*?\W-p ?(\w+)\b(?!:)", setup)
        self._loaded |= {f"{name}.py" for name in plugins}
        self._runs_doctests = "doctest" in setup
        listed = " ".join(re.findall(r"^python_files\s*=(.*(?:\n[ \t].*)*)", setup, re.M))
        self._globs = set(re.findall(r"[\w*./-]+\.py", listed)) - {"*.py"}
        # A new module of such a name is imported by the runner. A project's own is its source.
        tools = {"nox", "tox", "mypy", "ruff", "coverage"} & {*re.findall(r"-m (\w+)", setup)}
        self._runners = sys.stdlib_module_names | _RUNNER_NEEDS | tools

    def __contains__(self, path: str) -> bool:
        is_new = path not in self._files
        if is_new and path in self._targets:
            return True  # make would call that target up to date.
        if self._nothing or (is_new and path in self._named):
            return False
        if MAKEFILE.search(path) or is_settings(path) or is_manifest(path) or path in self._loaded:
            return True
        if not is_new:
            return self._judges(path) or self._is_test(path) or self._was_test(path)
        module = _MODULE.fullmatch(path)
        shadows = bool(module and module[1] in self._runners)
        return shadows or (self._had_tests and self._is_test(path))

    def _judges(self, path: str) -> bool:
        globs = self._script_globs if scripts.is_named_as_judge(path) else ()  # Not `latest.c`.
        return path in self._scripts or any(fnmatchcase(path, glob) for glob in globs)

    def _is_test(self, path: str) -> bool:
        """A package such as `django/test/` is source: Python and Go find their tests by name."""
        package = _PACKAGE.fullmatch(path)
        if package and not _TEST_FOLDER.search(f"{posixpath.dirname(package[1][:-1])}/"):
            return bool(_TEST_FILE.search(path)) or self._had_tests_in(package[1])
        return is_test(path)

    def _had_tests_in(self, folder: str) -> bool:
        if folder not in self._folders:
            inside = (file for file in self._files if file.startswith(folder))
            self._folders[folder] = any(_TEST_FILE.search(f) or self._was_test(f) for f in inside)
        return self._folders[folder]

    def _was_test(self, path: str) -> bool:
        """Whether the project's settings, or what the file held, make it a test or its data."""
        name = posixpath.basename(path)
        if name.endswith(".py"):
            is_case = name.startswith("test") and "def test" in self._read(path)
            return is_case or any(PurePosixPath(path).match(glob) for glob in self._globs)
        if self._runs_doctests and name.endswith((".rst", ".md", ".txt")):
            return ">>> " in self._read(path) or bool(_EXPECTED.search(path))
        stem, suffix = posixpath.splitext(path)
        if suffix in (".in", ".out") and all(stem + end in self._files for end in (".in", ".out")):
            return True  # An input, with the output that it should give.
        return bool(_EXPECTED.search(path)) and not _CODE.search(path)
