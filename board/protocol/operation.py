"""An operation is declared once. MCP, HTTP, the command line, Python and the reference derive from it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic

from typing_extensions import TypeVar

from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.render import tokens
from tallyboard.board.render.reply import Reply
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Context, Decision, ExtensionPoint, Refusal, artifacts, limits, receipts
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Store
from tallyboard.policies import inspection
from tallyboard.policies.access import Right

A = TypeVar("A", bound=Arguments)
W = TypeVar("W", bound=WriteArguments)
# The reply, what `prepare` gives, and the outcome of `decide`.
H = TypeVar("H", bound=Mapping[str, Any], default=Any)
P = TypeVar("P", default=Any)
O = TypeVar("O", default=Any)  # noqa: E741


@dataclass
class Supplies:
    """The slow work that a command gets done before the write lock is taken."""

    store: Store
    # Where this process runs, or the caller's place if it is this process's own.
    place: Place
    # Runs a query as the caller, once the caller has been found to have the right to the command.
    look: Callable[[Callable[[Context], Any]], Awaitable[Any]]
    # Commits one part of a command that is too long for one hold of the lock, and gives its outcome.
    write: Callable[[Callable[[Context], Decision[Any]]], Awaitable[Any]]
    retry: receipts.Retry | None = None
    # Those that no event comes to own are deleted after the call.
    saved: list[str] = field(default_factory=list)

    def is_repeat(self, ctx: Context) -> bool:
        """Then the first outcome stands, even if the body could no longer be read or would now be refused."""
        return self.retry is not None and receipts.receipt(ctx, self.retry) is not None

    async def require_tokens(self, name: str, text: str, most: int) -> None:
        if tokens.surely_fits(text, most):
            return
        count = await tokens.count_soon(text)
        if count > most:
            raise Refusal(
                "too_large",
                f"has {count} tokens, and the limit is {most}.",
                field=(name,),
                remedy="Shorten it.",
            )

    async def keep_body(self, body: str, uri: str | None = None) -> tuple[dict[str, str], str | None]:
        """The body's part of an event's text, and the id of its artifact if it is too large for that."""
        encoded = body.encode()
        if len(encoded) <= limits.TEXT_BODY_BYTES:
            return {"body": body}, None
        checks = await self.look(lambda ctx: None if self.is_repeat(ctx) else inspection.checks(ctx, uri))
        if checks is None:
            return {}, None
        for check in checks:
            await asyncio.to_thread(check, lambda: [body])
        artifact = await asyncio.to_thread(artifacts.save, self.store.artifacts, [encoded])
        self.saved.append(artifact.id)
        return {"sha256": artifact.sha256}, artifact.id


@dataclass(frozen=True, kw_only=True, eq=False)
class _Operation(Generic[A, H]):
    name: str
    # What a model reads on every turn, so every word counts.
    description: str
    # Its corners, for the reference alone.
    details: str = ""
    arguments: type[A]
    # The shape of its reply as a program gets it, which `answer` is checked against.
    reply: type[H] | None = None
    right: Right
    # The MCP tool sets that list it. With none, MCP does not offer it.
    tool_sets: tuple[str, ...] = ("all",)
    # Fills in what only the caller's own machine knows.
    resolve: Callable[[A, Place], None] | None = None
    # How long the caller is willing to wait.
    timeout_s: Callable[[A], float] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Query(_Operation[A, H]):
    """A read. `answer(ctx, arguments)` gives its `Reply`, to a caller that has the `right`."""

    answer: Callable[[Context, A], Reply[H]]
    needs_agent: bool = False
    # False to show the journal as it stands, without first appending what is due.
    catches_up: bool = True
    # False for a look on an agent's behalf, which shows nothing about whether that agent is there.
    shows_presence: bool = True


async def _as_given(arguments: Any, supplies: Supplies) -> Any:
    return arguments


@dataclass(frozen=True, kw_only=True, eq=False)
class Command(_Operation[W, H], Generic[W, H, P, O]):
    """`prepare` gives what `decide` and `answer` are handed. `decide` returns JSON without free text."""

    policy: str
    prepare: Callable[[W, Supplies], Awaitable[P]] = _as_given
    decide: Callable[[Context, P], Decision[O]]
    answer: Callable[[Context, P, O], Reply[H]]
    # Gives a further decision for the same commit, if the call asks for one. Its refusal undoes only itself.
    follow_up: Callable[[P], Callable[[Context], Decision[None]] | None] | None = None
    # Work on the store's files after the commit, without which the command has not succeeded.
    complete: Callable[[Store], None] | None = None
    # Whether its decision touches only a few rows, which spares it a change of threads.
    is_small: bool = False
    # Whether it changes settings.
    reconfigures: bool = False
    # Whether it can undo or take away what others did.
    destructive: bool = False
    # Whether repeating it changes nothing more.
    idempotent: bool = False
    # Whether a copy that arrives late does no harm either, so that a remote caller needs no key to retry.
    repeatable: bool = False
    # The file on the caller's machine that it reads, which a remote caller sends along.
    upload: Callable[[W], str | None] | None = None
    # Answers the command's question on the caller's machine, given the arguments as the caller wrote them.
    # After a refusal it gives arguments for a second try; after a success, fields for the first line.
    inspect: Callable[[W, Place, Any], dict[str, Any]] | None = None
    # The extension points that `answer` uses, so that they are loaded before the write lock is taken.
    extended_at: tuple[ExtensionPoint[Any], ...] = ()


Operation = Query[Any, Any] | Command[Any, Any]

# Adds a `Query` or a `Command`.
OPERATIONS = ExtensionPoint[Operation]("operations")


@lru_cache(16)
def named(rules: Rules) -> Mapping[str, Operation]:
    """The first of each name, so that no plug-in displaces a built-in one."""
    return {operation.name: operation for operation in reversed(rules.extensions(OPERATIONS))}


def find(rules: Rules, name: str) -> Operation | None:
    """As in `named`, without loading the others."""
    return next(iter(rules.called(OPERATIONS, name)), None)
