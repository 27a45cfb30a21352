"""`web`."""

import asyncio
import os
import sys

import click

from tallyboard.board.workspace.locate import is_remote, locate
from tallyboard.fleet.admin import local_server, server_file
from tallyboard.fleet.admin.local_server import DEFAULT_PORT
from tallyboard.kernel import Refusal
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent


def _open_browser(link: str) -> bool:
    # With no screen, Python would start a text browser, which uses up the link and cannot run the page.
    if sys.platform != "darwin" and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    import webbrowser

    return webbrowser.open(link)


@command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"For a server that has to be started. Default: {DEFAULT_PORT} if it is free, else any.",
)
async def web(run: Invocation, no_browser: bool, port: int | None) -> None:
    """Open the web board, with a one-time sign-in link. Starts the server if need be."""
    # The link signs in as the person.
    refuse_an_agent(run)
    url = location = locate(run.location, run.place)
    token, started = run.session().token, None
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    if not is_remote(location):
        # No server is started for a board that is missing, or a token that is bad.
        await run.ask("head")
        server = server_file.find(location)
        if server is None:
            server = started = await local_server.start(location, port)
        url, headers = server.url, headers or {server_file.KEY_HEADER: server.key}
    elif not token:
        raise Refusal("forbidden", "A board at a URL needs a token. Set TALLYBOARD_TOKEN.")
    minted = await asyncio.to_thread(local_server.sign_in_link, url, headers)
    url = minted["url"]
    opened = not no_browser and _open_browser(minted["link"])

    def for_people() -> None:
        if started is not None:
            output.line(f"Started a server on {url}. Stop it with `kill {started.pid}`.")
        if opened:
            output.line(f"Opened {url} in your browser. If nothing appears, add --no-browser.")
        else:
            output.line(f"Open this link. It signs you in once, within {minted['expires_in_s']} seconds:")
            output.line(minted["link"])

    run.show({"ok": True, **minted, "opened": opened, "started_pid": started and started.pid}, for_people)


COMMANDS = (web,)
