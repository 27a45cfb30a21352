"""Files that are never read for an agent, known by their names and places."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tallyboard.board.user_state import folders
from tallyboard.kernel import artifacts
from tallyboard.kernel.stores.sqlite.store import DATABASE

_FOLDERS = frozenset({".git", ".tallyboard", ".ssh", ".gnupg", ".aws", ".kube"})
_NAMES = r"""
    .*\.env | \.env(?:rc)?(?:[^a-z].*)? | \.flaskenv | \.dev\.vars(?:\..*)? | \.secrets
    | [._]netrc | \.authinfo | \.pgpass | pgpass\.conf | \.my\.cnf | \.mylogin\.cnf | \.s3cfg | \.boto
    | \.npmrc | \.pypirc | \.git-credentials | \.htpasswd | \.vault-token | \.dockercfg | \.terraformrc
    | .*\.tfvars(?:\.json)? | .*\.tfstate | id_(?:rsa|dsa|ecdsa|ed25519) | .*\.(?:p12|pfx|jks|keystore|kdbx)
"""
# Also as editors and people name their spare copies.
_SECRETS = re.compile(
    rf"[.\#]?(?:{_NAMES})(?:[~\#]|[-._](?:bak|backup|old|orig|save|sw[op]|tmp|copy|local|[0-9]+))*",
    re.DOTALL | re.VERBOSE,
)
# HFS+ ignores these when it compares names.
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_SEARCHED_FILES = 200_000


def has_private_name(path: Path) -> bool:
    folded = _folded(path)
    return not _FOLDERS.isdisjoint(folded.parts) or bool(_SECRETS.fullmatch(folded.name))


def closed_folders(board: Path | None, worktree: Path | None) -> list[Path]:
    """The board's folder and the user's own. `tallyboard work` keeps its worktrees in one of the latter."""
    closed = [board] if board else []
    for folder in (folders.config, folders.state, folders.cache):
        with suppress(OSError):
            found = folder().resolve()
            if not (worktree and worktree.is_relative_to(found)):
                closed.append(found)
    return closed


def is_private(real: Path, closed: list[Path]) -> bool:
    return has_private_name(real) or _is_artifact(real) or any(_is_within(real, one) for one in closed)


def has_hidden_link(status: os.stat_result, root: Path, closed: list[Path]) -> bool:
    """Whether one of the file's hard links is private, or is not to be found in `root`."""
    unseen = status.st_nlink
    for entry in islice(_files(root), _SEARCHED_FILES) if unseen > 1 else ():
        with suppress(OSError):
            if entry.inode() == status.st_ino and os.path.samestat(entry.stat(follow_symlinks=False), status):
                if is_private(Path(entry.path), closed):
                    return True
                if not (unseen := unseen - 1):
                    break
    return status.st_nlink > 1 and unseen > 0


def _files(root: Path) -> Iterator[os.DirEntry[str]]:
    waiting = [str(root)]
    for folder in waiting:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif entry.name not in _FOLDERS:
                    waiting.append(entry.path)


def _is_artifact(real: Path) -> bool:
    """Of any board or backup. Its content could be anything."""
    return bool(artifacts.ID.fullmatch(real.name)) and os.path.lexists(real.parent.parent / DATABASE)


def _is_within(real: Path, folder: Path) -> bool:
    for parent in real.parents:
        with suppress(OSError):
            # Some file systems know one folder by several spellings.
            if parent.samefile(folder):
                return True
    return _folded(real).is_relative_to(_folded(folder))


def _folded(path: Path) -> Path:
    return Path(_INVISIBLE.sub("", str(path)).casefold())
