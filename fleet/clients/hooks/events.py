"""Which of each client's events call the hook."""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tallyboard.fleet.clients.hooks import opencode

Moment = Literal["start", "compact", "prompt", "edit", "tool", "helper_start", "helper_stop", "stop"]

# What to give a client as the hook's time limit. The hook gives up sooner.
TIMEOUT_S = 15


class Event(NamedTuple):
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


def _like_claude(edits: str) -> tuple[Event, ...]:
    return (
        # It also follows a compaction.
        Event("SessionStart", "start"),
        Event("UserPromptSubmit", "prompt"),
        Event("PreToolUse", "edit", edits),
        Event("PostToolUse", "tool"),
        Event("SubagentStart", "helper_start"),
        Event("SubagentStop", "helper_stop"),
        Event("Stop", "stop"),
    )


EVENTS: dict[str, tuple[Event, ...]] = {
    "claude": _like_claude("Edit|Write|MultiEdit|NotebookEdit"),
    "codex": _like_claude("apply_patch|Edit|Write"),
    # Nothing is registered for these: the plug-in sends them.
    "opencode": (
        Event("chat.message", "prompt"),
        Event("session.compacted", "compact"),
        Event("tool.execute.before", "edit", "edit|write|multiedit|patch|apply_patch"),
        Event("tool.execute.after", "tool"),
        Event("helper.message", "helper_start"),
        Event("helper.idle", "helper_stop"),
        Event("session.idle", "stop"),
    ),
    # Its hooks on prompts and helpers cannot say anything to the model.
    "cursor": (
        Event("sessionStart", "start"),
        Event("preCompact", "compact"),
        Event("preToolUse", "edit", "Write|Delete"),
        Event("postToolUse", "tool"),
        Event("stop", "stop"),
    ),
    "gemini": (
        Event("SessionStart", "start"),
        Event("PreCompress", "compact"),
        Event("BeforeAgent", "prompt"),
        Event("BeforeTool", "edit", "^(write_file|replace)$"),
        Event("AfterTool", "tool"),
        Event("AfterAgent", "stop"),
    ),
    "copilot": (
        Event("sessionStart", "start", needs_flag=True),
        Event("preCompact", "compact", needs_flag=True),
        # What a command prints for userPromptSubmitted is dropped.
        Event("userPromptTransformed", "prompt", needs_flag=True),
        Event("preToolUse", "edit", "edit|create|str_replace_editor|apply_patch", needs_flag=True),
        Event("postToolUse", "tool", needs_flag=True),
        Event("subagentStart", "helper_start", needs_flag=True),
        Event("subagentStop", "helper_stop", needs_flag=True),
        Event("agentStop", "stop", needs_flag=True),
    ),
}


def opencode_plugin(command: Sequence[str]) -> str:
    """A plug-in's JavaScript. `command` is the hook's whole line: `["tallyboard", "hook", "opencode"]`."""
    if isinstance(command, str):
        raise TypeError("Give the command as a list of words. It is not run through a shell.")
    edits = next(event.matcher for event in EVENTS["opencode"] if event.moment == "edit")
    settings = {"command": list(command), "edits": f"^({edits})$", "timeoutMs": TIMEOUT_S * 1000}
    return opencode.SOURCE.replace("{/* settings */}", json.dumps(settings))
