"""What follows from the grant that an agent's name belongs to."""

from tallyboard.kernel import Context
from tallyboard.projections import agents


def voter(ctx: Context, agent: str) -> str:
    """All names under one grant are one voter, since whoever has the token can make up more."""
    owner = (ctx.caller.grant,) if agent == ctx.agent else agents.owner(ctx.view, agent)
    return f"grant:{owner[0]}" if owner and owner[0] else f"agent:{agent}"
