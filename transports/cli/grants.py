"""`grant`, `revoke` and `grants`."""

import click

from tallyboard.policies.access import RIGHTS
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import Duration


@command()
@click.argument("name")
@click.option("--role", type=click.Choice(list(RIGHTS)), required=True, help="What its agents may do.")
@click.option("--topic", "topics", multiple=True, metavar="GLOB", help="a.b, a.* or a.**; may be repeated.")
@click.option("--ttl", type=Duration(), help="How long the token works, such as 8h. Default: until revoked.")
async def grant(run: Invocation, name: str, role: str, topics: tuple[str, ...], ttl: float | None) -> None:
    """Make a token and print it, this once. Granting NAME again replaces its token."""
    reply = await run.ask("grant", name=name, role=role, topics=topics, ttl_s=ttl)
    run.show(reply, reply["token"])


@command()
@click.argument("name")
async def revoke(run: Invocation, name: str) -> None:
    """End a grant's token, also on running servers and their open streams."""
    run.show(await run.ask("revoke", name=name), f"Revoked {name}.")


@command()
async def grants(run: Invocation) -> None:
    """List the grants."""
    reply = await run.ask("grants")
    rows = reply["grants"]
    columns = ("name", "role", "topics", "state", "expires_at")
    run.show(reply, (lambda: output.table(columns, rows)) if rows else "There are no grants.")


COMMANDS = (grant, revoke, grants)
