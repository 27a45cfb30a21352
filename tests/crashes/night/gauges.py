"""Memory, descriptors and disk, as the system gives them."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

KIB = 1024


def _files(folder, but=()):
    for above, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if Path(above, name) not in but]
        for name in names:
            with suppress(FileNotFoundError):
                yield os.lstat(Path(above, name)).st_size


def read(processes):
    """In the repository. `processes` are by name."""
    found = {}
    for name, process in processes.items():
        with suppress(psutil.Error):
            found[f"{name}: KiB of memory"] = process.memory_info().rss // KIB
            found[f"{name}: descriptors"] = process.num_fds()
    state, cache = (Path(os.environ[f"XDG_{name}_HOME"], "tallyboard") for name in ("STATE", "CACHE"))
    git = Path(".git").absolute()
    for name, folder, but in (
        ("board", git / "tallyboard", []),
        ("git", git, [git / "tallyboard"]),
        ("worktrees", state / "worktrees", []),
        ("logs", state / "work", []),
        ("other state", state, [state / "worktrees", state / "work"]),
        ("cache", cache, []),
    ):
        found[f"{name}: KiB on disk"] = sum(_files(folder, but)) // KIB
    return found


def growth(samples):
    """By gauge, its least in the first and the last quarter. Work in flight only adds, and a leak stays."""
    part = max(1, len(samples) // 4)
    return {
        name: tuple(min(one[name] for one in end) for end in (samples[:part], samples[-part:]))
        for name in samples[0]
        if all(name in one for one in samples)
    }


def processes_of(folder, but=None):
    """All but the test that have the night's temporary folder, which the shared process inherits too."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_ours = process.pid != os.getpid() and process.environ().get("TMPDIR") == str(folder / "tmp")
            if is_ours and not (but and but in " ".join(process.cmdline())):
                found.append(process)
    return found
