"""Digests that tell whether two files, or two sets of values, are the same.

A file is known by its contents alone. The hash of a large one is remembered under what the file
system knows of it. That includes the change time, which every write moves on and no program can
set back.
"""

import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import xxhash

from recon.plumbing.caches import cache_folder
from recon.plumbing.errors import reading_file
from recon.plumbing.threads import in_threads, split

REMEMBERED_BYTES = 2**22
"""A smaller file is hashed about as quickly as it is looked up."""

SETTLED_S = 2.0
"""A file that changed more recently could change again within one tick of a coarse clock."""

_PIECE_BYTES, _BUFFER_BYTES = 2**26, 2**18


def digest(*parts: object) -> str:
    """Return a key that changes with any of `parts`, which are JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_identity(*paths: Path) -> str:
    """Return a digest that changes with the files' contents, and with nothing else about them."""
    return digest([_content_hash(path) for path in paths])[:32]


def unhashed_bytes(*paths: Path) -> int:
    """Return how much `file_identity` would have to read."""
    return sum(path.stat().st_size for path in paths if not _recall(_version(path)))


def known_hashes(*paths: Path) -> dict[str, str]:
    """Return what is remembered of these files, for `remember` on another machine."""
    return {version: known for version in map(_version, paths) if (known := _recall(version))}


def remember(hashes: Mapping[str, str]) -> None:
    """Keep hashes under their files' versions. If that fails, they are computed again."""
    for version, hashed in hashes.items():
        with suppress(OSError):
            _entry(version).parent.mkdir(exist_ok=True)
            _entry(version).write_text(hashed)


def file_fingerprint(path: Path) -> str:
    """Digest 64 blocks spread over a file: enough to know a copy, though not a small edit."""
    with reading_file(path), path.open("rb") as file:
        size = path.stat().st_size
        blocks = hashlib.sha256(str(size).encode())
        for index in range(64):
            file.seek(index * size // 64)
            blocks.update(file.read(4096))
        return blocks.hexdigest()


def _content_hash(path: Path) -> str:
    with reading_file(path):
        version, status = _version(path), path.stat()
        is_large = status.st_size >= REMEMBERED_BYTES
        if is_large and (known := _recall(version)):
            return known
        is_settled = time.time() - status.st_ctime >= SETTLED_S
        spread = in_threads if status.st_size > _PIECE_BYTES else map
        pieces = spread(partial(_hash_piece, path), split(status.st_size, _PIECE_BYTES))
        hashed = xxhash.xxh3_128_hexdigest(b"".join(pieces))
        if is_large and is_settled and _version(path) == version:
            remember({version: hashed})
        return hashed


def _hash_piece(path: Path, piece: slice) -> bytes:
    hashed, buffer = xxhash.xxh3_128(), memoryview(bytearray(_BUFFER_BYTES))
    with path.open("rb") as file:
        file.seek(piece.start)
        for _ in range(piece.start, piece.stop, _BUFFER_BYTES):
            hashed.update(buffer[: file.readinto(buffer)])
    return hashed.digest()


def _version(path: Path) -> str:
    # No device number, which differs between the machines that mount one disk.
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    return digest(str(path.resolve()), status.st_ino, status.st_size, times)[:32]


def _entry(version: str) -> Path:
    return cache_folder() / "hashes" / version


def _recall(version: str) -> str | None:
    with suppress(OSError, ValueError):
        if len(hashed := _entry(version).read_text()) == 32:  # or its writing was cut short
            return hashed
    return None
