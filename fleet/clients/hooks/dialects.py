"""Each client's JSON in and out, to and from one form."""

import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tallyboard.fleet.clients.hooks.events import BOARD_TOOLS, EVENTS, GONE, HookEvent, Moment

# Their events say which helper caused them.
_NAME_HELPERS = ("claude", "codex", "opencode")
# Its extension is ours, like the other's plug-in.
_ANSWERED_AS = {"pi": "opencode"}
# They can tell the model something about an edit that they let pass.
_TAKE_WARNINGS = ("claude", "codex")
# None of their conversations starts a turn beside another's without a hook.
_TELL_OF_TURNS = ("claude", "gemini", "opencode")
# They have one conversation at a time, so one that starts in any of these ways replaces the last.
_ONE_AT_A_TIME = ("claude", "gemini")
_SWITCHES = ("resume", "fork", "compact")
# Where the client was started. A hook runs wherever the agent's shell has gone.
PROJECT_VARIABLES = {
    "claude": "CLAUDE_PROJECT_DIR",
    "gemini": "GEMINI_PROJECT_DIR",
    "copilot": "COPILOT_PROJECT_DIR",
}
# What Cursor is told where the hook does not object, since it may take silence for a refusal. It does not
# say which server a tool is of, so none is allowed: to "ask" here it applies the person's own rules.
VERDICTS: dict[Moment, dict[str, Any]] = {
    "edit": {"permission": "allow"},
    "helper_start": {"permission": "allow"},
    "call": {"permission": "ask"},
}

_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path", "target_file")
_PATCH_KEYS = ("command", "patchText", "patch", "input")
_PATCHED = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)"
_SHELL_NAME = r"""(?:\bcall\b.*?--agent[= ]+|TALLYBOARD_AGENT=|"agent\\?": *\\?)["']?([\w.:/@+-]+)"""
_MOST_PATHS = 1000


class Request(NamedTuple):
    moment: Moment
    conversation: str = ""
    # The client's id for the helper that is acting, and what sort of helper it is.
    helper: str = ""
    kind: str = ""
    # Where the agent is, and where its client was started.
    folder: str = ""
    project: str = ""
    # The files of an edit, absolute.
    paths: Sequence[str] = ()
    # The `agent` argument of the tool that was used, and names given to `tallyboard` in a shell.
    called_as: str = ""
    shell_names: Sequence[str] = ()
    # A call of the board: its tool, a digest of its arguments, and the client's id for it.
    tool: str = ""
    digest: int = 0
    call_id: str = ""
    # Whether the client's plug-in puts the name that it is told into that call.
    takes_name: bool = False
    names_helpers: bool = True
    takes_warnings: bool = True
    tells_of_turns: bool = False
    # It starts in place of the last conversation.
    replaces: bool = False
    # Gemini CLI announces a compaction before it knows whether there will be one.
    tentative: bool = False
    # TALLYBOARD_AGENT, which Codex passes to hooks but not to servers.
    named: str = ""
    # Whether the server is known to be this conversation's, and the names at its client's other servers.
    sure: bool = True
    kin: Sequence[str] = ()
    # Which client it is, where it keeps the conversation, and whether `work` started it.
    client: str = ""
    transcript: str = ""
    is_under_runner: bool = False
    # A stop that has been put off once already, or that the person or an error caused.
    must_stop: bool = False


class Outcome(NamedTuple):
    """What the model is told. With `objects`, the edit or the stop is not to go ahead."""

    text: str = ""
    objects: bool = False
    # The name for the call that is about to be made.
    agent: str = ""


def event_of(client: str, name: str | None, given: dict[str, Any]) -> HookEvent | None:
    # Cursor and Copilot CLI also run Claude Code's hooks, and would not understand the answers.
    if client == "claude" and ("cursor_version" in given or "timestamp" in given):
        return None
    if not (name := name or _text(given, "hook_event_name")):
        raise ValueError("neither its input nor --event names the event.")
    named = [event for event in EVENTS[client] if event.name == name]
    # A client may call a hook for more tools than its matcher means. The last of a name then answers.
    return next((event for event in named if _is_for(event, given) or event is named[-1]), None)


def _is_for(event: HookEvent, given: dict[str, Any]) -> bool:
    return not event.matcher or bool(re.fullmatch(event.matcher, _text(given, "tool_name", "toolName")))


def cursors_verdict(given: dict[str, Any]) -> dict[str, Any]:
    """Where Cursor runs one of Claude Code's hooks. Its own hook does the work."""
    name = _text(given, "hook_event_name")
    event = event_of("cursor", name[:1].lower() + name[1:], given) if "cursor_version" in given else None
    return verdict("cursor", event) if event else {}


