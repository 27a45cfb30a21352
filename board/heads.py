"""Each board's head as this user last saw it, so that `verify` always has something to check against.

Heads are kept by location and board id: a copy elsewhere is another board, and may well be older.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, NamedTuple

import orjson

from tallyboard.board import remembered
from tallyboard.board.shield import shield
from tallyboard.kernel import Refusal, chain, journal
from tallyboard.kernel.chain import Record
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.storage import Store, View

SAVE_EVERY_S = 10
# A head that is further behind catches up over several saves, so that no command's exit is slow.
STEP_EVENTS = 50_000

_KIND = "heads"
_BOARDS_PER_LOCATION = 32
_LINKS = "SELECT CAST(body AS BLOB) FROM journal WHERE seq > ? AND seq <= ? ORDER BY seq"


class Saved(NamedTuple):
    seq: int
    hash: bytes

    @property
    def cursor(self) -> str:
        return chain.cursor(self.seq, self.hash)


def _heads(record: Mapping[str, Any]) -> dict[str, Saved]:
    heads = {}
    for board, head in record.items():
        with suppress(LookupError, TypeError, ValueError):
            heads[board] = Saved(int(head["seq"]), bytes.fromhex(head["hash"]))
    return heads


def _put(record: dict[str, Any], board: str, head: Saved) -> None:
    if board not in record and len(record) >= _BOARDS_PER_LOCATION:
        # The latest goes, so that no number of new boards pushes out the first.
        record.popitem()
    record[board] = {"seq": head.seq, "hash": head.hash.hex()}


def board_id(view: View) -> str:
    """From the journal, since projections may be damaged."""
    first = journal.event(view, 1)
    if first is None:
        raise chain.damaged("The journal has no first event")
    return str(first.data.get("id"))


def remembers(location: str) -> bool:
    with suppress(OSError, RuntimeError):
        return bool(_heads(remembered.read(_KIND, location)))
    return False


def save(store: Store) -> None:
    """Never fails: the home folder may be read-only or missing, and the board damaged."""
    # The snapshot is taken under the lock, so it is never older than what another process saved.
    with suppress(Exception), remembered.changing(_KIND, store.location) as record, store.reading() as view:
        board, head = board_id(view), journal.head(view)
        saved = _heads(record).get(board)
        _put(record, board, _followed(view, saved) if saved else Saved(head.seq, head.hash))


def _followed(view: View, saved: Saved) -> Saved:
    """As far as the events chain on from `saved`. A cut or rewritten journal gets nowhere.

    Each link is hashed again, since whoever rewrote the events could have left the old hash beside one.
    """
    with closing(view.stream(_LINKS, saved.seq, saved.seq + STEP_EVENTS)) as rows:  # type: ignore[type-var]
        for (body,) in rows:
            if orjson.loads(body)["prev"] != saved.hash.hex():
                break
            saved = Saved(saved.seq + 1, chain.leaf_hash(body))
    return saved


@asynccontextmanager
async def saving(kernel: Kernel) -> AsyncIterator[None]:
    """Saves the head now and then while the block lasts, and when it ends."""

    async def now_and_then() -> None:
        while True:
            await asyncio.sleep(SAVE_EVERY_S)
            await kernel.in_thread(lambda: save(kernel.store))

    task = asyncio.create_task(now_and_then())
    try:
        yield
    finally:
        task.cancel()
        with shield():
            await kernel.in_thread(lambda: save(kernel.store))


class SavedHead:
    """An anchor that holds a journal to the saved head. Make it before the journal is read."""

    def __init__(self, location: str, *, accept: bool = False) -> None:
        """With `accept`, what was saved is set aside, and `keep` replaces it."""
        self._location, self._accept = location, accept
        self.board = ""
        self.saved: Saved | None = None
        self._last = Saved(0, b"")
        self.trouble: str | None = None
        try:
            self._known = {} if accept else _heads(remembered.read(_KIND, location))
        except (OSError, RuntimeError) as error:
            self._known, self.trouble = {}, _trouble(error)

    @property
    def replaced(self) -> str | None:
        """A remark, if this location has held another board."""
        others = [f"{board} at {head.cursor}" for board, head in self._known.items() if board != self.board]
        if not others:
            return None
        return (
            f"This location held another board before ({others[0]}), and now holds {self.board}. "
            "If it was replaced on purpose, run `tallyboard verify --accept`."
        )

    def feed(self, record: Record, fields: Mapping[str, Any]) -> None:
        if record.seq == 1:
            self.board = str(fields["data"].get("id"))
            self.saved = self._known.get(self.board)
        self._last = Saved(record.seq, record.hash)
        if self.saved and self.saved.seq == record.seq and self.saved != self._last:
            raise self._fault(
                record.seq, "it is not the event that was here before: the history differs from"
            )

    def finish(self, seq: int) -> None:
        if self.saved and self.saved.seq > seq:
            raise self._fault(seq + 1, "it is missing: the journal was cut short of")

    def keep(self) -> None:
        """Save the head of the journal that has just verified."""
        try:
            with remembered.changing(_KIND, self._location) as record:
                if self._accept:
                    record.clear()
                saved = _heads(record).get(self.board)
                # Another process may have moved it since, perhaps along another chain.
                if saved is None or saved == self.saved:
                    _put(record, self.board, self._last)
        except (OSError, RuntimeError) as error:
            self.trouble = _trouble(error)
            if self._accept:
                raise Refusal("unavailable", self.trouble) from None

    def _fault(self, seq: int, what: str) -> Refusal:
        cursor = self.saved.cursor if self.saved else ""
        return Refusal(
            "damaged",
            f"Event {seq}: {what} the saved head {cursor}. If you restored an older copy here on purpose, "
            "run `tallyboard verify --accept`. Otherwise compare with a backup, and restore from that.",
            {"seq": seq, "saved_head": cursor},
        )


def _trouble(error: Exception) -> str:
    return f"Heads cannot be saved ({error}). Set XDG_STATE_HOME to a folder that you can write in."
