"""The hook socket: where this process answers its client's hooks, and commands in that client's shell."""

import asyncio
import json
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from tallyboard.board.user_state import files
from tallyboard.fleet.clients.hooks import delivery_state, socket_client
from tallyboard.fleet.clients.hooks.dialects import Request
from tallyboard.fleet.clients.hooks.handler import HookHandler
from tallyboard.fleet.clients.processes import Process
from tallyboard.kernel import Refusal

log = logging.getLogger("tallyboard")


class Taken(NamedTuple):
    listener: socket.socket
    generated_name: str


@contextmanager
def take(family: list[Process], root: Path) -> Iterator[Taken | None]:
    """None where there is no client to answer, or nowhere to listen. MCP works all the same."""
    with ExitStack() as stack:
        taken = None
        try:
            taken = _take(stack, family, root) if family else None
        except OSError as error:
            log.warning("hooks cannot reach this process: %s", error)
        yield taken


def _take(stack: ExitStack, family: list[Process], root: Path) -> Taken:
    folder = Path(socket_client.folder())
    with files.open_folder(folder) as turn:
        # One at a time, or a socket could be swept away between being made and being locked.
        files.lock(turn)
        _sweep(folder)
        # A server that is started again gets the same number, and so its agent's name.
        number = next(
            n for n in count(1) if not (folder / f"{family[0].key}.{n}{socket_client.RECORD}").exists()
        )
        name = f"{family[0].key}.{number}"
        record = stack.enter_context(open(folder / f"{name}{socket_client.RECORD}", "x", encoding="utf-8"))  # noqa: SIM115
        files.lock(record)
        stack.callback(_remove, folder / f"{name}{socket_client.RECORD}")
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        with socket_client.address(name) as where:
            listener.bind(where)
            os.chmod(where, 0o600)
        listener.listen()
        json.dump(socket_client.HookSocket(name, [process.key for process in family], str(root)), record)
        record.flush()
    return Taken(listener, socket_client.generated_name(family[0], number))


def _sweep(folder: Path) -> None:
    """A socket's record is locked for as long as its process lives."""
    for path in folder.glob(f"*{socket_client.RECORD}"):
        with suppress(OSError), open(path, "rb") as record:
            files.lock(record, timeout_s=0)
            _remove(path)
    delivery_state.sweep()


def _remove(record: Path) -> None:
    record.with_suffix(socket_client.SOCKET).unlink(missing_ok=True)
    record.unlink(missing_ok=True)


@asynccontextmanager
async def answering(taken: Taken | None, handler: HookHandler) -> AsyncIterator[None]:
    if taken is None:
        yield
        return
    serve = partial(_serve, handler)
    server = await asyncio.start_unix_server(serve, sock=taken.listener, limit=socket_client.MESSAGE_BYTES)
    try:
        yield
    finally:
        server.close()


async def _serve(handler: HookHandler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        # Less than the asker waits, so that nothing is marked as delivered to one who has left.
        async with asyncio.timeout(socket_client.ANSWER_WAIT_S - 1):
            answer = await _answer(handler, json.loads(await reader.readline()))
    except TimeoutError:
        answer = {"error": "the board did not answer in time."}
    except (Refusal, OSError, ValueError) as error:
        answer = {"error": str(error)}
    except Exception as error:
        log.exception("a hook failed")
        answer = {"error": f"`tallyboard mcp` failed ({type(error).__name__}). Its log has the details."}
    with suppress(OSError):
        writer.write(json.dumps(answer).encode() + b"\n")
        await writer.drain()
    writer.close()


async def _answer(handler: HookHandler, asked: dict[str, Any]) -> dict[str, Any]:
    match asked["question"]:
        case "hook":
            return (await handler.answer(Request(**asked["request"])))._asdict()
        case "know":
            return handler.familiarity(asked["ids"], asked.get("called_as", ""))
        case "who":
            return {"names": await handler.in_shell(asked["ids"])}
    raise ValueError(f"there is no question {asked['question']!r}.")
