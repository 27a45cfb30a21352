"""Each board's head as this user last saw it, which shows when a journal has lost events.

Heads are kept by location and board id: a copy elsewhere is another board, and may well be older.
Each board also has a home, the location that it is worked on in. Once it has gone from there,
it is held to that head wherever it turns up.
"""

import os
import struct
import zlib
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from tallyboard.board.user_state import folders, state_files
from tallyboard.kernel import Refusal, chain, journal
from tallyboard.kernel.audit import copy_marks
from tallyboard.kernel.chain import Record
from tallyboard.kernel.storage import Store, View
from tallyboard.kernel.stores.sqlite.store import DATABASE

# A head that is further behind catches up over several saves, so that no command's exit is slow.
STEP_EVENTS = 50_000
ACCEPTING = "Accepting drops the evidence of the loss."

_KIND = "heads"
_HOMES = "homes"
_BOARDS_PER_LOCATION = 32
_HEAD = struct.Struct(">Q32s")
_CHECKSUM_BYTES = 4
_LINKS = "SELECT CAST(body AS BLOB) FROM journal WHERE seq > ? AND seq <= ? ORDER BY seq"


class Saved(NamedTuple):
    seq: int
    hash: bytes

    @property
    def cursor(self) -> str:
        return chain.cursor(self.seq, self.hash)


def _last_commit_path(location: str, board: str) -> Path:
    return folders.state() / "heads" / f"{state_files.key(location)}-{state_files.key(board)}.last"


def _with_checksum(head: bytes) -> bytes:
    return head + zlib.crc32(head).to_bytes(_CHECKSUM_BYTES)


def _unpacked(data: bytes) -> Saved | None:
    """A read may meet a write that is half done."""
    head = data[: _HEAD.size]
    return Saved(*_HEAD.unpack(head)) if data == _with_checksum(head) else None


def _last_commit(location: str, board: str) -> Saved | None:
    with suppress(FileNotFoundError):
        return _unpacked(_last_commit_path(location, board).read_bytes())
    return None


def _clear_last_commits(location: str) -> None:
    """In place, since running processes have the files open."""
    for path in (folders.state() / "heads").glob(f"{state_files.key(location)}-*.last"):
        os.truncate(path, 0)


class LastCommit:
    """The head after this user's last commit, which covers what a killed process had no time to save.

    It is written in place and never synced, so it costs a microsecond and can only lag behind the board.
    Where the state folder cannot be written, it does nothing.
    """

    def __init__(self, location: str, board: str) -> None:
        self._fd: int | None = None
        with suppress(OSError):
            path = _last_commit_path(location, board)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def read(self) -> Saved | None:
        with suppress(OSError):
            if self._fd is not None:
                return _unpacked(os.pread(self._fd, _HEAD.size + _CHECKSUM_BYTES, 0))
        return None

    def write(self, head: chain.Head) -> None:
        with suppress(OSError):
            if self._fd is not None:
                os.pwrite(self._fd, _with_checksum(_HEAD.pack(head.seq, head.hash)), 0)

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)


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
    for other in _heads(record):
        record[other]["replaced"] = True
    record[board] = {"seq": head.seq, "hash": head.hash.hex()}


def board_id(view: View) -> str:
    """From the journal, since projections may be damaged."""
    first = journal.event(view, 1)
    if first is None:
        raise chain.damaged("The journal has no first event")
    return str(first.data.get("id"))


def is_folder(location: str) -> bool:
    return os.path.isabs(location)


def _saved_at(location: str, board: str) -> list[Saved]:
    found = (_heads(state_files.read(_KIND, location)).get(board), _last_commit(location, board))
    return sorted(set(filter(None, found)))


def boards_at(location: str) -> dict[str, Saved]:
    """The last known head of each board that has been there."""
    with suppress(OSError):
        return {
            board: max([head, *_saved_at(location, board)])
            for board, head in _heads(state_files.read(_KIND, location)).items()
        }
    return {}


def home(board: str) -> str | None:
    found = state_files.read(_HOMES, board).get("location")
    return None if found is None else state_files.as_path(found)


def is_at(location: str, board: str) -> bool:
    """As far as can be told without opening it. A database is taken to be still there."""
    record = state_files.read(_KIND, location)
    if board not in _heads(record) or record[board].get("replaced"):
        return False
    return not is_folder(location) or os.path.exists(os.path.join(location, DATABASE))


def settle(location: str, board: str, *, has_written: bool) -> bool:
    """Whether this is the board's home. It becomes so if the board has none, or has left it for here."""
    with suppress(OSError):
        known = home(board)
        if known is None or (known != location and has_written and not is_at(known, board)):
            with state_files.changing(_HOMES, board) as record:
                record["location"] = state_files.stored(known := location)
        return known == location
    return False


