"""Each command is a new process, so what its agent has read is kept in the user's state folder."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from tallyboard.board.protocol import reads
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.reads import Reads
from tallyboard.board.protocol.session import LATELY_MS, Session
from tallyboard.board.user_state import state_files
from tallyboard.kernel import limits

_KIND = "reads"
# Every such command loads the whole file.
_AGENTS = 32
_CONCERNED = reads.OPERATIONS | {"link_state", "review", "verdict"}


@asynccontextmanager
async def carried_over(board: Gateway, session: Session, operation: str, now_ms: int) -> AsyncIterator[None]:
    """Lists are not carried over, since scripts run them. Nor is what came before a long silence."""
    if operation not in _CONCERNED:
        yield
        return
    place, saved = f"{await board.identity()} {session.token_sha256}", {}
    with suppress(OSError):
        saved = state_files.read(_KIND, place)
    before = _recent(saved, now_ms)
    session.reads = Reads.holding(before)
    yield
    for agent, read in session.reads.opened().items():
        known = before.get(agent, {})
        if agent != session.generated_name and (
            news := {name: n for name, n in read.items() if known.get(name) != n}
        ):
            with suppress(OSError):
                _save(place, agent, news, now_ms)


def _save(place: str, agent: str, news: dict[str, int], now_ms: int) -> None:
    """Adds to what is there now, since another command may have saved meanwhile."""
    with state_files.changing(_KIND, place) as saved:
        earlier = _recent(saved, now_ms).get(agent, {})
        read = [*(one for one in earlier.items() if one[0] not in news), *news.items()]
        saved.pop(agent, None)
        saved[agent] = {"at_ms": now_ms, "read": dict(read[-limits.READS_REMEMBERED :])}
        for oldest in list(saved)[:-_AGENTS]:
            del saved[oldest]


def _recent(saved: dict[str, Any], now_ms: int) -> dict[str, dict[str, int]]:
    return {agent: one["read"] for agent, one in saved.items() if abs(now_ms - one["at_ms"]) < LATELY_MS}
