"""An open board, serving connections: agents' MCP, their clients' hooks, and commands.

Nothing here may ask the process whose call it is. The folder and the variables come with each connection.
"""

import asyncio
import json
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from tallyboard.board.concurrency import own_file_threads
from tallyboard.board.connect import connect
from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session, local_session
from tallyboard.board.workspace import remote_config
from tallyboard.board.workspace.git import CALLERS_VARIABLES, find_checkout
from tallyboard.board.workspace.locate import Place, is_remote, locate
from tallyboard.fleet.admin import log
from tallyboard.fleet.clients.hooks import delivery_state, seats, socket_client, standalone
from tallyboard.fleet.clients.hooks.dialects import Request
from tallyboard.fleet.clients.hooks.handler import HookHandler
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.stores.sqlite.store import DATABASE
from tallyboard.transports.shared import agent, commands, wire
from tallyboard.transports.shared.link import Link, decline
from tallyboard.transports.shared.plug_ins import PlugIns

logger = logging.getLogger("tallyboard")

# Missing such a file, libpq may connect all the same, and check less.
_RELATIVE_FILE = re.compile(r"[?&](passfile|ssl(cert|key|rootcert|crl|crldir))=(?!/|%2[Ff]|system(&|$))")


class Host:
    def __init__(self, board: Gateway, location: str, clock: Clock, hooks_at: str = "") -> None:
        # The socket on which its agents' hooks reach it.
        self.hooks_at = hooks_at
        self._board, self._location, self._clock = board, location, clock
        self._file = self._file_id()
        self._identity = ""
        self._plug_ins = PlugIns()
        # By their seats' names.
        self._seated: dict[str, agent.Connection] = {}
        # For the first agent.
        self.warning: str | None = None

    async def is_outdated(self) -> bool:
        """Whether a new process would have another board, as after `restore`, or other code."""
        if self._plug_ins.have_changed():
            return True
        with suppress(Refusal):
            identity = await self._board.identity()
            self._identity = self._identity or identity
            return (self._file, self._identity) != (self._file_id(), identity)
        return self._file != self._file_id()

    def _file_id(self) -> int | None:
        """For a server, that of the user's setting, which has the certificate that it is trusted by."""
        with suppress(OSError):
            if is_remote(self._location):
                return remote_config.settings_path().stat().st_mtime_ns
            return os.stat(os.path.join(self._location, DATABASE)).st_ino
        return None

    async def serve(self, greeting: dict[str, Any], link: Link) -> None:
        """In a task of the connection's own."""
        try:
            if "wants" not in greeting:
                await self._answer(greeting, link)
                return
            CALLERS_VARIABLES.set(greeting["variables"])
            with own_file_threads():
                await self._serve(greeting, link)
        except Exception:
            logger.exception("a connection failed")

    async def _serve(self, greeting: dict[str, Any], link: Link) -> None:
        wants = greeting["wants"]
        if (place := self._place_of(greeting)) is None:
            decline(link)
        elif wants == "mcp":
            await self._serve_newcomer(greeting, place, link)
        elif wants == "call":
            await self._call(place, link)
        elif wants == "hook":
            await self._answer_seatless(greeting, place, link)

    def _place_of(self, greeting: dict[str, Any]) -> Place | None:
        """None if the caller means another board."""
        with suppress(Refusal, OSError):
            place = _place(greeting)
            if locate(greeting["board"], place) == self._location:
                return place
        return None

    def _session(self, via: str, greeting: dict[str, Any], place: Place) -> Session:
        session = local_session(via, place, self._location, variables=greeting["variables"])
        # Agents on other connections are no more its own than those of other processes.
        session.last_seen_in_process = {}
        return session

    async def _serve_newcomer(self, greeting: dict[str, Any], place: Place, link: Link) -> None:
        try:
            session = self._session("mcp-stdio", greeting, place)
            if not greeting["resumes"]:
                await self._board.tools(session, greeting["tools"])
        except Refusal:
            decline(link)
        else:
            await self.serve_agent(greeting, session, link)

    async def serve_agent(self, greeting: dict[str, Any], session: Session, link: Link) -> None:
        """One `tallyboard mcp`, whether that is another process or this one."""
        session.generated_name, session.keeps_alive = greeting["generated_name"], True
        seat, variables = greeting["seat"], greeting["variables"]
        handler = HookHandler(self._board, session, self._clock, greeting["client"], variables)
        connection = agent.Connection(self._board, session, handler, link, self._clock)
        await connection.recall(greeting["kept"])
        welcome = {"location": self._location, "warning": self.warning, "hooks_at": self.hooks_at}
        link.send(wire.line(wire.WELCOME, welcome))
        self.warning = None
        self._seated[seat] = connection
        try:
            await connection.serve(greeting["tools"], greeting["channel"])
        finally:
            # Its successor may have come before its end was noticed.
            if self._seated.get(seat) is connection:
                del self._seated[seat]

    async def _answer(self, asked: dict[str, Any], link: Link) -> None:
        """A question of a hook or a shell. Silence tells it that its client's server has gone."""
        if (connection := self._seated.get(asked.get("seat") or "-")) is None:
            return
        CALLERS_VARIABLES.set(connection.handler.variables)
        answer = await _in_time(_ask(connection.handler, asked))
        connection.save()
        link.send(wire.line(b"", answer))

    async def _answer_seatless(self, greeting: dict[str, Any], place: Place, link: Link) -> None:
        """A hook whose client has no `tallyboard mcp`."""

        async def ask(request: Request) -> dict[str, Any]:
            session, client = self._session("hook", greeting, place), greeting["client"]
            asking = standalone.ask_on(
                self._board, session, request, client, self._clock, greeting["variables"]
            )
            return (await asking)._asdict()

        if fields := await self._message(link):
            link.send(wire.line(wire.MESSAGE, await _in_time(ask(Request(**fields)))))

    async def _message(self, link: Link) -> Any:
        """It is sent only after the welcome, so a caller that tires of waiting for that has done nothing."""
        link.send(wire.line(wire.WELCOME, {"location": self._location}))
        return json.loads((await link.receive())[1:] or "null")

    async def _call(self, place: Place, link: Link) -> None:
        async def call(fields: dict[str, Any], name: str, arguments: Any, form: commands.Form) -> None:
            session = Session(**fields, place=place)
            reply = await commands.call(self._board, session, name, arguments, form, self._clock())
            link.send(commands.answer_line(*reply))

        if asked := await self._message(link):
            calling = asyncio.create_task(call(*asked))
            leaving = asyncio.create_task(link.receive())
            # A command that is interrupted must not go on waiting for a task.
            await asyncio.wait((calling, leaving), return_when=asyncio.FIRST_COMPLETED)
            leaving.cancel()
            if not calling.cancel():
                calling.result()


