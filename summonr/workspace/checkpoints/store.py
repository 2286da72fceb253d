"""A private git directory: one a repository, shared by its worktrees and sessions.

objects/                  git's own
refs/sessions/SESSION/    a ref for each object that the session needs
sessions/SESSION/         its index and its turns' records
"""

import contextlib
import hashlib
import itertools
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints.disk import lock, place
from summonr.workspace.checkpoints.records import Version
from summonr.workspace.git import git_bytes, split

FOLDER = ("checkpoints", "v1")
_LAYOUT = {
    "config": (
        "[core]\nrepositoryformatversion = 0\ncompression = 1\nquotePath = false\n"
        f"protectNTFS = false\nexcludesFile = {os.devnull}\nattributesFile = {os.devnull}\n"
        "[index]\nskipHash = true\n"
        "[repack]\nwriteBitmaps = false\nupdateServerInfo = false\n"
    ),
    "info/attributes": "* -text -eol -filter -ident -working-tree-encoding\n",
    "HEAD": "ref: refs/heads/unused\n",
}
_NO_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}
# git frees a compressor after each file. Giving that memory back each time triples the work.
_KEEP_HEAP = {"MALLOC_TOP_PAD_": str(1 << 22)}
IN_MEMORY_BYTES = 1 << 20
BATCH_BYTES = 1 << 23

Put = Callable[[bytes, str], str]
"""Saves an object of a kind, and returns its name."""


def object_id(data: bytes, kind: str = "blob") -> str:
    return hashlib.sha1(_framed(data, kind), usedforsecurity=False).hexdigest()


def folder_key(folder: Path) -> str:
    return object_id(os.fsencode(folder))[:16]


def _framed(data: bytes, kind: str) -> bytes:
    return f"{kind} {len(data)}\0".encode() + data


