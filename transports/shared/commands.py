"""A command's calls, made by the shared process where there is one."""

import json
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

import orjson

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.board.user_state import saved_reads
from tallyboard.kernel import Refusal, Remedy
from tallyboard.kernel.clock import Clock
from tallyboard.policies.access import BadToken
from tallyboard.transports.shared import asking, wire

Reply = tuple[dict[str, Any], Refusal | None]
# `remembered` is data that counts as read in the agent's later commands. Text comes as the field `text`.
Form = Literal["remembered", "data", "text"]

# What has been read is in the user's state folder, and the place goes in the greeting.
_NOT_SENT = ("place", "reads")
# What they name differs from process to process, such as /dev/stdin.
_OWN_PATHS = (b'"/dev/', b'"/proc/')


async def call(board: Gateway, session: Session, name: str, arguments: Any, form: Form, now_ms: int) -> Reply:
    """In whichever process has the board open."""
    remembers = form == "remembered"
    async with saved_reads.carried_over(board, session, name, now_ms) if remembers else nullcontext():
        answer = await board.call(session, name, arguments)
        return {"text": await answer.text()} if form == "text" else await answer.data(), answer.refusal


class Nearest:
    """The shared process, or else the board as this process opens it."""

    def __init__(self, board: str | None, open_here: Callable[[], Awaitable[Gateway]]) -> None:
        self._board, self._open_here = board, open_here
        self._here: Gateway | None = None

    async def here(self) -> Gateway:
        self._here = self._here or await self._open_here()
        return self._here

    async def call(self, session: Session, name: str, arguments: Any, form: Form, clock: Clock) -> Reply:
        try:
            reply = self._ask(session, name, arguments, form)
        except asking.LostError:
            return await self._again(session, name, arguments, form, clock)
        return reply or await call(await self.here(), session, name, arguments, form, clock())

    async def _again(self, session: Session, name: str, arguments: Any, form: Form, clock: Clock) -> Reply:
        from tallyboard.transports.shared import retries

        operation = retries.built_in().get(name)
        if refusal := retries.why_not_again(operation, arguments, 1):
            return refusal.reply(), refusal
        try:
            data, refusal = await call(await self.here(), session, name, arguments, form, clock())
        except Refusal as unopened:
            raise retries.instead_of(unopened, operation) or unopened from None
        doubt = retries.instead_of(refusal, operation)
        return (data, refusal) if doubt is None else (doubt.reply(), doubt)

    def _ask(self, session: Session, name: str, arguments: Any, form: Form) -> Reply | None:
        """None if it is for this process to make the call."""
        # A look at the past shows its progress, and its memory should go when the command ends.
        if self._here or session.place is None or not isinstance(arguments, dict) or arguments.get("at"):
            return None
        fields = {field: value for field, value in vars(session).items() if field not in _NOT_SENT}
        try:
            line = wire.line(wire.MESSAGE, [fields, name, arguments, form])
        except (TypeError, ValueError, RecursionError):
            return None
        if any(path in line for path in _OWN_PATHS):
            return None
        with _interruptible():
            answer = asking.ask("call", self._board, str(session.place.folder), line)
        return answer and (answer["data"], answer["refusal"] and _unpacked(answer["refusal"]))


@contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio's own handler would wait for the next `await`."""
    before = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(before):
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def answer_line(data: dict[str, Any], refusal: Refusal | None) -> bytes:
    answer = {"data": data, "refusal": refusal and _packed(refusal)}
    # A plug-in's reply may hold whatever orjson can write.
    text = json.dumps(answer, default=lambda value: orjson.loads(orjson.dumps(value)))
    return wire.MESSAGE + text.encode() + b"\n"


def _packed(refusal: Refusal) -> dict[str, Any]:
    parts = {name: getattr(refusal, name) for name in ("code", "details", "effect", "field", "where")}
    return parts | {
        "message": refusal.cause,
        "remedy": refusal.remedy and [refusal.remedy.text, refusal.remedy.shell],
        "also": [*map(_packed, refusal.also)],
        "is_of_token": isinstance(refusal, BadToken),
    }


def _unpacked(parts: dict[str, Any]) -> Refusal:
    kind = BadToken if parts.pop("is_of_token") else Refusal
    parts["remedy"] = parts["remedy"] and Remedy(*parts["remedy"])
    parts["field"], parts["also"] = tuple(parts["field"]), map(_unpacked, parts["also"])
    return kind(**parts)
