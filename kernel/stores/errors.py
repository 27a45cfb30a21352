"""What to tell a user when the place that holds the board fails."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from tallyboard.kernel import limits
from tallyboard.kernel.refusal import Refusal


def busy(location: str) -> Refusal:
    return Refusal(
        "busy",
        f"Another process has held the write lock of {location} for over {limits.LOCK_WAIT_S} s, and "
        "nothing was written. Try again, as it may be importing or rebuilding. "
        "If this lasts, resume or end the process that is frozen.",
    )


def no_answer(location: str, seconds: float) -> Refusal:
    return Refusal(
        "unavailable",
        f"The board at {location} gave no answer in {seconds:.0f} s, and nothing was written. "
        "Check its server or disk, then try again.",
    )


def outcome_unknown(cause: object) -> Refusal:
    return Refusal(
        "outcome_unknown",
        f"The commit failed midway ({cause}), so the write may or may not have happened. "
        "Check the board's disk or connection, then retry with the same key.",
    )


def replaced(location: str) -> Refusal:
    return Refusal(
        "unavailable", f"The board at {location} was removed or replaced while in use. Restart this process."
    )


def disk_full(location: str) -> Refusal:
    return Refusal(
        "unavailable",
        f"The disk that holds {location} is full, and nothing was written. Free some space, then try again.",
    )


def no_scratch(cause: object) -> Refusal:
    return Refusal(
        "unavailable",
        f"Cannot replay the journal in the temporary folder ({cause}). Free space, or set TMPDIR.",
    )


def read_only(location: str) -> Refusal:
    return Refusal(
        "unavailable",
        f"{location} is read-only or closed to this user, and nothing was written. "
        "Give this user permission to write there, or name another board with --board.",
    )


def from_os(error: OSError, location: str) -> Refusal:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return disk_full(location)
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return read_only(location)
    if error.errno in (errno.ENOTDIR, errno.EEXIST):
        return Refusal("invalid", f"{location} is not a folder. Give --board the folder of a board.")
    if error.errno == errno.ELOOP:
        return Refusal("invalid", f"{location} is a loop of symbolic links. Give --board a folder.")
    return Refusal("unavailable", f"Cannot use {location}: {error.strerror}. Fix that, then try again.")


@contextmanager
def after(done: str) -> Iterator[None]:
    """A block that follows a commit, so its failure must not say that nothing was written."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code not in ("unavailable", "busy"):
            raise
        raise Refusal(refusal.code, f"{done} {cause_of(refusal)}") from refusal


def cause_of(refusal: Refusal) -> str:
    return refusal.message.replace(", and nothing was written", "")