def read(client: str, event: HookEvent, given: dict[str, Any]) -> Request | None:
    """None where there is nothing to do."""
    tool, arguments = _text(given, "tool_name", "toolName"), _arguments(given)
    # What is said after an interrupted tool may never reach the model.
    if not _is_for(event, given) or given.get("is_interrupt"):
        return None
    called = re.fullmatch(BOARD_TOOLS[client], tool) if client in BOARD_TOOLS else None
    moment: Moment = "call" if called and event.moment == "edit" else event.moment
    conversation, helper = _who(client, moment, given)
    must_stop = bool(given.get("stop_hook_active")) or given.get("status") in ("aborted", "error")
    roots = given.get("workspace_roots")
    root = roots[0] if isinstance(roots, list) and roots and isinstance(roots[0], str) else ""
    folder = _text(given, "cwd") or root or os.getcwd()
    project = os.environ.get(PROJECT_VARIABLES[client], "") if client in PROJECT_VARIABLES else root
    source = given.get("source")
    command = _text(arguments, "command") if event.moment == "tool" else ""
    claims_in_shell = "tallyboard" in command and "claim_" in command
    return Request(
        moment,
        conversation=conversation,
        helper=helper,
        kind=_text(given, "agentName"),
        folder=folder,
        project=project if os.path.isdir(project) else folder,
        paths=[os.path.join(folder, path) for path in _edited(arguments)] if moment == "edit" else (),
        called_as=_text(arguments, "agent"),
        shell_names=re.findall(_SHELL_NAME, command[:4096]) if claims_in_shell else (),
        tool=called[1] if called else "",
        digest=digest(arguments) if moment == "call" else 0,
        call_id=_text(given, "tool_use_id") if called else "",
        takes_name=client == "opencode",
        names_helpers=client in _NAME_HELPERS,
        tells_of_turns=client in _TELL_OF_TURNS,
        takes_warnings=client in _TAKE_WARNINGS,
        replaces=source == "clear" or (client in _ONE_AT_A_TIME and source in _SWITCHES),
        tentative=client == "gemini" and given.get("trigger") == "auto",
        named=os.environ.get("TALLYBOARD_AGENT", ""),
        client=client,
        transcript=_text(given, "transcript_path"),
        is_under_runner="TALLYBOARD_FENCE" in os.environ,
        must_stop=must_stop,
    )


def _who(client: str, moment: Moment, given: dict[str, Any]) -> tuple[str, str]:
    """The conversation and the helper. Cursor and Copilot CLI give a helper's own events its id alone."""
    conversation = _text(given, "conversation_id", "session_id", "sessionId")
    if client in _NAME_HELPERS:
        return conversation, _text(given, "agent_id")
    if moment not in ("helper_start", "helper_stop"):
        return conversation, ""
    return _text(given, "parent_conversation_id") or conversation, _text(given, "agentId")


def digest(arguments: Mapping[str, Any]) -> int:
    rest = {name: value for name, value in arguments.items() if name != "agent"}
    return zlib.crc32(json.dumps(rest, sort_keys=True).encode())


def _text(fields: dict[str, Any], *names: str) -> str:
    return next((value for name in names if isinstance(value := fields.get(name), str) and value), "")


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    """They come as an object, as the JSON of one, or as a bare patch."""
    arguments = given.get("tool_input", given.get("toolArgs"))
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments)
    return arguments if isinstance(arguments, dict) else {"patch": arguments}


def _edited(arguments: dict[str, Any]) -> list[str]:
    if arguments.get("command") == "view":
        return []
    if path := _text(arguments, *_PATH_KEYS):
        return [os.path.expanduser(path)]
    return re.findall(_PATCHED, _text(arguments, *_PATCH_KEYS))[:_MOST_PATHS]


def write(client: str, event: HookEvent, given: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    """Empty for no answer. Only Cursor is told "allow": elsewhere that skips the person's own rules."""
    client = _ANSWERED_AS.get(client, client)
    if outcome.agent:
        return {"agent": outcome.agent}
    if not outcome.objects and (answer := verdict(client, event)):
        return answer
    if not outcome.text:
        return {}
    if not outcome.objects:
        return _context(client, event, given, outcome.text)
    if event.moment == "edit":
        return _denial(client, event, outcome.text)
    return {
        "opencode": {"resume": outcome.text},
        "cursor": {"followup_message": outcome.text},
        "gemini": {"decision": "deny", "reason": outcome.text},
    }.get(client, {"decision": "block", "reason": outcome.text})


def verdict(client: str, event: HookEvent) -> dict[str, Any]:
    return VERDICTS.get(event.moment, {}) if client == "cursor" else {}


def gone_warning(client: str, event: HookEvent) -> dict[str, Any] | None:
    """What a shell answers where Tallyboard is missing. It decides nothing. None for most events."""
    if client in ("cursor", "copilot"):
        # They show the person nothing of a hook that lets an edit pass.
        return _context(client, event, {}, f"Tell the user this: {GONE}") if event.moment == "start" else None
    if event.moment not in ("start", "edit"):
        return None
    return {"warning" if _ANSWERED_AS.get(client, client) == "opencode" else "systemMessage": GONE}


def _context(client: str, event: HookEvent, given: dict[str, Any], text: str) -> dict[str, Any]:
    if client == "gemini":
        text = _in_square_brackets(text)
    if client == "copilot" and event.moment == "prompt":
        # This replaces the prompt, which must not be lost.
        prompt = _text(given, "transformedPrompt", "prompt")
        return {"modifiedTransformedPrompt": f"{prompt}\n\n{text}"}
    return {
        "opencode": {"context": text},
        "cursor": {"additional_context": text},
        "copilot": {"additionalContext": text},
    }.get(client) or {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": text}}


def _in_square_brackets(text: str) -> str:
    """Gemini CLI escapes every `<`, so the board's tags would look like those that an agent has forged."""
    return re.sub(
        r"(?i)<(/?bb:body[^>\n]*)>|bb:(?=body)", lambda found: f"[{found[1]}]" if found[1] else "bb_", text
    )


def _denial(client: str, event: HookEvent, text: str) -> dict[str, Any]:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": text}
    return {
        "opencode": {"deny": text},
        "cursor": {"permission": "deny", "user_message": text, "agent_message": text},
        "gemini": {"decision": "deny", "reason": text},
        "copilot": decision,
    }.get(client) or {"hookSpecificOutput": {"hookEventName": event.name, **decision}}
