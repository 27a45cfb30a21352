"""What a check is given, and what it gives."""

import shlex
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Literal, NamedTuple

from tallyboard.board.workspace.locate import Place, is_remote, locate
from tallyboard.kernel import Refusal
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores import is_postgres

Status = Literal["ok", "warn", "fail", "skip"]


class Finding(NamedTuple):
    """`message` never holds agents' text. A warning or failure has the command that fixes it in `fix`."""

    check: str
    status: Status
    message: str
    fix: str | None = None


class Subject(NamedTuple):
    """The installation under examination."""

    # As --board gave it.
    given: str | None
    place: Place
    now_ms: int
    open: Callable[[], AbstractAsyncContextManager[Store]]
    # Asks the board's shared processes, which are a transport's.
    shared: "Callable[[Subject], list[Finding]]" = lambda subject: []

    @property
    def location(self) -> str:
        return locate(self.given, self.place)

    @property
    def is_remote(self) -> bool:
        with suppress(Refusal):
            return is_remote(self.location)
        return False

    def is_at(self, location: str) -> bool:
        with suppress(Refusal):
            return self.location == location
        return False

    def command(self, words: str) -> str:
        """For this board. A URL is not repeated, since it can hold a password."""
        if not self.given:
            return f"tallyboard {words}"
        return f"tallyboard {words} --board {'URL' if '://' in self.given else shlex.quote(self.given)}"

    @property
    def restore(self) -> str:
        """The command that puts a backup in this board's place."""
        if is_postgres(self.location):
            return "tallyboard export --board BACKUP | tallyboard replay - --into NEW_URL"
        return self.command("restore")