async def _ask(handler: HookHandler, asked: dict[str, Any]) -> dict[str, Any]:
    match asked["question"]:
        case "hook":
            return (await handler.answer(Request(**asked["request"])))._asdict()
        case "know":
            return handler.familiarity(asked["ids"], asked.get("called_as", ""))
        case "who":
            return {"names": await handler.in_shell(asked["ids"])}
    raise ValueError(f"there is no question {asked['question']!r}.")


async def _in_time(answer: Awaitable[dict[str, Any]]) -> dict[str, Any]:
    try:
        # Less than the asker waits, so that nothing is marked as delivered to one who has left.
        async with asyncio.timeout(socket_client.ANSWER_WAIT_S - 1):
            return await answer
    except TimeoutError:
        return {"error": "the board did not answer in time."}
    except (Refusal, OSError, ValueError) as error:
        return {"error": str(error)}
    except Exception as error:
        logger.exception("a hook failed")
        return {"error": f"`tallyboard mcp` failed ({type(error).__name__}). Its log has the details."}


def _place(greeting: dict[str, Any]) -> Place:
    folder = Path(greeting["folder"])
    return Place(folder, find_checkout(folder))


def sweep() -> None:
    with suppress(OSError):
        seats.sweep()
        delivery_state.sweep()


@asynccontextmanager
async def opened(greeting: dict[str, Any], hooks_at: str) -> AsyncIterator[Host]:
    """A shared process's board. A board that has gone while an agent used it is not made anew."""
    place, given = _place(greeting), greeting["board"]
    if _RELATIVE_FILE.search(locate(given, place)):
        raise FileNotFoundError("the URL names a file in the caller's current folder")
    with log.recording("shared", given, place):
        async with connect(given, place, create="never" if greeting["resumes"] else "implied") as board:
            host = Host(board, locate(given, place), system_clock, hooks_at)
            if isinstance(board, Dispatcher) and board.kernel.is_new and board.loss:
                host.warning = await board.loss()
            board.start_upkeep()
            await asyncio.to_thread(sweep)
            yield host
