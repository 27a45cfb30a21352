"""What every reply says about the caller's claims."""

from tallyboard.board.extension_points import NOTICES
from tallyboard.board.protocol.replies import Notices
from tallyboard.board.render.reply import compact, maybe
from tallyboard.kernel import Context
from tallyboard.policies import leases as lease_rules
from tallyboard.projections import leases

_NAMED = 8
_NAME_THEIR_CLAIM = ("claim_task", "claim_paths")


def _notices(ctx: Context) -> Notices:
    # The caller may have given up on the call that won a claim, and not know of it.
    confirmed = [] if ctx.caller.operation in _NAME_THEIR_CLAIM else lease_rules.confirmed(ctx)
    lost = lease_rules.lost(ctx)
    if not (lost or confirmed):
        return {}
    held = filter(None, (leases.find(ctx.view, ctx.agent, resource) for resource in confirmed))
    holding = [name for lease in held for name in lease_rules.names(ctx, lease)]
    return compact(Notices(lost=maybe(lost[:_NAMED]), holding=maybe(holding[:_NAMED])))


PROVIDES = (NOTICES.provide(_notices),)
