"""Agents' words, for a chat, a letter or a page of Markdown."""

import re

from tallyboard.board.render.terminal import safe

_LINE_CHARS = 300
# No escape works in every service, and some read mentions even in plain text. So whatever one of them
# would act on becomes a character that only looks like it.
_ALIKE = str.maketrans(
    "@<>[]*`~|#&_:\\.",
    "\uff20\u2039\u203a\uff3b\uff3d\u2217'\u223c\u2223\uff03\uff06\uff3f\u2236\u2216\u2024",
)
_ACTIVE = re.compile(r"[@<>\[\]*`~|\\]|#(?=\w)|&(?=#|\w+;)|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=\b[wW]{3})\.")


def inert(text: str, most_chars: int = _LINE_CHARS) -> str:
    """One line, in which no chat or mail program finds markup, a mention or a URL."""
    line = safe(" ".join(text.split()))
    line = line if len(line) <= most_chars else line[: most_chars - 1] + "…"
    return _ACTIVE.sub(lambda match: match[0].translate(_ALIKE), line)
