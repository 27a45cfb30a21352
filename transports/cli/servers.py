"""`serve`."""

import asyncio
import signal

import click

from tallyboard.board.files.locate import locate
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.mcp import tools_option
from tallyboard.transports.upkeep import logbook

DEFAULT_PORT = 7437


@command(fast_loop=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="A loopback address.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 for any."
)
@click.option("--open", "is_open", is_flag=True, help="Need no token: anyone on this machine is a planner.")
@tools_option
async def serve(run: Invocation, host: str, port: int, is_open: bool, tools: str) -> None:
    """Serve MCP, the tools, the events, the wake stream and the web board over HTTP."""
    from tallyboard.transports.http.server import bind, serving
    from tallyboard.transports.web.running import announced

    with logbook.recording("serve", run.location, run.place), bind(host, port) as listener:
        async with run.open_here("implied") as dispatcher:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            async with serving(dispatcher, listener, tool_set=tools, is_open=is_open) as url:
                with announced(locate(run.location, run.place), url):
                    run.show({"ok": True, "url": url}, f"Tallyboard is listening on {url}")
                    await stop.wait()


COMMANDS = (serve,)
