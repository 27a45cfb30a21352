"""An event in a few words, which follow its actor's name."""

import logging
from functools import cache
from typing import Any

from tallyboard.kernel import Event, clip
from tallyboard.kernel.rules import Rules
from tallyboard.projections.tasks.references import merged

log = logging.getLogger("tallyboard")

_CHARS = 1000


def sentence(rules: Rules, event: Event[Any]) -> str:
    """The type's name stands in where a plug-in is off, has no `describe`, or has a faulty one."""
    kind = rules.types.get(event.type)
    if kind is None or kind.describe is None:
        return event.type
    try:
        data = kind.upcast(event.v, event.data) if kind.upcast and event.v < kind.version else event.data
        words = kind.describe(merged(data, event.text))
        # This also refuses what is no text, and lone surrogates, which no reply can hold.
        if not str.encode(words):
            raise ValueError("it gave no words")
    except Exception:
        _log_once(event.type)
        return event.type
    return clip(words, _CHARS)


@cache
def _log_once(name: str) -> None:
    log.exception("The event type %s cannot describe its events", name)
