"""`web`."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from tallyboard.board.workspace.locate import is_remote, locate
from tallyboard.fleet.program import PROGRAM
from tallyboard.kernel import Refusal
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent
from tallyboard.transports.cli.serve import DEFAULT_PORT, VARIABLES
from tallyboard.transports.web import server_file

_START_S = 60
_ANSWER_S = 15


def _usual_port() -> int:
    """Or any, where another board has that one."""
    with suppress(OSError), socket.create_server(("127.0.0.1", DEFAULT_PORT)):
        return DEFAULT_PORT
    return 0


async def _start(location: str, port: int | None) -> server_file.Server:
    log = server_file.folder(location) / "serve.log"
    port = _usual_port() if port is None else port
    # This server is for this machine alone, however `serve` is set up here.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("TALLYBOARD_TOKEN", VARIABLES))
    }
    with log.open("wb") as file:
        process = subprocess.Popen(
            [*PROGRAM, "serve", "--port", str(port)],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            # A database's URL may hold a password, which must not show in the list of processes.
            env=environment | {"TALLYBOARD_BOARD": location},
            start_new_session=True,
        )
    with suppress(TimeoutError):
        async with asyncio.timeout(_START_S):
            while process.poll() is None:
                if server := server_file.find(location):
                    # It is meant to outlive this process, which Popen would warn of.
                    process.returncode = 0
                    return server
                await asyncio.sleep(0.05)
    process.terminate()
    raise Refusal("unavailable", f"The server did not start. {_last_line(log)}")


def _last_line(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    return f"It said: {lines[-1]}" if lines else "Run `tallyboard serve` to see why."


def _mint(location: str, headers: dict[str, str]) -> dict[str, Any]:
    """At the first of a board's servers that can."""
    *others, last = location.split(",")
    for url in others:
        with suppress(Refusal):
            return _mint_at(url, location, headers)
    return _mint_at(last, location, headers)


def _mint_at(url: str, location: str, headers: dict[str, str]) -> dict[str, Any]:
    import httpx2

    from tallyboard.board.remote.http import refusal_of, trust

    try:
        # It follows no redirect, and shows no proxy a token or key in the clear.
        is_tls = url.startswith("https://")
        reply = httpx2.post(
            f"{url}/web/links", headers=headers, verify=trust(location), trust_env=is_tls, timeout=_ANSWER_S
        ).json()
        if not reply["ok"]:
            raise refusal_of(reply)
        if not reply["path"].startswith("/"):
            raise ValueError("no link in its reply")
        return {"url": url, "link": url + reply["path"], "expires_in_s": reply["expires_in_s"]}
    except (ValueError, LookupError, TypeError, httpx2.HTTPError) as error:
        raise Refusal(
            "unavailable", f"No Tallyboard answered at {url} ({error}). Check the address, or restart it."
        ) from None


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
            server = started = await _start(location, port)
        url, headers = server.url, headers or {server_file.KEY_HEADER: server.key}
    elif not token:
        raise Refusal("forbidden", "A board at a URL needs a token. Set TALLYBOARD_TOKEN.")
    minted = await asyncio.to_thread(_mint, url, headers)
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
