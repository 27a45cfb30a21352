"""Which of each client's events call the hook."""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tallyboard.fleet.clients.hooks import javascript, opencode, pi

# "call" comes before one of the board's tools, by the client's event that is also before an edit.
# An idle conversation's plug-in asks "wait" until there is mail, then takes it with "mail".
Moment = Literal[
    "start",
    "compact",
    "prompt",
    "edit",
    "call",
    "tool",
    "helper_start",
    "helper_stop",
    "stop",
    "wait",
    "mail",
]

# Cursor does not say which server a tool is of.
TOOLS = (
    "join|status|wait|add_tasks|edit_task|claim_task|release_task|update_state|link_state|get_state|"
    "list_keys|search_keys|claim_paths|release_paths|say|ack_mail|read_mail|review"
)
# How each client names the board's tools. Codex needs no hook for them: its calls say whose they are.
BOARD_TOOLS = {
    "claude": r"mcp__tallyboard__(\w+)",
    "opencode": r"tallyboard_(\w+)",
    "cursor": f"MCP:({TOOLS})",
    "gemini": r"mcp_tallyboard_(\w+)",
    "copilot": r"tallyboard-(\w+)",
}

# What to give a client as the hook's time limit. The hook gives up sooner.
TIMEOUT_S = 15

# What the person is told where a hook cannot start.
GONE = (
    "Tallyboard cannot start, so edits are not checked against claims. "
    "Its launcher or program is gone: run tallyboard install in this project again."
)


class HookEvent(NamedTuple):
    """To be registered as `tallyboard hook CLIENT`, followed by `arguments`."""

    # The client's own name for it.
    name: str
    moment: Moment
    # The tools that it is for, as the client's `matcher`. None for all.
    matcher: str | None = None
    # Whether the client's JSON leaves out which event it is.
    needs_flag: bool = False

    @property
    def arguments(self) -> tuple[str, ...]:
        return ("--event", self.name) if self.needs_flag else ()


def _before(client: str, edits: str) -> str:
    return f"^({edits}|{BOARD_TOOLS[client]})$"


def _like_claude(edits: str) -> tuple[HookEvent, ...]:
    return (
        # It also follows a compaction.
        HookEvent("SessionStart", "start"),
        HookEvent("UserPromptSubmit", "prompt"),
        HookEvent("PreToolUse", "edit", edits),
        HookEvent("PostToolUse", "tool"),
        HookEvent("SubagentStart", "helper_start"),
        HookEvent("SubagentStop", "helper_stop"),
        HookEvent("Stop", "stop"),
    )


_MAIL = (HookEvent("mail.wait", "wait"), HookEvent("mail.take", "mail"))

EVENTS: dict[str, tuple[HookEvent, ...]] = {
    "claude": (
        *_like_claude(_before("claude", "Edit|Write|MultiEdit|NotebookEdit")),
        HookEvent("PostToolUseFailure", "tool"),
    ),
    "codex": _like_claude("apply_patch|Edit|Write"),
    # Nothing is registered for these: the plug-in sends them.
    "opencode": (
        HookEvent("chat.message", "prompt"),
        HookEvent("session.compacted", "compact"),
        HookEvent(
            "tool.execute.before", "edit", _before("opencode", "edit|write|multiedit|patch|apply_patch")
        ),
        HookEvent("tool.execute.after", "tool"),
        HookEvent("helper.message", "helper_start"),
        HookEvent("helper.idle", "helper_stop"),
        HookEvent("session.idle", "stop"),
        *_MAIL,
    ),
    # Its hooks on prompts and helpers cannot say anything to the model.
    "cursor": (
        HookEvent("sessionStart", "start"),
        HookEvent("preCompact", "compact"),
        HookEvent("preToolUse", "edit", "^(Write|Delete)$"),
        # Apart from edits, since it gets another verdict.
        HookEvent("preToolUse", "call", f"^{BOARD_TOOLS['cursor']}$"),
        HookEvent("postToolUse", "tool"),
        HookEvent("postToolUseFailure", "tool"),
        HookEvent("subagentStart", "helper_start"),
        HookEvent("subagentStop", "helper_stop"),
        HookEvent("stop", "stop"),
    ),
    "gemini": (
        HookEvent("SessionStart", "start"),
        HookEvent("PreCompress", "compact"),
        HookEvent("BeforeAgent", "prompt"),
        HookEvent("BeforeTool", "edit", _before("gemini", "write_file|replace")),
        HookEvent("AfterTool", "tool"),
        HookEvent("AfterAgent", "stop"),
    ),
    "copilot": (
        HookEvent("sessionStart", "start", needs_flag=True),
        HookEvent("preCompact", "compact", needs_flag=True),
        # What a command prints for userPromptSubmitted is dropped.
        HookEvent("userPromptTransformed", "prompt", needs_flag=True),
        HookEvent(
            "preToolUse",
            "edit",
            _before("copilot", "edit|create|str_replace_editor|apply_patch"),
            needs_flag=True,
        ),
        HookEvent("postToolUse", "tool", needs_flag=True),
        HookEvent("postToolUseFailure", "tool", needs_flag=True),
        HookEvent("subagentStart", "helper_start", needs_flag=True),
        HookEvent("subagentStop", "helper_stop", needs_flag=True),
        HookEvent("agentStop", "stop", needs_flag=True),
    ),
    # The extension sends these.
    "pi": (
        HookEvent("before_agent_start", "prompt"),
        HookEvent("session_compact", "compact"),
        HookEvent("tool_call", "edit", "edit|write"),
        HookEvent("tool_result", "tool"),
        HookEvent("agent_end", "stop"),
        *_MAIL,
    ),
}


def opencode_plugin(command: Sequence[str]) -> str:
    """A plug-in's JavaScript. `command` is the hook's whole line: `["tallyboard", "hook", "opencode"]`."""
    return _javascript("opencode", command) + opencode.SOURCE


def pi_extension(command: Sequence[str], server: Sequence[str]) -> str:
    return _javascript("pi", command, server=list(server)) + pi.SOURCE


def _javascript(client: str, command: Sequence[str], **more: object) -> str:
    if isinstance(command, str):
        raise TypeError("Give the command as a list of words. It is not run through a shell.")
    edits = next(event.matcher for event in EVENTS[client] if event.moment == "edit")
    settings = {
        "command": list(command),
        "edits": f"^({edits})$",
        "timeoutMs": TIMEOUT_S * 1000,
        "gone": GONE,
    }
    return javascript.SOURCE.replace("{/* settings */}", json.dumps(settings | more))
