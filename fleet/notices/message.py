"""A notice: JSON for a command, with a title and a text that are safe to post anywhere."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from tallyboard.board.render.inert import inert

How = Literal["finished", "halted", "interrupted", "crashed"]

# Discord takes 2,000 characters with the title, and a push message 4 KiB.
_MOST_BYTES = 1700
_STATUS = "tallyboard status"


class Ending(TypedDict):
    """How a run of `work` or `supervise` ended."""

    # Endings with one key make one notice.
    key: str
    command: str
    how: How
    ok: bool
    text: str
    at: int


class Notice(TypedDict):
    board: str
    title: str
    text: str
    # Rows of the query `needs`: those that are new.
    needs: Sequence[dict[str, Any]]
    # How many things wait in all.
    waiting: int
    ended: Sequence[Ending]


def compose(board: str, needs: Sequence[dict[str, Any]], waiting: int, ended: Sequence[Ending]) -> Notice:
    """The title has no word of an agent's, since mail and ntfy put it in a header."""
    news = [f"{end['command']} {_verb(end)}" for end in ended[-1:]]
    if waiting:
        news.append("1 thing needs you" if waiting == 1 else f"{waiting} things need you")
    title = f"{inert(board, 60)}: {', and '.join(news)}"
    # Every line begins with our own word, so that none is a heading, a list or a slash command.
    parts = [f"{end['command']} {_verb(end)}. {inert(end['text'], 500)}".strip() for end in reversed(ended)]
    parts += map(_paragraph, needs)
    shown: list[str] = []
    room = _MOST_BYTES
    for part in parts:
        room -= len(part.encode()) + 2
        if room < 0 and shown:
            break
        shown.append(part)
    if rest := len(ended) + waiting - len(shown):
        shown.append(f"And {rest} more: {_STATUS}")
    return Notice(
        board=board, title=title, text="\n\n".join(shown), needs=needs, waiting=waiting, ended=ended
    )


def _verb(end: Ending) -> str:
    if end["how"] == "finished":
        return "has finished" if end["ok"] else "has finished, but not all went well"
    return "was interrupted" if end["how"] == "interrupted" else f"has {end['how']}"


def _paragraph(need: dict[str, Any]) -> str:
    # A command with a character changed would be the wrong one to paste.
    command = need["command"] if inert(need["command"]) == need["command"] else _STATUS
    return inert(f"{need['kind']} {need['id']}: {need['text']}") + f"\nRun: {command}"
