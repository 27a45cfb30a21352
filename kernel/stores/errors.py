"""What to tell a user when the place that holds the board fails."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from tallyboard.kernel import limits
from tallyboard.kernel.refusal import MAYBE_WRITTEN, NOTHING_WRITTEN, Refusal, Remedy

_FAILURES = ("unavailable", "busy")
_NAME_A_FOLDER = Remedy("Name the folder of a board.", shell="Give --board the folder of a board.")


def busy(location: str) -> Refusal:
    return Refusal(
        "busy",
        f"Another process has held the write lock of {location} for over {limits.LOCK_WAIT_S} s.",
        remedy="Try again, as it may be importing or rebuilding. "
        "If this lasts, resume or end the process that is frozen.",
    )


def no_answer(location: str, seconds: float) -> Refusal:
    return Refusal(
        "unavailable",
        f"The board at {location} gave no answer in {seconds:.0f} s.",
        remedy="Check its server or disk, then try again.",
    )


def outcome_unknown(cause: object) -> Refusal:
    check = "Check the board's disk or connection, then"
    return Refusal(
        "outcome_unknown",
        f"The commit failed midway ({cause}).",
        effect=MAYBE_WRITTEN,
        remedy=Remedy(
            f"{check} retry with the same key.",
            shell=f"{check} look at the board before you try again.",
            page=f"{check} try again.",
        ),
    )


def replaced(location: str) -> Refusal:
    return Refusal(
        "unavailable",
        f"The board at {location} was removed or replaced while in use.",
        remedy=Remedy("Restart this process.", page="Restart the server."),
    )


def disk_full(location: str) -> Refusal:
    return Refusal(
        "unavailable", f"The disk that holds {location} is full.", remedy="Free some space, then try again."
    )


def no_scratch(cause: object) -> Refusal:
    return Refusal(
        "unavailable",
        f"Cannot replay the journal in the temporary folder ({cause}).",
        remedy="Free space, or set TMPDIR.",
    )


def read_only(location: str) -> Refusal:
    permit = "Give this user permission to write there"
    return Refusal(
        "unavailable",
        f"{location} is read-only or closed to this user.",
        remedy=Remedy(
            f"{permit}.",
            shell=f"{permit}, or name another board with --board. In an agent's sandbox, use the board's "
            "MCP tools, or have the user make that folder writable (Codex: --add-dir).",
        ),
    )


def from_os(error: OSError, location: str) -> Refusal:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return disk_full(location)
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return read_only(location)
    if error.errno in (errno.ENOTDIR, errno.EEXIST):
        return Refusal("invalid", f"{location} is not a folder.", remedy=_NAME_A_FOLDER)
    if error.errno == errno.ELOOP:
        return Refusal("invalid", f"{location} is a loop of symbolic links.", remedy=_NAME_A_FOLDER)
    return Refusal(
        "unavailable", f"Cannot use {location}: {error.strerror}.", remedy="Fix that, then try again."
    )


def note_unwritten(refusal: Refusal) -> None:
    """For the write path, which alone knows that a store's failure came before any commit."""
    if refusal.code in _FAILURES and not refusal.effect:
        refusal.effect = NOTHING_WRITTEN


@contextmanager
def after(done: str) -> Iterator[None]:
    """A block that follows a commit, so its failure says what was `done`."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code not in _FAILURES:
            raise
        raise refusal.replace(effect=done) from refusal
