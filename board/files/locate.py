"""Where the board is."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from tallyboard.board.files.git import Checkout, find_checkout
from tallyboard.kernel import Refusal
from tallyboard.kernel.stores import is_postgres

# `implied` makes a missing board where its place is beyond doubt; `always` also in the current folder.
Create = Literal["never", "implied", "always"]

_IN_GIT = "tallyboard"
_OUTSIDE_GIT = ".tallyboard"


class Place(NamedTuple):
    """Where a caller works."""

    folder: Path
    checkout: Checkout | None
    # False where a server stands in for a caller whose own folder it does not know.
    is_callers: bool = True

    @classmethod
    def here(cls) -> "Place":
        try:
            folder = Path.cwd().resolve()
        except FileNotFoundError:
            raise Refusal("unavailable", "The current folder has been removed. Change to another.") from None
        return cls(folder, find_checkout(folder))

    @property
    def root(self) -> Path:
        """The top of the project."""
        if self.checkout is not None:
            return self.checkout.worktree
        return _folder_with_board(self.folder) or self.folder

    @property
    def project(self) -> str:
        """A name for a board that is made here."""
        if self.checkout is None:
            return self.folder.name or "board"
        common = self.checkout.common_dir
        return (common.parent.name if common.name.startswith(".") else common.stem) or "board"


def locate(given: str | os.PathLike[str] | None, place: Place, create: Create = "never") -> str:
    location = os.fspath(given) if given else os.environ.get("TALLYBOARD_BOARD", "")
    if is_postgres(location):
        return location
    if "://" in location:
        raise Refusal(
            "invalid",
            f"A board cannot be opened at a {location.partition('://')[0]}:// URL. "
            "Give a folder or a postgresql:// URL.",
        )
    if location:
        return os.path.realpath(place.folder / os.path.expanduser(location))
    if place.checkout is not None:
        return str(place.checkout.common_dir / _IN_GIT)
    if create != "always":
        if folder := _folder_with_board(place.folder):
            return str(folder / _OUTSIDE_GIT)
        raise Refusal(
            "not_found",
            f"There is no board here: {place.folder} is in no git repository, and there is no {_OUTSIDE_GIT} "
            "folder in or above it. Create one with `tallyboard init`, or name one with --board.",
        )
    return str(place.folder / _OUTSIDE_GIT)


def _folder_with_board(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if os.path.isdir(folder / _OUTSIDE_GIT)), None)
