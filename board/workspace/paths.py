"""The one spelling of a path that is claimed: relative to the repository, with forward slashes."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import quote
from tallyboard.policies.governance import credentials
from tallyboard.projections.paths import keys

_WILDCARD = re.compile(r"[*?]|\{[^}]*,[^}]*\}")
_DRIVE = re.compile(r"[A-Za-z]:/")


def _plainly_within(path: str) -> str | None:
    """By its letters alone. Links are for the caller's own machine to settle."""
    inner = unicodedata.normalize("NFC", posixpath.normpath(path))
    return None if inner.startswith("/") or inner.split("/")[0] == ".." else inner


def _composed(path: str) -> str:
    return unicodedata.normalize("NFC", path.encode(errors="replace").decode())


class Speller:
    """Gives paths their one spelling. A relative one counts from the root of the caller's worktree."""

    def __init__(self, place: Place) -> None:
        self._place = place

    def all(self, given: Iterable[str]) -> list[str]:
        return list({keys.AS_SPELLED.key(path): path for path in map(self.one, given)}.values())

    def one(self, given: str) -> str:
        path = given.replace("\\", "/")
        is_folder = path.endswith(("/", "/**"))
        path = "." if path == "**" else path.removesuffix("**") if is_folder else path
        if _WILDCARD.search(path):
            folder = _WILDCARD.split(path)[0].rpartition("/")[0] or "."
            raise Refusal(
                "invalid",
                f"{quote(given)} has a wildcard. Name the files, or their folder: {quote(folder + '/')}.",
            )
        if keys.is_named(path) and not is_folder:
            # In lower case a token would lose the shape by which it is refused.
            return path if credentials.find(path) else path.lower()
        if _DRIVE.match(path):
            inner = None
        elif self._place.is_remote:
            inner = _plainly_within(path)
        else:
            inner = self._within(posixpath.join(self._root, os.path.expanduser(path)))
        if inner is None:
            raise Refusal(
                "invalid",
                f"{quote(given)} is outside the repository. "
                "Give a path from its root, or a name such as @deploy.",
            )
        inner += "/" * (is_folder and inner != keys.EVERYTHING)
        # Given back as it is, it must not be taken for a resource, a home folder or a drive.
        is_ambiguous = keys.is_named(inner) or inner.startswith("~") or _DRIVE.match(inner)
        return f"./{inner}" if is_ambiguous else inner

    def _within(self, absolute: str) -> str | None:
        # A link that leads out of the repository is claimed under its own name.
        for spelled in (os.path.realpath(absolute), posixpath.normpath(absolute)):
            path = _composed(spelled)
            # The innermost, since worktrees may lie within the main one.
            for root in self._roots:
                if f"{self._folded(path)}/".startswith(root):
                    return "/".join(path.split("/")[root.count("/") :]) or keys.EVERYTHING
        return None

    def _folded(self, path: str) -> str:
        """Only to find the worktree's root. How the rest compares is the board's rule."""
        return path.lower() if self._ignores_case else path

    @cached_property
    def _root(self) -> str:
        return str(self._place.root)

    @cached_property
    def _roots(self) -> list[str]:
        checkout = self._place.checkout
        folders = checkout.worktrees() if checkout else [self._place.root]
        return sorted(
            {self._folded(_composed(str(folder))).rstrip("/") + "/" for folder in folders},
            key=len,
            reverse=True,
        )

    @cached_property
    def _ignores_case(self) -> bool:
        return self._place.checkout is not None and self._place.checkout.ignores_case()
