"""What all commands share: --board, --json, opening the board, and how a refusal ends a command.

Importing this loads nothing that only an open board needs.
"""

from __future__ import annotations

import asyncio
import functools
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import click

from tallyboard.board.event_loop import EventLoop, fastest
from tallyboard.board.protocol.gateway import Download, Gateway
from tallyboard.board.protocol.session import Session, local_session
from tallyboard.board.workspace.locate import Create, Place, is_remote, locate
from tallyboard.fleet.clients import identity
from tallyboard.kernel import Caller, Refusal, limits
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.scope import BOARD
from tallyboard.transports.cli import errors, output
from tallyboard.transports.shared.commands import Form, Nearest, Reply, call

if TYPE_CHECKING:
    from tallyboard.board.dispatch.dispatcher import Dispatcher


@dataclass
class Invocation:
    location: str | None
    as_json: bool
    clock: Clock | None
    place: Place
    as_operator: bool = False

    @functools.cached_property
    def shell(self) -> identity.Shell | None:
        """The agent's shell that this command runs in."""
        return None if self.as_operator else identity.current_shell()

    @asynccontextmanager
    async def open(self, create: Create = "never") -> AsyncIterator[Gateway]:
        from tallyboard.board.connect import connect
        from tallyboard.board.dispatch.dispatcher import Dispatcher

        with (
            output.progress_bar("Rebuilding projections") as progress,
            output.progress_bar("Reading the journal up to that moment") as reading,
        ):
            async with connect(
                self.location,
                self.place,
                create=create,
                founder=self._founder(create),
                clock=self.clock,
                progress=progress,
            ) as board:
                if isinstance(board, Dispatcher):
                    board.past.progress = reading
                    if board.kernel.is_new and board.loss and (loss := await board.loss()):
                        output.warn(loss)
                yield board

    @asynccontextmanager
    async def reach(self) -> AsyncIterator[Nearest]:
        """For a command that makes a few calls and ends. The board is opened only if no other process has."""
        async with AsyncExitStack() as stack:
            nearest = Nearest(self.location, lambda: stack.enter_async_context(self.open()))
            if self.clock is not None:
                # No other process has that clock.
                await nearest.here()
            yield nearest

    @asynccontextmanager
    async def open_here(self, create: Create = "never", name: str | None = None) -> AsyncIterator[Dispatcher]:
        """For what cannot be done through a server."""
        from tallyboard.board.connect import open_board

        with output.progress_bar("Rebuilding projections") as progress:
            opening = open_board(
                self.location,
                self.place,
                create=create,
                name=name,
                founder=self._founder(create),
                clock=self.clock,
                progress=progress,
            )
            async with opening as dispatcher:
                yield dispatcher

    def _founder(self, create: Create) -> Caller:
        return self.session().founder() if create == "always" else BOARD

    @property
    def is_remote(self) -> bool:
        return is_remote(locate(self.location, self.place))

    def path(self, given: str) -> str:
        """The board counts paths from the project's root. A shell's user may mean the current folder."""
        below = self.place.folder.relative_to(self.place.root)
        is_here = given.partition("/")[0] in (".", "..") or os.path.lexists(self.place.folder / given)
        if not (given and below.parts and is_here):
            return given
        path = os.path.normpath(below / given) + "/" * given.endswith("/")
        # Or it would name a resource, or a home folder.
        return f"./{path}" if path.startswith(("@", "~")) else path

    async def download(self, what: Download, out: BinaryIO, **arguments: Any) -> dict[str, Any]:
        async with self.open() as board:
            reply = await board.download(self.session(), what, arguments, out)
        out.flush()
        return reply

    def session(self, *, operator: bool = True, via: str = "cli") -> Session:
        session = local_session(via, self.place, self.location, operator=operator)
        # Each command is a new process, so only the board knows which names a token has in use.
        is_unnamed = session.token_sha256 is not None and session.default_name is None
        session.spans_processes = via == "cli" and is_unnamed
        if via == "cli" and self.shell is not None:
            session.in_agents_shell = True
            # With several, a write that names none is refused as on their MCP connection.
            if self.shell.sure or session.token_sha256 is None:
                session.last_seen = dict.fromkeys(self.shell.names, (self.clock or system_clock)())
        return session

    async def ask(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        """One operation, as the operator."""
        async with self.reach() as dispatcher:
            return await self.ask_on(dispatcher, name, arguments)

    async def ask_on(
        self, dispatcher: Gateway | Nearest, name: str, arguments: dict[str, Any]
    ) -> dict[str, Any]:
        reply, refusal = await self.call(dispatcher, self.session(), name, arguments)
        if refusal is not None:
            raise refusal
        return reply

    async def call(
        self, board: Gateway | Nearest, session: Session, name: str, arguments: Any, form: Form = "remembered"
    ) -> Reply:
        clock = self.clock or system_clock
        if isinstance(board, Nearest):
            return await board.call(session, name, arguments, form, clock)
        return await call(board, session, name, arguments, form, clock())

    async def ask_all(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        """Every page of a read, as one reply. A person pays no tokens."""
        arguments["budget_tokens"] = limits.BUDGET_MAX_TOKENS
        async with self.reach() as dispatcher:
            whole = page = await self.ask_on(dispatcher, name, arguments)
            while "next_page" in page:
                page = await self.ask_on(dispatcher, name, arguments | {"page": page["next_page"]})
                _extend(whole, page)
        return {key: value for key, value in whole.items() if key not in ("omitted", "next_page")}

    def show(self, reply: Mapping[str, Any], for_people: Callable[[], None] | str) -> None:
        if self.as_json:
            output.json(reply)
            return
        if "warning" in reply:
            output.warn(reply["warning"])
        if isinstance(for_people, str):
            output.line(for_people)
        else:
            for_people()


def _extend(whole: dict[str, Any], page: dict[str, Any]) -> None:
    for key, value in page.items():
        if key == "task":
            _extend(whole[key], value)
        elif key in whole and (
            isinstance(value, list) or key in ("body", "progress", "parent_title", "parent_body", "goal")
        ):
            whole[key] += value
        else:
            whole.setdefault(key, value)


def command(
    name: str | None = None, *, fast_loop: bool = False
) -> Callable[[Callable[..., Coroutine[Any, Any, None]]], click.Command]:
    """Makes a command of an async function whose first parameter is the invocation."""

    def decorate(function: Callable[..., Coroutine[Any, Any, None]]) -> click.Command:
        @functools.wraps(function)
        def run(board: str | None, as_json: bool, as_operator: bool, **options: Any) -> None:
            invocation = None
            try:
                _refuse_empty(made.params, options)
                clock = click.get_current_context().obj
                invocation = Invocation(board, as_json, clock, Place.here(), as_operator)
                with asyncio.Runner(loop_factory=fastest if fast_loop else EventLoop) as runner:
                    runner.run(function(invocation, **options))
            except Refusal as refusal:
                # Only if the command has looked: a server acts as nobody's shell.
                shell = vars(invocation).get("shell") if invocation else None
                _fail(errors.in_shell(refusal, shell.script) if shell else refusal, as_json)
            except KeyboardInterrupt:
                sys.exit(130)
            except BrokenPipeError:
                sys.exit(0)
            except OSError as error:
                message = f"Cannot use {error.filename or 'the output'}: {error.strerror}."
                _fail(Refusal("unavailable", f"{message} Fix that, then try again."), as_json)

        # Click would cut the sentence short in the list of commands.
        summary = re.split(r"(?<=\.)\s", function.__doc__ or "")[0]
        made = click.command(name, short_help=summary)(run)
        made.params += [
            click.Option(
                ["--board"],
                metavar="FOLDER|URL",
                help="The board. Default: TALLYBOARD_BOARD, else this repository's.",
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
            click.Option(["--as-operator"], is_flag=True, help="In an agent's shell, act as the person."),
        ]
        return made

    return decorate


def _refuse_empty(params: Sequence[click.Parameter], given: Mapping[str, Any]) -> None:
    """As from a variable that is not set. An operation would take it for an argument left out."""
    for param in params:
        value = given.get(param.name or "")
        words = value if isinstance(value, tuple) else (value,)
        if param.required and any(isinstance(word, str) and not word.strip() for word in words):
            name = param.opts[0] if isinstance(param, click.Option) else param.human_readable_name
            raise Refusal("invalid", f"{name} is required, and is empty. Give it a value.")


def _fail(refusal: Refusal, as_json: bool) -> NoReturn:
    message = errors.for_person(refusal, click.get_current_context().command)
    if as_json:
        # Standard output may be the very thing that failed.
        with suppress(OSError):
            output.json(refusal.reply() | {"message": message})
            sys.exit(1)
    output.warn(f"{refusal.code}: {message}")
    sys.exit(1)


def refuse_an_agent(run: Invocation) -> None:
    """For what the operator changes outside the journal, where no policy could refuse it."""
    if run.shell is not None:
        raise Refusal("forbidden", "Only the operator may do that.")
