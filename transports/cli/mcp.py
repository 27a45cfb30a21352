"""`mcp`."""

import click

from tallyboard.transports.cli.invocation import Invocation, command

tools_option = click.option(
    "--tools",
    type=click.Choice(["all", "store", "worker"]),
    default="all",
    show_default=True,
    help="Which tools MCP offers. Fewer cost a model fewer tokens.",
)


@command()
@tools_option
async def mcp(run: Invocation, tools: str) -> None:
    """Serve one MCP client on standard input and output."""
    from tallyboard.transports.mcp.stdio import serve_stdio

    session = run.session(operator=False, via="mcp-stdio")
    async with run.open("implied") as dispatcher:
        await serve_stdio(dispatcher, session, tools)
