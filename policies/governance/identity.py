"""What follows from the grant that an agent's name belongs to."""

from tallyboard.kernel import Context, Topics
from tallyboard.kernel.scope import ALL_TOPICS
from tallyboard.projections import agents, grants


def voter(ctx: Context, agent: str) -> str:
    """All names under one grant are one voter, since whoever has the token can make up more."""
    owner = (ctx.caller.grant,) if agent == ctx.agent else agents.owner(ctx.view, agent)
    return f"grant:{owner[0]}" if owner and owner[0] else f"agent:{agent}"


def agent_topics(ctx: Context, agent: str) -> Topics:
    owner = agents.owner(ctx.view, agent)
    grant = grants.named(ctx.view, owner[0]) if owner and owner[0] else None
    return grant.topics if grant else ALL_TOPICS
