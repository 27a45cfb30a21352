"""`agents` and `brief`."""

import click

from tallyboard.kernel import limits
from tallyboard.transports.cli import options, output
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@options.at_option
async def agents(run: Invocation, at: str | None) -> None:
    """List the agents, when each was last seen, and what it holds."""
    reply = await run.ask_all("status", view="agents", at=at)
    rows = reply["agents"]
    columns = ("agent", "state", "seen_s", "host", "grant", "record", "holds", "paths", "expires_in_s")
    if not run.as_json:
        options.announce(reply)
    run.show(reply, (lambda: output.table(columns, rows)) if rows else "No agent has joined yet.")


@command()
@click.option(
    "--agent",
    help="Only look at this agent's, with its token if any. Default: TALLYBOARD_AGENT, else the operator's.",
)
@click.option("--budget", "budget_tokens", type=int, help=f"In tokens. Default: {limits.BRIEF_TOKENS}.")
async def brief(run: Invocation, agent: str | None, budget_tokens: int | None) -> None:
    """Print what `join` tells an agent: the goal, claims, progress and decisions."""
    session = run.session()
    session.operator = not (agent or session.default_name)
    name, arguments = "brief" if agent else "join", {"agent": agent, "budget_tokens": budget_tokens}
    async with run.reach() as board:
        reply, refusal = await run.call(board, session, name, arguments, "data" if run.as_json else "text")
    if refusal is not None:
        raise refusal
    if run.as_json:
        output.json(reply)
    else:
        output.block(reply["text"])


COMMANDS = (agents, brief)
