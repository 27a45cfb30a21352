"""Making automatic backups in a process of their own, which no command waits for."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallyboard.board.user_state import (
    backup_erasure,
    backups,
    detached,
    folders,
    saved_heads,
    state_files,
)
from tallyboard.board.user_state.backups import Series
from tallyboard.kernel import Refusal, journal, limits
from tallyboard.kernel.audit import copy_marks
from tallyboard.kernel.audit.backup import backup
from tallyboard.kernel.chain import Record
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.rules import Catalog
from tallyboard.kernel.storage import Store

# A board that is gone again by then, as in a test suite, costs next to nothing.
FIRST_DELAY_S = 2.0
PAUSE_S = 30.0
# A pause is at least this many times the work, so a large board is backed up less often.
_PAUSE_FACTOR = 10
_LONGEST_PAUSE_S = 3600
_SPARE_DISK_BYTES = 512 * limits.MIB
_PROGRAM = Path(__file__).with_name("backup_process.py")


def is_on(location: str) -> bool:
    """A database has backups of its own, and a team's board must not be copied to each machine."""
    return (
        os.environ.get("TALLYBOARD_BACKUPS") != "off"
        and saved_heads.is_folder(location)
        and not backups.holds(location)
    )


def request(store: Store) -> None:
    """See that a backup is on its way, unless the newest has everything. Never fails."""
    with suppress(OSError, Refusal):
        if not is_on(store.location):
            return
        with store.reading() as view:
            board, head = saved_heads.board_id(view), journal.head(view)
        series = Series.of(store.location, board)
        found = series.backups()
        if head.seq > 1 and not (found and found[-1].cursor == head.cursor):
            _start(store.location, board, series, found[-1].folder if found else str(series.folder))


def _start(location: str, board: str, series: Series, newest: str) -> None:
    for folder in (backups.root(), series.folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    variables = {"XDG_STATE_HOME": str(folders.state().parent.absolute())}
    detached.start(series.folder, [str(_PROGRAM), location, board, newest, str(_delay_s(series))], variables)


def _delay_s(series: Series) -> float:
    about = series.about()
    next_at = about.get("next_at")
    # With no backup left, as after erasing, only a failure is a reason to wait.
    if not isinstance(next_at, float) or not (series.backups() or about.get("trouble")):
        return FIRST_DELAY_S
    return min(max(FIRST_DELAY_S, next_at - time.time()), _LONGEST_PAUSE_S)


async def back_up(store: Store, board: str, catalog: Catalog, clock: Clock) -> bool:
    """Make one now, and say whether it worked. `doctor` tells why not."""
    series, began, trouble = Series.of(store.location, board), time.process_time(), None
    series.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    series.update(board=board, location=state_files.stored(store.location))
    try:
        for left in series.unfinished():
            backups.remove(left)
        _require_room(store.location, series.folder)
        copy = series.folder / ".new"
        # Held to the saved head, so that a board which has lost events pushes out no better backup.
        found = await backup(store, copy, catalog, [saved_heads.SavedHead(store), _SizeLimit(series)])
        series.add(copy, found.cursor, clock())
        # In case an erasure was cut short, or was another user's.
        backup_erasure.remove_copies(store, [series])
    except Refusal as refusal:
        trouble = refusal.message
    except OSError as error:
        trouble = f"{error.strerror}."
    except Exception as error:
        # Nobody sees this process's output, and the message could hold agents' text.
        trouble = f"It met a {type(error).__name__}."
    pause_s = max(PAUSE_S, _PAUSE_FACTOR * (time.process_time() - began))
    series.update(trouble=trouble, next_at=time.time() + pause_s)
    backups.prune()
    _tidy_others()
    return trouble is None


class _SizeLimit:
    """An anchor that counts the artifacts as they arrive, since those in a bucket take no room until then."""

    def __init__(self, series: Series) -> None:
        self._series, self._bytes, self._last = series, 0, ""

    def feed(self, record: Record, fields: Mapping[str, Any]) -> None:
        self.finish(record.seq)
        self._last = fields["data"].get("artifact", "")

    def finish(self, seq: int) -> None:
        for partial in self._series.unfinished() if self._last else ():
            with suppress(FileNotFoundError):
                self._bytes += (partial / "artifacts" / self._last).stat().st_size
        if self._bytes > backups.BOARD_BYTES:
            raise _too_large()


def _too_large() -> Refusal:
    return Refusal("too_large", f"The board is larger than {backups.BOARD_BYTES // limits.MIB} MiB.")


def _require_room(location: str, folder: Path) -> None:
    needed = backups.size(location)
    if needed > backups.BOARD_BYTES:
        raise _too_large()
    # The copy and its write-ahead log.
    if shutil.disk_usage(folder).free < 2 * needed + _SPARE_DISK_BYTES:
        raise Refusal("unavailable", "The state folder's disk is nearly full.")


def _tidy_others() -> None:
    """What killed processes left, and the empty folders of boards that are gone."""
    for series in backups.every_series():
        with suppress(OSError), copy_marks.locked(series.folder):
            for left in series.unfinished():
                copy_marks.remove_if_abandoned(left)
            if not series.backups() and not os.path.exists(
                state_files.as_path(series.about().get("location"))
            ):
                shutil.rmtree(series.folder)
