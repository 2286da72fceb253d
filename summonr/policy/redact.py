"""Keeps secret values out of what the model reads and what is stored."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from summonr.config import Config
from summonr.errors import ToolError
from summonr.policy import secrets

MARK = "[REDACTED]"
OVERWRITES_SECRET = (
    f"Nothing was written: {MARK} stands for a secret that you are not shown, and "
    "this would overwrite the real value. Edit only the text around it."
)
_TELLING = 3  # Fewer characters than this give nothing away.
_NOT_SOURCE = {"node_modules", "venv", "target", "vendor", "__pycache__", ".git", ".venv"}


class Redactor:
    """Replaces known keys, and the secrets of the environment and `.env` files, with a mark."""

    def __init__(self, workspace: Path, config: Config, known: Callable[[], Iterable[str]]) -> None:
        self._workspace = workspace
        self._limit = config.limit
        self._known = known
        self._lock = threading.Lock()
        self._loaded = self._searched = False
        self._seen: set[str] = set()
        self._sought: set[str] = set()
        self._forms: tuple[str, ...] = ()
        self._stamps: dict[str, tuple[int, int] | None] = {}

    def redact(self, text: str) -> str:
        self._search_for_source(text)
        found = self._found_in(text)
        return re.sub("|".join(map(re.escape, found)), MARK, text) if found else text

    def may_begin_secret(self, text: str) -> bool:
        """Whether more output could turn the end of `text` into a secret."""
        return any(
            text.endswith(form[:size])
            for form in self._all_forms()
            if form[:_TELLING] in text[-len(form) :]
            for size in range(_TELLING, len(form))
        )

    def add(self, secret: str) -> None:
        """Redact this too, however short it is."""
        with self._lock:
            if secret and secret not in self._seen:
                self._seen.add(secret)
                # Longest first, so that a secret that starts with another one goes whole.
                forms = {*self._forms, *self._spellings(secret)}
                self._forms = tuple(sorted(forms, key=len, reverse=True))

    def watch(self, paths: Iterable[Path]) -> None:
        """Learn the secrets of any `.env` or credential files among the paths."""
        for path in filter(secrets.holds_secrets, paths):
            for file in (path, *path.glob("*")):  # A search names only the folder.
                if secrets.holds_secrets(file):
                    self._learn(self._read(str(file)))

    def refresh(self) -> None:
        """Take in new keys, variables and `.env` values. Old ones stay secret."""
        self._search(1 if self._loaded else self._limit.dotenv_folders)
        self._learn(secrets.in_environment())
        self._learn(self._known())
        self._loaded, self._searched = True, False

    def check_write(self, new: str, old: str) -> None:
        """Refuse to turn `old` into `new` if that puts the mark where a secret was."""
        if new.count(MARK) > old.count(MARK) and any(
            new.count(form) < old.count(form) for form in self._found_in(old)
        ):
            raise ToolError(OVERWRITES_SECRET)

    def _search(self, folders: int) -> None:
        for file in {*self._stamps.copy(), *_dotenv_files(self._workspace, folders)}:
            self._learn(self._read(file))

    def _search_for_source(self, text: str) -> None:
        """An unknown `A_TOKEN=value`, as `grep -r` prints, may be from a `.env` not found yet."""
        if self._searched:  # The walk is slow, so once is all until the next refresh.
            return
        values = set(secrets.assigned_in(text)) - self._sought
        if not all(map(self._found_in, values)):
            self._search(self._limit.dotenv_deep_folders)
            self._searched, self._sought = True, self._sought | values

    def _found_in(self, text: str) -> list[str]:
        return [form for form in self._all_forms() if form in text]

    def _all_forms(self) -> tuple[str, ...]:
        if not self._loaded:
            self.refresh()
        return self._forms

    def _learn(self, values: Iterable[str]) -> None:
        for value in values:
            is_new = len(value) >= self._limit.secret_min_chars and value not in self._seen
            if is_new and not self._names_project(value):
                self.add(value)

    def _names_project(self, value: str) -> bool:
        """A local database's password is often the project's name, which paths and imports need."""
        root = self._workspace
        return bool(re.fullmatch(r"[\w-]+", value)) and (
            value in (root.name, root.name.replace("-", "_"))
            or any(os.path.isdir(root / folder / value) for folder in ("", "src"))
        )

    def _spellings(self, secret: str) -> Iterator[str]:
        """The secret, as JSON writes it, and line by line, as a numbered listing shows it."""
        yield secret
        yield json.dumps(secret)[1:-1]
        for line in map(str.strip, secret.replace("\\n", "\n").splitlines()):
            if len(line) >= self._limit.secret_min_chars and not line.startswith("-----"):
                yield line

    def _read(self, file: str) -> Iterable[str]:
        """The secrets of a file, unless it is as it was when last read."""
        last = self._stamps.setdefault(file, None)
        try:
            status = os.stat(file)
            stamp = (status.st_ctime_ns, status.st_size)
            if stamp == last or not os.path.isfile(file):  # Opening a named pipe would block.
                return ()
            with open(file, encoding="utf-8-sig", errors="replace") as stream:
                text = stream.read(self._limit.dotenv_bytes)
        except OSError:
            return ()
        self._stamps[file] = stamp
        is_dotenv = secrets.is_dotenv(os.path.basename(file))
        return secrets.in_dotenv(text) if is_dotenv else secrets.in_credentials(text)


def _dotenv_files(root: Path, max_folders: int) -> Iterator[str]:
    folders = [str(root)]
    for folder in folders:
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    if entry.is_dir(follow_symlinks=False):
                        if entry.name not in _NOT_SOURCE and len(folders) < max_folders:
                            folders.append(entry.path)
                    elif secrets.is_dotenv(entry.name):
                        yield entry.path
        except OSError:
            continue
