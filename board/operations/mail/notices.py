"""What other replies say about mail."""

from tallyboard.board.extension_points import HEALTH, NOTICES
from tallyboard.board.protocol.replies import Notices
from tallyboard.board.render.reply import compact, maybe
from tallyboard.kernel import Context
from tallyboard.projections import threads
from tallyboard.projections.mail import queries


def _notice(ctx: Context) -> Notices:
    return compact(Notices(mail=maybe(queries.unread(ctx.view, ctx.agent) or None)))


PROVIDES = (
    HEALTH.provide(
        lambda ctx, topics: (
            {"paused_threads": threads.count_paused(ctx.view)} if ctx.caller.scope.audits else {}
        )
    ),
    NOTICES.provide(_notice),
)
