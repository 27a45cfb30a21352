"""Evidence must exist: what is given as an entry's address has to name one."""

import re
from collections.abc import Sequence

from tallyboard.kernel import Context, Refusal
from tallyboard.kernel.refusal import quote
from tallyboard.policies import entries
from tallyboard.projections.entries.queries import Version

# `src/api/a.py:12` reads like an address too, and the board cannot see its caller's files.
_FILE = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,9}([:#][\w:-]{1,200})*$")


def resolve(ctx: Context, texts: Sequence[str], remedy: str) -> list[Version | None]:
    """The version that each names, or None for a file, a URL or a remark."""
    found = [entries.cited(ctx, text) for text in texts]
    for text, version in zip(texts, found, strict=True):
        if version is None and entries.recognise(ctx, text) and not _FILE.search(text):
            raise Refusal(
                "not_found",
                f"There is no entry {quote(text)}, so it is no evidence. {remedy} "
                "If it is a path, begin it with ./",
            )
    return found
