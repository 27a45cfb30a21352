"""The hook's own process. It runs around every tool call, so it leaves the board to its client's server."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tallyboard.fleet.clients import processes
from tallyboard.fleet.clients.hooks import dialects, socket_client
from tallyboard.fleet.clients.hooks.dialects import Outcome, Request
from tallyboard.fleet.clients.processes import Process

# A server that cannot tell whose mail is meant answers at once.
_BETWEEN_WAITS_S = 0.5


# Asks the board's shared process, given the key of the hook's client and any --board. None if there is none.
AskShared = Callable[[Request, str, str | None], dict[str, Any] | None]


def main(client: str, words: Sequence[str], shared: AskShared) -> None:
    options, rest = {}, iter(words)
    for word in rest:
        name, has_value, value = word.partition("=")
        if name in ("--event", "--board"):
            options[name] = value if has_value else next(rest, "")
        elif name not in ("--json", "--as-operator"):
            _give_up(f"there is no option {word!r}. See `tallyboard hook --help`.")
            return
    run(client, options.get("--event"), options.get("--board"), shared)


def run(client: str, event_name: str | None, board: str | None, shared: AskShared | None = None) -> None:
    """Always succeeds: some clients refuse the tool call when its hook fails."""
    answer: dict[str, Any] = {}
    try:
        given = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", errors="replace"))
        if not isinstance(given, dict):
            raise ValueError("the input is not a JSON object")
        if event := dialects.event_of(client, event_name, given):
            # What stands if the board cannot be asked.
            answer = dialects.write(client, event, given, Outcome())
            if request := dialects.read(client, event, given):
                answer = dialects.write(client, event, given, _answer(client, request, board, shared))
        elif client == "claude":
            answer = dialects.cursors_verdict(given)
    except json.JSONDecodeError as error:
        _give_up(f"its input is not JSON ({error}). A client runs this command, and writes that input.")
    except Exception as error:
        _give_up(str(error))
    if answer:
        # Unbuffered, so that a client that has gone is noticed here and not at the exit.
        with suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as out:
            out.write(json.dumps(answer).encode() + b"\n")


def _give_up(cause: str) -> None:
    print(f"tallyboard hook did nothing: {cause}", file=sys.stderr)


def _answer(client: str, request: Request, board: str | None, shared: AskShared | None) -> Outcome:
    family = processes.family(processes.ancestors())
    outcome = _from_socket(client, family, request)
    parent = os.getppid()
    # One process for the whole wait, which its plug-in ends, or the end of its client or server.
    while request.moment == "wait" and outcome == Outcome() and os.getppid() == parent:
        time.sleep(_BETWEEN_WAITS_S)
        outcome = _from_socket(client, family, request)
    is_for_a_server = request.moment in ("call", "helper_stop", "wait", "mail")
    if outcome is not None or is_for_a_server or not _may_have_board(request.project, board):
        return outcome or Outcome()
    from tallyboard.fleet.clients.hooks import idle_cache

    key = family[0].key if family else ""
    if idle_cache.is_idle(request, key, board, time.time_ns() // 1_000_000):
        return Outcome()
    if shared and (answer := shared(request, key, board)) is not None:
        return _outcome(answer)
    from tallyboard.fleet.clients.hooks import standalone

    # That import takes about as long as a server that was started with this hook needs to be ready.
    return _from_socket(client, family, request) or standalone.answer(request, family, board)


def _from_socket(client: str, family: list[Process], request: Request) -> Outcome | None:
    found = socket_client.of_client(family[0]) if family else []
    if not found and client == "cursor":
        found = socket_client.of_editor(family, request.project)
    # One process may serve several projects.
    here = [server for server in found if socket_client.serves(server, request.project)] or found
    choice = socket_client.choose(
        here, ids=[request.helper or request.conversation], called_as=request.called_as
    )
    request = request._replace(sure=choice.sure, kin=choice.kin)
    if request.moment == "helper_stop" or (request.moment == "call" and not choice.sure):
        asked = here
    elif len(choice.likeliest) > 1 and request.moment not in ("edit", "helper_start"):
        # It might be told another conversation's mail.
        return Outcome()
    else:
        asked = choice.likeliest[:1]
    answers = [socket_client.ask(server, "hook", request=request._asdict()) for server in asked]
    answer = next((answer for answer in answers if answer is not None), None)
    return None if answer is None else _outcome(answer)


def _outcome(answer: dict[str, Any]) -> Outcome:
    if "text" not in answer:
        raise RuntimeError(answer.get("error", "`tallyboard mcp` did not answer in time."))
    return Outcome(**answer)


def _may_have_board(folder: str, board: str | None) -> bool:
    """Spares the import where hooks are installed for a user, and the project has no board."""
    if board or os.environ.get("TALLYBOARD_BOARD"):
        return True
    folder, below = os.path.realpath(folder), None
    while folder != below:
        git = os.path.join(folder, ".git")
        if (
            os.path.isdir(f"{folder}/.tallyboard")
            or os.path.lexists(f"{folder}/.tallyboard.json")
            or os.path.isdir(f"{git}/tallyboard")
            or os.path.isfile(git)
        ):
            return True
        folder, below = os.path.dirname(folder), folder
    return False
