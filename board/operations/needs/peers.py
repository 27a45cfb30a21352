"""The other boards that have long taken no mail."""

from collections.abc import Iterator

from tallyboard.board.extension_points import NEEDS, Need
from tallyboard.kernel import Context, Topics
from tallyboard.projections.peers import queries

# A laptop that is shut for less is no news.
_OVERDUE_MS = 3_600_000


def _needs(ctx: Context, topics: Topics) -> Iterator[Need]:
    for peer in queries.current(ctx.view) if ctx.caller.scope.audits else ():
        for first in queries.outbox(ctx.view, peer.name, peer.delivered, 1):
            if ctx.wall_ms - first.at >= _OVERDUE_MS:
                text = (
                    f"{peer.queued - peer.delivered} envelope(s) are undelivered, the first for over an hour"
                )
                yield Need("peer", peer.name, first.id, first.seq, text, "tallyboard outbox", 3)


PROVIDES = (NEEDS.provide(_needs),)
