"""Whether a command runs in an agent's shell, and in whose."""

import os
from contextlib import suppress
from typing import NamedTuple

from tallyboard.fleet.clients import processes
from tallyboard.fleet.clients.hooks import delivery_state, naming, socket_client
from tallyboard.fleet.clients.processes import Process

# What clients set in the shells that their agents use.
_MARKERS = (
    "CLAUDE_CODE_CHILD_SESSION",
    "CODEX_THREAD_ID",
    "CODEX_SANDBOX",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCODE",
    "COPILOT_CLI",
    "PI_CODING_AGENT",
    # Our own runner's.
    "TALLYBOARD_TASK_ID",
)
# Claude Code's editor extensions also set this in the person's own terminals.
_WEAK_MARKER = "CLAUDECODE"
_CONVERSATIONS = (
    "CODEX_THREAD_ID",
    "CLAUDE_CODE_SESSION_ID",
    "COPILOT_AGENT_SESSION_ID",
    "CURSOR_CONVERSATION_ID",
    # Our own plug-ins'.
    "TALLYBOARD_CONVERSATION",
)


class Shell(NamedTuple):
    """`names` are those that it may belong to. `sure` if there is one, and it is more than a guess."""

    names: tuple[str, ...]
    sure: bool
    # The program above it, if the only sign of an agent is that this one has started `tallyboard mcp`.
    script: str = ""


def current_agent() -> str | None:
    """None in a person's shell, and where it is not certain which agent's this is."""
    shell = current_shell()
    return shell.names[0] if shell is not None and shell.sure else None


def current_shell() -> Shell | None:
    if os.environ.get("TALLYBOARD_DETECT", "").lower() in ("off", "0", "false", "no"):
        return None
    marked = any(os.environ.get(name) for name in _MARKERS)
    above, typed = _up_to_the_client(marked)
    marked = marked or (bool(os.environ.get(_WEAK_MARKER)) and not typed)
    shell = None
    with suppress(OSError):
        shell = _by_socket(above) or (_by_conversation() if marked else None)
    if shell is None and not marked:
        return None
    script = shell.script if shell and not marked else ""
    if named := os.environ.get("TALLYBOARD_AGENT"):
        # Every conversation's shell inherits the variable, and all but the first have a name made from it.
        if shell and shell.sure and naming.is_made_from(named, shell.names[0]):
            named = shell.names[0]
        return Shell((named,), True, script)
    return shell._replace(script=script) if shell else _by_process(above)


def _up_to_the_client(marked: bool) -> tuple[list[Process], bool]:
    """Also whether a terminal came first. Some clients type into one, and then say so by a marker."""
    above: list[Process] = []
    for process in processes.ancestors():
        if process.is_terminal and not marked:
            return above, True
        above.append(process)
        # Whatever is above a client is not this shell's, even another client.
        if process.is_known_client:
            break
    return above, False


def _conversations() -> list[str]:
    return [os.environ[name] for name in _CONVERSATIONS if os.environ.get(name)]


def _by_socket(above: list[Process]) -> Shell | None:
    ids = _conversations()
    groups = [
        (socket_client.of_client(one), "" if one.is_known_client else f"{one.program}, process {one.pid}")
        for one in above
        if not one.is_go_between
    ]
    if os.environ.get("CURSOR_AGENT"):
        groups.append((socket_client.of_editor(above, os.getcwd()), ""))
    for group, script in groups:
        answers = [
            socket_client.ask(server, "who", ids=ids)
            for server in socket_client.choose(group, ids=ids).likeliest
        ]
        if any(answer is not None for answer in answers):
            names = sorted({name for answer in answers if answer for name in answer.get("names", ())})
            return Shell(tuple(names), len(names) == 1, script)
    return None


def _by_conversation() -> Shell | None:
    """A sandbox may hide the client's process and its socket, but not what the hooks noted."""
    names = [
        name for one in _conversations() if (name := delivery_state.read("conversation", one).get("name"))
    ]
    return Shell((names[0],), sure=False) if names else None


def _by_process(above: list[Process]) -> Shell:
    known = [process for process in above if process.is_known_client]
    client = known or [process for process in above if not process.is_go_between]
    return Shell((socket_client.generated_name(client[0].key),) if client else (), sure=False)