def _moved_from(view: View, location: str, board: str) -> str | None:
    old = home(board)
    if old is None or not is_folder(location) or is_at(old, board):
        return None
    # A copy that was made on purpose may be older, unless it is the one that moved or stands in for it.
    if copy_marks.was_made_at(view, location):
        return None
    is_another_copy = copy_marks.is_copy(view) and not copy_marks.was_made_at(view, old)
    is_a_projects_board = os.path.basename(location) in ("tallyboard", ".tallyboard")
    return None if is_another_copy and not is_a_projects_board else old


def expected(view: View, location: str, board: str) -> list[Saved]:
    """The events that the journal must have, oldest first. A snapshot from before this call may lack them."""
    found = _saved_at(location, board)
    if not found and (old := _moved_from(view, location, board)):
        return _saved_at(old, board)
    return found


def is_in(view: View, head: Saved) -> bool:
    return journal.hash_at(view, head.seq) == head.hash


def save(store: Store) -> Saved | None:
    """Gives the saved head. Never fails: the home folder may be unusable, and the board damaged."""
    # The snapshot is taken under the lock, so it is never older than what another process saved.
    with suppress(Exception), state_files.changing(_KIND, store.location) as record, store.reading() as view:
        board, head = board_id(view), journal.head(view)
        saved = _heads(record).get(board)
        if saved is None:
            # A head of its own would free a moved board from the one that it falls short of.
            if not all(is_in(view, one) for one in expected(view, store.location, board)):
                return None
            saved = Saved(head.seq, head.hash)
        _put(record, board, saved := _followed(view, saved))
        return saved
    return None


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


def accept(location: str, board: str, head: Saved) -> None:
    """Forget what was saved at this location, and take this head."""
    with state_files.changing(_KIND, location) as record:
        record.clear()
        _put(record, board, head)
        _clear_last_commits(location)


class SavedHead:
    """An anchor that holds a journal to the saved head. Make it before the journal is read."""

    def __init__(self, store: Store, *, accept: bool = False) -> None:
        """With `accept`, what was saved is set aside, and `keep` replaces it."""
        self._location, self._accept = store.location, accept
        self.board = ""
        self._due: list[Saved] = []
        self._known: dict[str, Saved] = {}
        self._last = Saved(0, b"")
        self.trouble: str | None = None
        try:
            # The check of the chain says better what is wrong with a first event.
            with suppress(Refusal), store.reading() as view:
                if not accept:
                    self._known = _heads(state_files.read(_KIND, store.location))
                    self._due = expected(view, store.location, board_id(view))
        except OSError as error:
            self.trouble = _trouble(error)
        self.saved = max(self._due, default=None)

    @property
    def replaced(self) -> str | None:
        """A remark, if this location has held another board."""
        others = [f"{board} at {head.cursor}" for board, head in self._known.items() if board != self.board]
        if not others:
            return None
        return (
            f"This location held another board before ({others[0]}), and now holds {self.board}. "
            "`tallyboard restore` brings back a board that was lost. If it was replaced on purpose, run "
            "`tallyboard verify --accept`, which drops the evidence of it."
        )

    def feed(self, record: Record, fields: Mapping[str, Any]) -> None:
        if record.seq == 1:
            self.board = str(fields["data"].get("id"))
        self._last = Saved(record.seq, record.hash)
        for saved in self._due:
            if saved.seq == record.seq and saved != self._last:
                raise self._fault(
                    record.seq, "it is not the event that was here before: the history differs from"
                )

    def finish(self, seq: int) -> None:
        if self.saved and self.saved.seq > seq:
            raise self._fault(seq + 1, "it is missing: the journal was cut short of")

    def keep(self) -> None:
        """Save the head of the journal that has just verified."""
        try:
            if self._accept:
                accept(self._location, self.board, self._last)
                return
            with state_files.changing(_KIND, self._location) as record:
                saved = _heads(record).get(self.board)
                # Another process may have moved it since, perhaps along another chain.
                if saved is None or saved in self._due:
                    _put(record, self.board, self._last)
        except OSError as error:
            self.trouble = _trouble(error)
            if self._accept:
                raise Refusal("unavailable", self.trouble) from None

    def _fault(self, seq: int, what: str) -> Refusal:
        cursor = self.saved.cursor if self.saved else ""
        return Refusal(
            "damaged",
            f"Event {seq}: {what} the saved head {cursor}. Restore a backup that has more, or go on from "
            f"here with `tallyboard verify --accept`. {ACCEPTING}",
            {"seq": seq, "saved_head": cursor},
        )


def _trouble(error: Exception) -> str:
    return f"Heads cannot be saved ({error}). Set XDG_STATE_HOME to a folder that you can write in."
