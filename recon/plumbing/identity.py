"""Digests that tell whether two files, or two sets of values, are the same."""

import hashlib
import json
from pathlib import Path

from recon.plumbing.errors import reading_file

HASHED_BYTES = 2**27


def digest(*parts: object) -> str:
    """Return a key that changes with any of `parts`, which are JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_identity(*paths: Path) -> str:
    """Return a digest that changes with the files' contents, and holds nothing of their names.

    Small files are hashed whole, and large ones by what the file system knows of them. That
    includes the change time, which every write moves on and which no program can set back.
    """
    hashed = hashlib.sha256()
    for path in paths:
        with reading_file(path), path.open("rb") as file:
            if (stat := path.stat()).st_size > HASHED_BYTES:
                known = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
                hashed.update(repr(known).encode())
            else:
                hashed.update(hashlib.file_digest(file, "sha256").digest())
    return hashed.hexdigest()[:32]


def file_fingerprint(path: Path) -> str:
    """Digest 64 blocks spread over a file: enough to know a copy, though not a small edit."""
    with reading_file(path), path.open("rb") as file:
        size = path.stat().st_size
        blocks = hashlib.sha256(str(size).encode())
        for index in range(64):
            file.seek(index * size // 64)
            blocks.update(file.read(4096))
        return blocks.hexdigest()
