"""Checks of the folder that holds an SQLite board, and of who holds its lock."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tallyboard.fleet.admin.doctor.check import Finding, Subject
from tallyboard.kernel import limits

LOW_BYTES = 512 * limits.MIB
LONG_LOG_BYTES = 256 * limits.MIB

_CHECK = "file system"
# SQLite's write-ahead log needs memory and locks that all processes share, which these do not give.
_SHARED = re.compile(
    r"nfs\d?|cifs|smb\w*|afpfs|webdav|9p|drvfs|vboxsf|virtiofs|ceph|fuse\.(sshfs|rclone|s3fs)"
)
_IN_MEMORY = ("tmpfs", "ramfs")
_SYNCED = re.compile(r"Dropbox|OneDrive( - .*)?|Google Drive|Nextcloud|CloudStorage|Mobile Documents")


def _mounts() -> list[tuple[str, str]]:
    import psutil

    with suppress(OSError):
        return [(mount.mountpoint, mount.fstype) for mount in psutil.disk_partitions(all=True)]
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
    import psutil

    lock = folder / "write.lock"
    with suppress(OSError, psutil.Error):
        held = rf"^\d+: FLOCK +\w+ +WRITE +(\d+) \w+:\w+:{lock.stat().st_ino} "
        for pid in re.findall(held, Path("/proc/locks").read_text(), re.MULTILINE):
            holder = psutil.Process(int(pid))
            # Another disk can have the same inode.
            if any(file.path == str(lock) for file in holder.open_files()):
                if holder.status() == psutil.STATUS_STOPPED:
                    said = f"Process {pid} was stopped while it held the write lock."
                    return Finding("lock", "fail", said, f"kill -CONT {pid}")
                said = f"Process {pid} keeps the write lock. End it, unless it imports, rebuilds or erases."
                return Finding("lock", "fail", said, f"kill {pid}")
    said = "Another process keeps the write lock. Find it, and resume or end it."
    return Finding("lock", "fail", said, f"lsof {shlex.quote(str(lock))}")
