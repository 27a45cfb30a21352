"""Starting a server for the web board, and asking a server for a sign-in link."""

import asyncio
import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallyboard.fleet.admin import server_file
from tallyboard.fleet.program import PROGRAM
from tallyboard.kernel import Refusal

DEFAULT_PORT = 7437
# Not just TALLYBOARD_: Kubernetes sets TALLYBOARD_PORT for a service of that name.
VARIABLES = "TALLYBOARD_SERVE_"

_START_S = 60
_ANSWER_S = 15


def _free_port(last: Path) -> int:
    """A browser keeps its sign-in for one port, so the board's last comes first. Then the usual, or any."""
    ports = [DEFAULT_PORT]
    with suppress(OSError, ValueError):
        ports.insert(0, int(last.read_text()))
    for port in ports:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", port)):
            return port
    return 0


async def start(location: str, port: int | None) -> server_file.Server:
    log = server_file.folder(location) / "serve.log"
    last_port = log.with_name("port")
    port = _free_port(last_port) if port is None else port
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
                    last_port.write_text(server.url.rpartition(":")[2])
                    return server
                await asyncio.sleep(0.05)
    process.terminate()
    raise Refusal("unavailable", f"The server did not start. {_last_line(log)}")


def _last_line(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    return f"It said: {lines[-1]}" if lines else "Run `tallyboard serve` to see why."


def sign_in_link(location: str, headers: dict[str, str]) -> dict[str, Any]:
    """At the first of a board's servers that can."""
    *others, last = location.split(",")
    for url in others:
        with suppress(Refusal):
            return _link_from(url, location, headers)
    return _link_from(last, location, headers)


def _link_from(url: str, location: str, headers: dict[str, str]) -> dict[str, Any]:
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
