"""Checks of the folder that holds an SQLite board, and of who holds its lock."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tallyboard.fleet.admin.doctor.check import Finding, Subject
from tallyboard.kernel import limits

LOW_BYTES = 512 * limits.MIB
LONG_LOG_BYTES = 256 * limits.MIB

_CHECK = "file system"
_MOUNT_WAIT_S = 5
# SQLite's write-ahead log needs memory and locks that all processes share, which these do not give.
_SHARED = re.compile(
    r"nfs\d?|cifs|smb\w*|afpfs|webdav|9p|drvfs|vboxsf|virtiofs|ceph|fuse\.(sshfs|rclone|s3fs)"
)
_IN_MEMORY = ("tmpfs", "ramfs")
_SYNCED = re.compile(r"Dropbox|OneDrive( - .*)?|Google Drive|Nextcloud|CloudStorage|Mobile Documents")


def _mounts() -> list[tuple[str, str]]:
    with suppress(OSError):
        rows = [line.split(" ") for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines()]
        return [(re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), row[1]), row[2]) for row in rows]
    with suppress(OSError, subprocess.SubprocessError):
        printed = subprocess.run(["mount"], capture_output=True, timeout=_MOUNT_WAIT_S).stdout
        return re.findall(r" on (.+) \((\w+)", os.fsdecode(printed))
    return []


def file_system(folder: Path) -> str:
    """Of mounts at one point, the last covers the others."""
    above = [mount for mount in reversed(_mounts()) if folder.is_relative_to(mount[0])]
    return max(above, key=lambda mount: len(mount[0]), default=("", "unknown"))[1]


def troubles(subject: Subject, folder: Path) -> Iterator[Finding]:
    kind, quoted = file_system(folder), shlex.quote(str(folder))
    move = f"{subject.command('backup LOCAL_FOLDER')} && export TALLYBOARD_BOARD=LOCAL_FOLDER"
    if not all(
        os.access(path, os.W_OK) for path in (folder, *folder.glob("board.db*"), *folder.glob("write.*"))
    ):
        yield Finding(_CHECK, "fail", f"You cannot write in {folder}.", f"chmod -R u+rwX {quoted}")
    if _SHARED.fullmatch(kind):
        yield Finding(_CHECK, "warn", f"The board is on {kind}, where SQLite can lose writes.", move)
    elif kind in _IN_MEMORY:
        yield Finding(_CHECK, "warn", f"The board is on {kind}, and will not outlast a restart.", move)
    elif any(map(_SYNCED.fullmatch, folder.parts)):
        yield Finding(_CHECK, "warn", "The board is in a synced folder, which can damage it.", move)
    if (free := shutil.disk_usage(folder).free) < LOW_BYTES:
        said = f"The board's disk has only {free // limits.MIB} MiB free. Free some, or move the board."
        yield Finding(_CHECK, "warn" if free >= limits.MIB else "fail", said, move)
    if folder.stat().st_mode & 0o007:
        yield Finding(_CHECK, "warn", "Any user can enter the board's folder.", f"chmod o-rwx {quoted}")
    log = folder / "board.db-wal"
    with suppress(FileNotFoundError):
        if (size := log.stat().st_size) > LONG_LOG_BYTES:
            said = f"The write-ahead log has {size // limits.MIB} MiB. End the reader that keeps it growing."
            yield Finding(_CHECK, "warn", said, f"lsof {shlex.quote(str(log))}")


def sound(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free // limits.MIB
    return Finding(_CHECK, "ok", f"{file_system(folder)}, writable, with {free:,} MiB free.")


def held_lock(folder: Path) -> Finding:
    """Linux tells who has a lock. Elsewhere `lsof` tells who might."""
    lock = folder / "write.lock"
    with suppress(OSError):
        held = rf"^\d+: FLOCK +\w+ +WRITE +(\d+) \w+:\w+:{lock.stat().st_ino} "
        for pid in re.findall(held, Path("/proc/locks").read_text(), re.MULTILINE):
            # Another disk can have the same inode.
            if any(os.path.realpath(fd) == str(lock) for fd in Path(f"/proc/{pid}/fd").iterdir()):
                if Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T"):
                    said = f"Process {pid} was stopped while it held the write lock."
                    return Finding("lock", "fail", said, f"kill -CONT {pid}")
                said = f"Process {pid} keeps the write lock. End it, unless it imports, rebuilds or erases."
                return Finding("lock", "fail", said, f"kill {pid}")
    said = "Another process keeps the write lock. Find it, and resume or end it."
    return Finding("lock", "fail", said, f"lsof {shlex.quote(str(lock))}")
