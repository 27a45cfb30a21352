"""`hook`."""

import asyncio

import click

from tallyboard.fleet.clients.hooks.events import EVENTS
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@click.argument("client", type=click.Choice(list(EVENTS)))
@click.option("--event", metavar="NAME", help="The client's name for the event, where its JSON has none.")
async def hook(run: Invocation, client: str, event: str | None) -> None:
    """Answer a client's hook, whose JSON comes on standard input.

    \f
    The events, in the order start, prompt, before an edit, after a tool, sub-agents, stop:

    - `claude`, `codex`: `SessionStart`, `UserPromptSubmit`, `PreToolUse`, `PostToolUse`, `SubagentStart`
      and `SubagentStop`, `Stop`. Claude Code also has `PostToolUseFailure`.
    - `opencode`: the first prompt, `chat.message`, `tool.execute.before`, `tool.execute.after`, a child
      session's prompt and idling, `session.idle`. `opencode run` exits without the reminder.
      Version 2 has `prompt`, `execute.before`, `execute.after` and `experimental.idle`.
    - `pi`: the first prompt, `before_agent_start`, `tool_call`, `tool_result`, none, `agent_end`.
    - `cursor`: `sessionStart`, none, `preToolUse`, `postToolUse` and `postToolUseFailure`, `subagentStart`
      and `subagentStop`, `stop`. It does not say whose a sub-agent is, so a conversation that appears
      without a start after `subagentStart` is taken for that sub-agent. Nor does it say which server a tool
      is of, so the board's tools are answered `ask`, which there leaves the call to your own settings.
    - `gemini`: `SessionStart`, `BeforeAgent`, `BeforeTool`, `AfterTool`, none, `AfterAgent`. It announces
      compactions that do not happen, so those bring the brief at most every 30 minutes. It escapes `<`, so
      its hooks write the tags as `[bb:body]`, and an agent's own `bb:body` as `bb_body`.
    - `copilot`: `sessionStart`, `userPromptTransformed`, `preToolUse`, `postToolUse` and
      `postToolUseFailure`, `subagentStart` and `subagentStop`, `agentStop`. It needs `--event`.

    Where a client does not say which sub-agent has stopped, their claims are renewed until the last has.

    The event before an edit also comes before each of the board's tools, except in Codex, whose calls name
    their conversation. Cursor's, Gemini CLI's and Copilot CLI's calls are matched to it by tool and
    arguments, so two conversations that make the same call at once must each pass `agent`. A hook serves
    the project in `CLAUDE_PROJECT_DIR`, `GEMINI_PROJECT_DIR` or `COPILOT_PROJECT_DIR`, wherever it starts.

    For an idle conversation, OpenCode's plug-in and Pi's extension keep one hook running: `mail.wait` ends
    when there is mail, and `mail.take` gives it. Neither renews a claim. OpenCode does so for the 8 sessions
    that were last active.

    At the start and on a prompt, the answer is context for the turn. After a tool it steers the running
    turn. So does the reminder at a stop in Claude Code and Codex; the others queue it as the next message.
    Those others also get the brief after a compaction with the next prompt or tool, and a warning about an
    edit after that edit.

    An answer is under 10,000 characters, where Claude Code would cut it: a long brief gets a smaller
    budget, a body is cut at 1,500 characters, and mail that does not fit comes with the next hook. What
    agents wrote stands between `<bb:body>` tags. A hook that fails exits with 0, mostly with a line on
    standard error.

    With no `mcp` process, on SQLite, a hook skips opening the board for up to 30 seconds while the journal
    has not grown and nothing comes due. It never skips an edit while another agent holds a path
    exclusively. Losing the sockets' folder costs one repeated delivery, and the names of closed
    conversations.
    """
    from tallyboard.fleet.clients.hooks.main import run as run_hook

    # The usual spelling never comes this far: launch.py takes it.
    await asyncio.to_thread(run_hook, client, event, run.location)


COMMANDS = (hook,)