class Store:
    """One session's view of a store. Objects are written here, which saves a process each."""

    def __init__(self, config: Config, name: str, session: str, also: Iterable[str] = ()) -> None:
        """`also` names other stores whose objects this one can read."""
        self.config = config
        self.name = name
        self.path = config.home.joinpath(*FOLDER, name)
        self.folder = self.path / "sessions" / session
        self.refs = self.path / "refs" / "sessions" / session
        self._also = os.pathsep.join(f"../{other}/objects" for other in set(also) - {name})

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Make the store ready, and keep `discard` away from objects that have no ref yet."""
        self.config.folder(*FOLDER)
        with lock(self.path.with_suffix(".lock"), "shared"):
            if not (self.path / "HEAD").exists():
                for folder in ("objects", "info"):
                    (self.path / folder).mkdir(parents=True, exist_ok=True)
                for name, text in _LAYOUT.items():
                    place(self.path / name, text.encode())
            self.folder.mkdir(parents=True, exist_ok=True)
            self.refs.mkdir(parents=True, exist_ok=True)
            yield

    def run(
        self, *args: str, root: Path | None = None, index: str = "none", **options: Any
    ) -> bytes:
        """Run git on the store, with `root` as its work tree."""
        env = {"GIT_DIR": str(self.path), "GIT_INDEX_FILE": str(self.folder / index)}
        env |= _NO_USER_CONFIG | _KEEP_HEAP
        env |= (
            {"GIT_WORK_TREE": str(root)}
            if root
            else {"GIT_ALTERNATE_OBJECT_DIRECTORIES": self._also}
        )
        timeout = self.config.limit.checkpoint_git_secs
        return git_bytes(*args, cwd=root or self.path, env=env, timeout=timeout, **options)

    def text(self, *args: str, **options: Any) -> str:
        return os.fsdecode(self.run(*args, **options)).removesuffix("\n")

    def put(self, data: bytes, kind: str = "blob") -> str:
        name = object_id(data, kind)
        path = self.path / "objects" / name[:2] / name[2:]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            place(path, zlib.compress(_framed(data, kind), 1), drafts=self.path)
        return name

    def put_file(self, path: Path, status: os.stat_result) -> str:
        if stat.S_ISLNK(status.st_mode):
            return self.put(os.fsencode(os.readlink(path)))
        if status.st_size <= IN_MEMORY_BYTES:
            return self.put(path.read_bytes())
        # The turn's snapshot usually holds it, and git would compress it all to find that out.
        with open(path, "rb") as file:
            hasher = hashlib.sha1(b"blob %d\0" % status.st_size, usedforsecurity=False)
            name = hashlib.file_digest(file, lambda: hasher).hexdigest()
        if _size(self.run("cat-file", "--batch-check", stdin=_lines([name]))):
            return name
        streaming = ("-c", "core.bigFileThreshold=1")
        return self.text(*streaming, "hash-object", "-w", "--no-filters", str(path))

    def pin(self, name: str) -> str:
        """Keep an object for as long as the session lasts."""
        if not (self.refs / name).exists():
            place(self.refs / name, f"{name}\n".encode(), drafts=self.path)
        return name

    def files_in(self, tree: str) -> dict[str, tuple[str, str]]:
        """Each file's git mode and blob."""
        rows = (row.split("\t", 1) for row in split(self.text("ls-tree", "-rz", tree)))
        return {path: (about[:6], about.rpartition(" ")[2]) for about, path in rows}

    def read(self, blobs: Sequence[str]) -> Iterator[bytes]:
        for wanted in self._batches(blobs):
            output, end = self.run("cat-file", "--batch", stdin=_lines(wanted)), -1
            for name in wanted:
                body = output.index(b"\n", end + 1) + 1
                end = body + _size(output[end + 1 : body])
                if object_id(data := output[body:end]) != name:
                    raise WorkspaceError(
                        f"The checkpoint store {self.path} has lost {name}, so the turn that "
                        "needs it cannot be restored. Remove that folder to start afresh."
                    )
                yield data

    def _batches(self, blobs: Sequence[str]) -> Iterator[list[str]]:
        """Groups small enough to hold in memory, however much a turn changed."""
        rows = self.run("cat-file", "--batch-check", stdin=_lines(blobs)) if blobs else b""
        ends = itertools.accumulate(map(_size, rows.splitlines()))
        sized = zip(blobs, ends, strict=True)
        for _, batch in itertools.groupby(sized, lambda pair: pair[1] // BATCH_BYTES):
            yield [name for name, _ in batch]

    def discard(self) -> None:
        """Drop the session, and the objects that no other one needs."""
        for folder in (self.folder, self.refs):
            shutil.rmtree(folder, ignore_errors=True)
        # If the store is in use, or the disk too full to repack, this waits for the next discard.
        with (
            contextlib.suppress(OSError, WorkspaceError),
            lock(self.path.with_suffix(".lock"), "alone or fail"),
        ):
            if any(self.folder.parent.iterdir()):
                self.run("repack", "-a", "-d", "-q", "--window=0")
                self.run("prune")
            else:
                shutil.rmtree(self.path)


def put_tree(files: Mapping[str, Version], put: Put) -> str:
    """Save the trees that hold `files`, and return the outermost."""
    folders: dict[str, dict[str, Version]] = {}
    entries = {}
    for path, version in files.items():
        name, _, rest = path.partition("/")
        if rest:
            folders.setdefault(name, {})[rest] = version
        else:
            entries[os.fsencode(name)] = (git_mode(version.mode), version.blob)
    for name, inner in folders.items():  # git sorts a folder as if a slash ended its name.
        entries[os.fsencode(f"{name}/")] = (stat.S_IFDIR, put_tree(inner, put))
    rows = (
        b"%o %s\0%s" % (mode, name.rstrip(b"/"), bytes.fromhex(target))
        for name, (mode, target) in sorted(entries.items())
    )
    return put(b"".join(rows), "tree")


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()


def _size(header: bytes) -> int:
    """From a line of `cat-file`, which for a lost object ends in a word."""
    last = header.split()[-1]
    return int(last) if last.isdigit() else 0


def git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK
    return stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)
