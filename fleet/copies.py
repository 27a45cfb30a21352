"""The files of `--copy`. They are often secrets, so they go into worktrees and never into a commit."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from tallyboard.board.user_state import files
from tallyboard.fleet import git
from tallyboard.fleet.config import Config
from tallyboard.kernel import quote


async def _listed(origin: Path, config: Config) -> list[str]:
    if not config.copy:
        return []
    patterns = [f":(glob){pattern}" for pattern in config.copy]
    found = await git.run(origin, "ls-files", "-z", "--others", "--", *patterns)
    return [name for name in found.names if (origin / name).is_file()]


async def unmatched(origin: Path, config: Config) -> list[str]:
    """Warnings, and no refusal: a team's tallyboard.toml may name a file that only some of them have."""
    return [
        f"--copy {quote(pattern)} matches no untracked file in {origin}, so it copies nothing."
        for pattern in config.copy
        if not await _listed(origin, replace(config, copy=(pattern,)))
    ]


async def bring(origin: Path, worktree: Path, config: Config, manifest: Path) -> list[str]:
    """Only files that git tracks in neither place. Gives their names, and notes them for `remove`."""
    names = await _listed(origin, config)
    tracked = set((await git.run(worktree, "ls-files", "-z")).names if names else ())
    if names:
        with files.atomic_write(manifest) as file:
            file.write(json.dumps([name for name in names if name not in tracked]).encode())
    copied = []
    for name in names:
        source, target = origin / name, worktree / name
        # A link that a task has committed must not lead a secret elsewhere.
        if name not in tracked and target.parent.resolve() == target.parent:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(source, target)
            copied.append(name)
    return copied


def remove(worktree: Path, manifest: Path) -> None:
    """Git would leave those that it ignores, for a later run that does not know them as copies to commit."""
    if manifest.exists():
        for target in (worktree / name for name in json.loads(manifest.read_bytes())):
            if target.parent.resolve() == target.parent and target.is_file():
                target.unlink()
        manifest.unlink()


async def committed(origin: Path, config: Config, base: str, commit: str) -> list[str]:
    """Those that `base` lacks and a commit since then has added, even if a later one removed them."""
    if not (names := set(await _listed(origin, config))):
        return []
    options = ("--format=", "--name-only", "--no-renames", "--diff-filter=A", "-m", "-z")
    added = names.intersection((await git.run(origin, "log", *options, f"{base}..{commit}", "--")).names)
    if added:
        added -= set((await git.run(origin, "ls-tree", "-r", "-z", "--name-only", base)).names)
    return sorted(added)
