"""`agents`."""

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


COMMANDS = (agents,)
