"""The work itself: measuring a file, and adding up what others measured."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Tally(NamedTuple):
    files: int = 0
    lines: int = 0
    size: int = 0
    # The first 64 bits of each file's SHA-256, added up, so that order does not matter.
    checksum: int = 0

    def digest(self) -> str:
        return f"files={self.files} lines={self.lines} bytes={self.size} checksum={self.checksum:016x}"

    @classmethod
    def parse(cls, digest: str) -> "Tally":
        files, lines, size, checksum = (field.partition("=")[2] for field in digest.split())
        return cls(int(files), int(lines), int(size), int(checksum, 16))


def measure(path: Path) -> Tally:
    sha256, lines, size = hashlib.sha256(), 0, 0
    with path.open("rb") as file:
        for line in file:
            sha256.update(line)
            lines += line.endswith(b"\n")
            size += len(line)
    return Tally(1, lines, size, int.from_bytes(sha256.digest()[:8]))


def add_up(tallies: Iterable[Tally]) -> Tally:
    total = Tally(*map(sum, zip(*tallies, strict=True)))
    return total._replace(checksum=total.checksum % 2**64)
