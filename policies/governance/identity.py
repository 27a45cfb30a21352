"""What follows from the grant that an agent's name belongs to."""

from collections.abc import Iterable

from tallyboard.kernel import Context, journal
from tallyboard.policies.access import OPERATOR
from tallyboard.projections import agents


def voter(ctx: Context, agent: str) -> str:
    """All names under one grant are one voter, since whoever has the token can make up more."""
    owner = (ctx.caller.grant,) if agent == ctx.agent else agents.owner(ctx.view, agent)
    return f"grant:{owner[0]}" if owner and owner[0] else f"agent:{agent}"


def is_own(ctx: Context, actor: str, seq: int) -> bool:
    """Whether what `actor` did in event `seq` is the caller's work, under any of its names."""
    if actor == ctx.agent or ctx.caller.grant is None:
        return actor == ctx.agent
    if actor != OPERATOR:
        return agents.owner(ctx.view, actor) == (ctx.caller.grant,)
    # That name belongs to no grant, and every operator's token may use it.
    event = journal.event(ctx.view, seq)
    return event is not None and event.grant == ctx.caller.grant


def shares_process(ctx: Context, authors: Iterable[str]) -> bool:
    """Without tokens, this is the only sign that two names may be one agent."""
    others = (author for author in authors if author != ctx.agent)
    return ctx.caller.grant is None and any(author in ctx.caller.process_names for author in others)
