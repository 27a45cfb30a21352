"""The end of what a runner's command has printed so far."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypedDict

from tallyboard.fleet.runner import slot_names, transcript
from tallyboard.kernel import limits

TAIL_BYTES = 64 * limits.KIB

_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Stream(TypedDict):
    name: str
    text: str
    # Of the whole, and whether its start is left out.
    bytes: int
    cut: bool


def read(boards: Sequence[str], agent: str, fences: Sequence[int]) -> list[Stream] | None:
    """Of the first of those claims that has any. None if no runner of this account has it."""
    for board in boards:
        for fence in fences:
            with suppress(OSError), _folder(board, agent, fence) as folder:
                found = (_stream(folder, name) for name in transcript.STREAMS)
                if streams := [stream for stream in found if stream]:
                    return streams
    return None


@contextmanager
def _folder(board: str, agent: str, fence: int) -> Iterator[int]:
    """The agent's name only picks among the folders that are there. The command could put a link in any."""
    with ExitStack() as held:

        def enter(name: str, within: int | None) -> int:
            folder = os.open(name, _NO_LINK | os.O_DIRECTORY, dir_fd=within)
            held.callback(os.close, folder)
            return folder

        slots = enter(str(slot_names.folder_of(board)), None)
        if slot_names.stem_of(agent) not in os.listdir(slots):
            raise FileNotFoundError
        yield enter(f"{fence:d}", enter(slot_names.stem_of(agent), slots))


def _stream(folder: int, name: str) -> Stream | None:
    # A coding agent's JSON is also there as text.
    for file_name in (name + transcript.AS_TEXT, name):
        with suppress(OSError), ExitStack() as held:
            held.callback(os.close, file := os.open(file_name, _NO_LINK, dir_fd=folder))
            status = os.fstat(file)
            if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
                text, is_cut = transcript.end_of(file, status.st_size, TAIL_BYTES)
                return Stream(name=name, text=text, bytes=status.st_size, cut=is_cut)
    return None
