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
    help=f"For a server that has to be started. Default: its last, {DEFAULT_PORT} or any that is free.",
)
async def web(run: Invocation, no_browser: bool, port: int | None) -> None:
    """Open the web board, with a one-time sign-in link. Starts the server if need be.

    \f
    The command proves that it is the server's own user with a key from an owner-only file in your state
    folder. The routes for signing in are:

    - `POST /web/links`, with a token, gives `path` (the link without the server's URL) and `expires_in_s`.
    - `GET /web/enter?code=` is the link. It sets the cookie, and leads to `/#key=KEY`.
    - `POST /web/session` signs in with a token, sets the cookie and gives `key`. `DELETE /web/session`
      signs out.
    - `/` and `/static/` hold nothing of the board. `/` has status 401 until you sign in.

    The page keeps the key in `localStorage`, and sends it as the header `Tallyboard-Page-Key`. The cookie
    is `HttpOnly`, `SameSite=Strict` and, over HTTPS, `Secure`. A write must come from the page's own
    origin, and `/mcp` takes no sign-in. Browsers with Trusted Types make no markup from strings. The page
    needs CSS `light-dark()` and `Map.groupBy`. It follows the wake stream, and also reads the board every
    10 seconds, since renewals wake nobody. It verifies 10,000 events to a request.

    A diff lists 500 files and 100 commits. It shows 4,000 lines, 500 of each file and 10,000 of one that you
    open, and 1,000 characters of a line. It names what it cut, and spells out control characters. Git
    makes it without the repository's configuration and attributes, so it runs no diff or merge driver, and
    may show a conflict that one would resolve. Running output is the last 64 KiB of each stream, without
    terminal escapes or credentials, from a `work` of the server's own account.

    A sign-in is a file under `servers/` in the server's state folder. Where that cannot be written, it ends
    with the process. Bodies of over 100,000 characters are shown only as written.

    Its keys are `1` to `9`, `r`, `q`, `s`, `g` and `o` for the views; `j`, `k` and `Enter` for rows; `/` to
    filter; `n` for a new task and `m` for mail;
    `Ctrl`+`Enter` to send a form and `Esc` to close it, which keeps its text; and `[`,
    `]` and `l` for one event back, one on, and live.
    """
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
