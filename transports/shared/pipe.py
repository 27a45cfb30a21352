"""`tallyboard mcp` itself: it passes its client's lines to whichever process serves them.

It keeps what it takes to go on with another: the handshake, unanswered requests, and the session's state.
"""

import json
import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple

from tallyboard.fleet.clients import processes
from tallyboard.fleet.clients.hooks import seats, socket_client
from tallyboard.transports.shared import wire

Ending = Literal["done", "declined", "lost", "frozen"]

_CHUNK_BYTES = 2**16
# Of a line that is too long, its start and this much of its end are enough to refuse it by its id.
_END_BYTES = 1024
_UNREAD_BYTES = 16 * 2**20
# A request that is held back from a silent process is known not to have happened.
_DOUBT_S = 2 * wire.BEAT_S
# The id of a handshake that is repeated, whose answer the client has had.
_AGAIN = "tallyboard-again"


class _Request(NamedTuple):
    line: bytes
    came_at: float
    # How many processes were lost while they had it.
    losses: int = 0


class Pipe:
    def __init__(self) -> None:
        # Where the board is, once a process has served this client.
        self.location: str | None = None
        self._family = processes.family(processes.ancestors())
        self.seat: seats.Seat | None = None
        self._name = f"agent-{os.urandom(3).hex()}"
        self._input, self._output = 0, 1
        self.has_input = True
        self._unended, self._unread, self._unsent = bytearray(), bytearray(), bytearray()
        self._handshake: dict[str, dict[str, Any]] = {}
        self._unanswered: dict[int | str, _Request] = {}
        self._kept: dict[bytes, bytes] = {}

    def take_seat(self, root: str) -> None:
        """Raises OSError where hooks cannot be told of this process. MCP works all the same."""
        if self.seat is None and self._family:
            self.seat = seats.Seat(self._family, root)
            self._name = self.seat.generated_name

    def greeting(self, board: str | None, folder: str, tools: str, channel: bool) -> bytes:
        return wire.greeting(
            "mcp",
            board=self.location or board,
            folder=folder,
            tools=tools,
            channel=channel,
            client=self._family[0].key if self._family else "",
            seat=self.seat.name if self.seat else "",
            generated_name=self._name,
            resumes=self.location is not None,
            kept=len(self._kept),
        )

    def run(self, reading: int, writing: int, greeting: bytes, is_frozen: Callable[[float], bool]) -> Ending:
        """Passes lines both ways, until the client has gone or the process is of no more use."""
        self._unsent = bytearray(greeting + self._catching_up())
        received, silent_s, is_welcome = bytearray(), 0.0, False
        while not is_frozen(silent_s):
            listens = len(self._unread) < _UNREAD_BYTES
            takes = is_welcome and self.has_input and not self._unsent and silent_s < _DOUBT_S
            began = time.monotonic()
            readable, writable, _ = select.select(
                [reading] * listens + [self._input] * takes,
                [writing] * bool(self._unsent) + [self._output] * bool(self._unread),
                [],
                wire.BEAT_S,
            )
            # Time for which this process did not run either, as in a laptop's sleep, does not count.
            silent_s += min(time.monotonic() - began, wire.BEAT_S) * listens
            if self._output in writable and not self._write_to_client():
                return "done"
            if reading in readable:
                if not (chunk := _read(reading)):
                    return self._lose("lost", is_welcome) if self.has_input else self._finish()
                silent_s = 0.0
                for line in _whole_lines(received, chunk):
                    if line[:1] != wire.WELCOME:
                        self._from_server(line)
                    elif not (is_welcome := self._welcomed(json.loads(line[1:]))):
                        return "declined"
            elif self._input in readable:
                self._read_from_client()
            if self._unsent:
                self._send(writing)
        return self._lose("frozen", is_welcome)

    def _lose(self, ending: Ending, has_served: bool) -> Ending:
        for number, request in self._unanswered.items():
            self._unanswered[number] = request._replace(losses=request.losses + has_served)
        return ending

    def _catching_up(self) -> bytes:
        lines = [wire.KEPT + part + b"\t" + value + b"\n" for part, value in self._kept.items()]
        waiting = dict(self._unanswered)
        if opening := self._handshake.get("initialize"):
            is_answered = waiting.pop(opening["id"], None) is None
            lines.append(wire.line(wire.MESSAGE, opening | {"id": _AGAIN} if is_answered else opening))
        if ready := self._handshake.get("notifications/initialized"):
            lines.append(wire.line(wire.MESSAGE, ready))
        now = time.monotonic()
        for request in waiting.values():
            lines.append(b"%b%d %d %b\n" % (wire.RESENT, request.losses, now - request.came_at, request.line))
        return b"".join(lines)

    def _welcomed(self, welcome: dict[str, Any]) -> bool:
        if "location" not in welcome:
            return False
        if self.location is None:
            self._take_streams()
        self.location = welcome["location"]
        if self.seat:
            with suppress(OSError):
                self.seat.point_to(welcome["hooks_at"], is_served=bool(welcome["hooks_at"]))
        if welcome.get("warning"):
            print(f"tallyboard: {welcome['warning']}", file=sys.stderr)
        return True

    def _take_streams(self) -> None:
        """So that no plug-in or child of this process reads the client's messages, or prints among ours."""
        self._input, self._output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def _read_from_client(self) -> None:
        chunk = _read(self._input)
        for line in _whole_lines(self._unended, chunk or b"\n"):
            if line.strip():
                self._note(line)
                self._unsent += wire.MESSAGE + line + b"\n"
        del self._unended[socket_client.MESSAGE_BYTES + 1 : -_END_BYTES]
        if not chunk:
            self.has_input = False
            self._unsent += wire.END + b"\n"

    def _note(self, line: bytes) -> None:
        message = _parsed(line) if len(line) <= socket_client.MESSAGE_BYTES else {}
        method, params, number = message.get("method"), message.get("params"), _id(message, "id")
        if method == "notifications/cancelled" and isinstance(params, dict):
            self._forget(_id(params, "requestId"))
        elif method == "notifications/initialized":
            self._handshake[method] = message
        elif isinstance(method, str) and number is not None:
            # A client may use the handshake's id again.
            if (opening := self._handshake.get("initialize")) and opening["id"] == number:
                opening["id"] = _AGAIN
            if method == "initialize":
                self._handshake[method] = message
            self._unanswered[number] = _Request(line, time.monotonic())

    def _forget(self, number: int | str | None) -> None:
        if number is not None:
            self._unanswered.pop(number, None)

    def _from_server(self, line: bytes) -> None:
        kind, rest = line[:1], line[1:]
        if kind == wire.MESSAGE:
            message = _parsed(rest)
            if "method" not in message:
                self._forget(_id(message, "id"))
            if message.get("id") != _AGAIN:
                self._unread += rest + b"\n"
        elif kind == wire.KEPT:
            part, _, value = rest.partition(b"\t")
            self._kept[part] = value
            if not value:
                del self._kept[part]
        elif not self._unsent:
            # Claims are kept alive only while heartbeats are answered.
            self._unsent += b"\n"

    def _send(self, writing: int) -> None:
        try:
            del self._unsent[: os.write(writing, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            # What it answered before it went is still to be read.
            self._unsent.clear()

    def _write_to_client(self) -> bool:
        """So little that it cannot block, since the client may be busy writing to us."""
        try:
            del self._unread[: os.write(self._output, self._unread[: select.PIPE_BUF])]
        except OSError:
            return False
        return True

    def _finish(self) -> Ending:
        while self._unread and select.select([], [self._output], []) and self._write_to_client():
            pass
        return "done"


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _CHUNK_BYTES)
    except OSError:
        return b""


def _whole_lines(unended: bytearray, chunk: bytes) -> list[bytes]:
    *lines, rest = chunk.split(b"\n")
    if lines and unended:
        lines[0] = bytes(unended + lines[0])
        unended.clear()
    unended += rest
    return lines


def _parsed(line: bytes) -> dict[str, Any]:
    """Empty for what is no message. Refusing it is the server's job."""
    try:
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _id(fields: dict[str, Any], name: str) -> int | str | None:
    return found if type(found := fields.get(name)) in (int, str) else None


@cache
def of_this_process() -> Pipe:
    return Pipe()
