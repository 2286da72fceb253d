"""Saving many files at once, in git's pack format (gitformat-pack).

git takes several times as long, and packs even the files that the store already has.
"""

import bisect
import contextlib
import hashlib
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from summonr.workspace.checkpoints import disk
from summonr.workspace.checkpoints.store import BATCH_BYTES, Put, Store, object_id

_KINDS = {"tree": 2, "blob": 3}


@contextlib.contextmanager
def packing(store: Store) -> Iterator[Put]:
    """Gives a `Store.put` whose objects can be read once the block ends."""
    # A team's lanes start together on the same files, and only the first need save them.
    with disk.lock(store.path / "packing.lock", "alone"):
        listing = ("--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        pack = _Pack(store.path / "objects" / "pack", set(store.text("cat-file", *listing).split()))
        yield pack.put
        pack.flush()


def checksummed(data: bytes) -> bytes:
    return data + hashlib.sha1(data, usedforsecurity=False).digest()


class _Pack:
    def __init__(self, folder: Path, known: set[str]) -> None:
        self._folder, self._known = folder, known
        self._body = bytearray()
        self._rows: list[tuple[bytes, int, int]] = []
        """Each object's name, CRC and place in the body."""

    def put(self, data: bytes, kind: str) -> str:
        name = object_id(data, kind)
        if name not in self._known:
            self._known.add(name)
            # Compressing would take longer than all the rest, while the user waits.
            entry = _entry_header(kind, len(data)) + zlib.compress(data, zlib.Z_NO_COMPRESSION)
            self._rows.append((bytes.fromhex(name), zlib.crc32(entry), len(self._body)))
            self._body += entry
            if len(self._body) > BATCH_BYTES:
                self.flush()
        return name

    def flush(self) -> None:
        if not (count := len(self._rows)):
            return
        header = struct.pack(">4sII", b"PACK", 2, count)
        pack = checksummed(header + self._body)
        names, crcs, places = zip(*sorted(self._rows), strict=True)
        first_bytes = [name[0] for name in names]
        index = (
            struct.pack(">4sI", b"\xfftOc", 2),
            struct.pack(">256I", *(bisect.bisect(first_bytes, byte) for byte in range(256))),
            *names,
            struct.pack(f">{count}I", *crcs),
            struct.pack(f">{count}I", *(len(header) + place for place in places)),
            pack[-20:],
        )
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"pack-{pack[-20:].hex()}.pack"
        disk.place(path, pack)
        with path.open("ab") as file:  # Later checkpoints trust what the index says is there.
            os.fsync(file.fileno())
        disk.place(path.with_suffix(".idx"), checksummed(b"".join(index)))
        self._body, self._rows = bytearray(), []


def _entry_header(kind: str, size: int) -> bytes:
    """The kind and four bits of the size, then seven bits a byte while the top bit is set."""
    header, size = bytearray([_KINDS[kind] << 4 | size & 0x0F]), size >> 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)
