"""The checks of `doctor` for a board behind a server. They need no more than a reader's token."""

import shlex
import stat
from collections.abc import AsyncIterator

import httpx2

from tallyboard.board.protocol.session import local_session
from tallyboard.board.remote.client import open_remote
from tallyboard.board.remote.http import client
from tallyboard.board.remote.server_list import survey
from tallyboard.board.workspace import remote_config
from tallyboard.fleet.admin.doctor.check import Finding, Subject
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.refusal import quote

INSTALL = "TALLYBOARD_TOKEN=TOKEN tallyboard install --board URL"

_ANSWER_S = 10


async def examine(subject: Subject) -> AsyncIterator[Finding]:
    location = subject.location
    try:
        session = local_session("cli", subject.place, location, operator=True)
        if "," in location:
            await survey(location, session, subject.place)
        async with open_remote(location, subject.place, system_clock) as remote:
            answer = await remote.call(session, "head", {})
        if answer.refusal is not None:
            raise answer.refusal
    except Refusal as refusal:
        fix = f"curl {location.split(',')[0]}/readyz" if refusal.code in ("unavailable", "busy") else INSTALL
        yield Finding("board", "fail", refusal.for_shell(), fix)
    else:
        yield Finding(
            "board", "ok", f"{quote((await answer.data())['name'])} at {location} takes your token."
        )
        for url in location.split(","):
            yield await _server(url, location)
    if (
        remote_config.saved_at(location)
        and stat.S_IMODE((path := remote_config.settings_path()).stat().st_mode) & 0o077
    ):
        yield Finding("token", "warn", f"Others may read {path}.", f"chmod 600 {shlex.quote(str(path))}")
    yield Finding(
        "chain", "skip", "Run `tallyboard doctor` where the server runs, or `verify` as an auditor."
    )


async def _server(url: str, location: str) -> Finding:
    try:
        async with client(location, timeout=_ANSWER_S) as web:
            status = (await web.get(f"{url}/readyz")).status_code
    except httpx2.HTTPError:
        # Another has answered.
        return Finding("server", "warn", f"{url} cannot be reached.", f"curl {url}/readyz")
    if status == 200:
        return Finding("server", "ok", f"{url} is ready for writes.")
    said = f"{url}/readyz answers {status}. Run `tallyboard doctor` where the server runs."
    return Finding(
        "server", "fail" if status == 503 and url == location else "warn", said, f"curl {url}/readyz"
    )
