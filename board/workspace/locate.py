"""Where the board is."""

import os
import re
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from tallyboard.board.workspace import remote_config
from tallyboard.board.workspace.git import Checkout, find_checkout
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.stores import is_postgres
from tallyboard.policies.governance import credentials

# `implied` makes a missing board where its place is beyond doubt; `always` also in the current folder.
Create = Literal["never", "implied", "always"]

_IN_GIT = "tallyboard"
_OUTSIDE_GIT = ".tallyboard"


class Upload(NamedTuple):
    """A file that a remote caller has sent: its name there, and a descriptor of its bytes here."""

    name: str
    descriptor: int


class Place(NamedTuple):
    """Where a caller works."""

    folder: Path
    checkout: Checkout | None
    # False where a server stands in for a caller whose own folder it does not know.
    is_callers: bool = True
    # The caller may be on another machine, so nothing on this one's disk is looked at for it.
    is_remote: bool = False
    upload: Upload | None = None

    @classmethod
    def here(cls) -> "Place":
        try:
            folder = Path.cwd().resolve()
        except FileNotFoundError:
            raise Refusal("unavailable", "The current folder has been removed. Change to another.") from None
        return cls(folder, find_checkout(folder))

    def following(self, folder: str) -> "Place | None":
        """This place in the worktree that holds `folder`, also by way of a submodule. None if none does."""
        if self.checkout is None or not os.path.isabs(folder) or not os.path.isdir(folder):
            return None
        found = find_checkout(Path(folder))
        while found is not None and found.common_dir != self.checkout.common_dir:
            above = found.worktree.parent
            found = find_checkout(above) if above != found.worktree else None
        if found is None:
            return None
        alike = found.worktree / self.folder.relative_to(self.checkout.worktree)
        return self._replace(folder=alike if os.path.isdir(alike) else found.worktree, checkout=found)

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


NOWHERE = Place(Path("/"), None, is_callers=False, is_remote=True)


def this_host() -> str:
    return _host(os.environ.get("TALLYBOARD_HOST"))


@cache
def _host(given: str | None) -> str:
    if kind := credentials.find(given or ""):
        raise Refusal("invalid", f"TALLYBOARD_HOST looks like {kind}. Set it to this machine's name.")
    name = given or os.uname().nodename
    return "".join(filter(str.isprintable, name)).strip()[: limits.NAME_CHARS] or "localhost"


def is_remote(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def locate(given: str | os.PathLike[str] | None, place: Place, create: Create = "never") -> str:
    location = os.fspath(given) if given else os.environ.get("TALLYBOARD_BOARD", "")
    if not location and (saved := remote_config.saved_for(marker_folders(place))):
        location = saved.location
    if is_postgres(location):
        return location
    if is_remote(location):
        return ",".join(map(_server, location.split(",")))
    if "://" in location:
        raise Refusal(
            "invalid",
            f"A board cannot be opened at a {location.partition('://')[0][:40]}:// URL. "
            "Give a folder, a postgresql:// URL, or the https:// URL of a server.",
        )
    if "\0" in location:
        raise Refusal("invalid", "The board's folder has a null character in its name. Check its spelling.")
    if location:
        return os.path.realpath(place.folder / os.path.expanduser(location))
    if place.checkout is not None:
        return str(own_folder(place))
    if create != "always":
        if folder := _folder_with_board(place.folder):
            return str(folder / _OUTSIDE_GIT)
        raise Refusal(
            "not_found",
            f"There is no board here: {place.folder} is in no git repository, and there is no {_OUTSIDE_GIT} "
            "folder in or above it. Create one with `tallyboard init`, or name one with --board.",
        )
    return str(place.folder / _OUTSIDE_GIT)


def own_folder(place: Place) -> Path:
    """Where the project's board is, or would be, with no setting."""
    return place.checkout.common_dir / _IN_GIT if place.checkout else place.root / _OUTSIDE_GIT


def _server(url: str) -> str:
    import httpx2

    url = url.strip().rstrip("/").removesuffix("/mcp")
    with suppress(ValueError, httpx2.InvalidURL):
        parts = urlsplit(url)
        # The client is stricter about hosts, and `urlsplit` about ports.
        if is_remote(url) and httpx2.URL(url).host and parts.port != 0 and not re.search(r"[@?#\s]", url):
            return url
    # It is not repeated, in case it holds a token.
    raise Refusal("invalid", "A server's URL is like https://host:7437. Its token goes in TALLYBOARD_TOKEN.")


def marker_folders(place: Place) -> list[Path]:
    if place.checkout is None:
        found = (place.folder, *place.folder.parents)
        return [*takewhile(lambda folder: not os.path.isdir(folder / _OUTSIDE_GIT), found), place.root]
    # The main worktree too, since a branch may be older than the marker.
    common = place.checkout.common_dir
    return [place.checkout.worktree, *([common.parent] if common.name == ".git" else ())]


def _folder_with_board(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if os.path.isdir(folder / _OUTSIDE_GIT)), None)
