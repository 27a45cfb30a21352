"""`inbox`, `send`, `thread` and `worklog`."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import Any

import click

from tallyboard.board.protocol.columns import THREADS
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.workspace import input_files
from tallyboard.board.workspace.locate import locate
from tallyboard.board.workspace.worklog import Worklog, entry, missing
from tallyboard.kernel import Refusal, limits
from tallyboard.policies.access import OPERATOR
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import force_option
from tallyboard.transports.shared.commands import Nearest

_thread = click.argument("thread_id", metavar="THREAD")
_message = click.option("--message", "-m", "body", help="What its agents are told.")


async def _whole_messages(
    run: Invocation, dispatcher: Gateway | Nearest, name: str, arguments: dict[str, Any], head: dict[str, Any]
) -> AsyncIterator[dict[str, Any]]:
    """Puts together those that span pages. `head` gets the reply's other fields."""
    arguments, begun = arguments | {"budget_tokens": limits.BUDGET_MAX_TOKENS}, None
    while True:
        page = await run.ask_on(dispatcher, name, arguments)
        head |= {
            key: page[key]
            for key in page.keys() - {"messages", "omitted", "next_page", "left_out", "ack_mail"}
        }
        for message in page["messages"]:
            if begun is not None and begun["id"] == message["id"]:
                begun["body"] += message["body"]
                continue
            if begun is not None:
                yield begun
            begun = message
        if "next_page" not in page:
            break
        arguments["page"] = page["next_page"]
    if begun is not None:
        yield begun


async def _show(run: Invocation, name: str, arguments: dict[str, Any], none: str) -> list[dict[str, Any]]:
    head: dict[str, Any] = {}
    async with run.reach() as dispatcher:
        messages = [message async for message in _whole_messages(run, dispatcher, name, arguments, head)]

    def for_people() -> None:
        if "state" in head:
            output.line(f"Thread {head['thread']} is {head['state']}.")
        elif not messages:
            output.line(none)
        for number, message in enumerate(messages):
            if number or "state" in head:
                output.block("")
            output.fields(
                {key: value for key, value in message.items() if key not in ("body", "age_s", "aside")}
            )
            output.block("\n".join(f"    {line}" for line in message["body"].splitlines()))

    run.show(head | {"messages": messages}, for_people)
    return messages


@command()
@click.option("--agent", help="Look at this agent's mail instead of your own.")
@click.option(
    "--ack", "ids", multiple=True, metavar="ID", help="Acknowledge this message of yours; may be repeated."
)
@click.option("--all", "everything", is_flag=True, help="Also what has been read, and what was sent.")
@click.option("--threads", "by_thread", is_flag=True, help="List the mailbox's threads.")
@click.option("--thread", "thread_id", metavar="THREAD", help="Show this thread whole.")
async def inbox(
    run: Invocation,
    agent: str | None,
    ids: tuple[str, ...],
    everything: bool,
    by_thread: bool,
    thread_id: str | None,
) -> None:
    """Show mail that is unread or needs acknowledging, or browse a mailbox. Looking marks nothing."""
    if sum(map(bool, (ids, everything, by_thread, thread_id))) > 1:
        raise click.UsageError("Give only one of --ack, --all, --threads and --thread.")
    if everything or by_thread:
        agent = agent or (await run.ask("whoami"))["agent"]
    if thread_id:
        await _show(run, "read_mail", {"thread": thread_id}, "")
    elif by_thread:
        await _list_threads(run, of=agent)
    elif everything:
        await _show(run, "inbox", {"of": agent, "all": True}, "There is no mail.")
    elif not ids:
        name, arguments = ("inbox", {"of": agent}) if agent else ("read_mail", {})
        await _show(run, name, arguments, "No mail is waiting.")
    elif agent not in (None, OPERATOR):
        raise click.UsageError("Only an agent itself acknowledges its mail. Leave out --agent or --ack.")
    else:
        run.show(await run.ask("ack_mail", ids=ids), f"Acknowledged {', '.join(ids)}.")


@command()
@click.argument("text", metavar="[BODY]", required=False)
@click.option("--body", help="The same as BODY. Either may be - for standard input.")
@click.option("--to", multiple=True, metavar="AGENT", help="A name, or * for every agent; may be repeated.")
@click.option("--cc", multiple=True, metavar="AGENT", help="May be repeated.")
@click.option("--bcc", multiple=True, metavar="AGENT", help="May be repeated.")
@click.option("--subject", help="One line.")
@click.option("--thread", help="Post in this thread, to everyone openly in it.")
@click.option("--reply-to", metavar="ID", help="Answer this message, and so acknowledge it.")
@click.option("--need-ack", is_flag=True, help="It stays in each recipient's mail until acknowledged.")
@click.option("--charter", help="Topic and scope. It opens a governed thread among the recipients.")
@click.option("--turns", type=int, help="With --charter: messages for each participant.")
async def send(run: Invocation, text: str | None, body: str | None, **arguments: Any) -> None:
    """Send mail: as the operator, or in an agent's shell as that agent."""
    if (text is None) == (body is None):
        raise click.UsageError("Give the message once: as BODY or with --body.")
    reply = await run.ask("say", body=input_files.given_text(text or body), **arguments)
    state = f", which is {reply['state']}" if "state" in reply else ""
    answers = f" It answers the question on {reply['answered']}." if "answered" in reply else ""
    run.show(reply, f"Sent {reply['id']} in thread {reply['thread']}{state}.{answers}")


@command("list")
async def list_threads(run: Invocation) -> None:
    """List the threads, the latest first."""
    await _list_threads(run)


async def _list_threads(run: Invocation, **arguments: Any) -> None:
    reply = await run.ask_all("threads", **arguments)
    rows = reply["threads"]
    run.show(reply, (lambda: output.table(THREADS, rows)) if rows else "There are no threads.")


@command()
@_thread
async def show(run: Invocation, thread_id: str) -> None:
    """Show a whole thread. Looking marks nothing."""
    await _show(run, "read_mail", {"thread": thread_id}, "")


@command()
@_thread
@_message
async def resume(run: Invocation, thread_id: str, body: str | None) -> None:
    """Let a paused thread go on, with all its turns."""
    reply = await run.ask("resume_thread", thread=thread_id, body=body)
    others = ", ".join(reply.get("not_resumed", ()))
    rest = f" Only their own operator gives new turns to {others}." if others else ""
    run.show(reply, f"Thread {thread_id} is {reply['state']}.{rest}")


@command()
@_thread
@_message
async def close(run: Invocation, thread_id: str, body: str | None) -> None:
    """End a thread for good."""
    reply = await run.ask("close_thread", thread=thread_id, body=body)
    run.show(reply, f"Thread {thread_id} is {reply['state']}.")


async def _subject(run: Invocation, dispatcher: Gateway, thread_id: str) -> str:
    arguments = {"thread": thread_id, "budget_tokens": limits.BUDGET_MAX_TOKENS}
    first = (await run.ask_on(dispatcher, "read_mail", arguments))["messages"][0]
    # Only those who see everything are told the times, and which messages are asides.
    if "at" not in first:
        raise Refusal("forbidden", "A worklog needs the operator or an auditor. Use `thread show` instead.")
    return str(first.get("subject") or first.get("charter") or thread_id)


@command()
@_thread
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Append what this file lacks.")
@click.option("--follow", "-f", "stay", is_flag=True, help="Go on until the thread is closed.")
@force_option
async def worklog(run: Invocation, thread_id: str, out: Path | None, stay: bool, force: bool) -> None:
    """Write a thread as Markdown, without Bcc, for `tail -F` or a synced folder.

    \f
    A message without a subject takes the thread's subject or charter. In a subject, `|` is written `/`, and
    HTML and images are escaped. Control characters are shown as text. Each message ends with a comment that
    names it, so another run can complete one that was cut short. One run at a time may write to a file, and
    a file that is neither a worklog nor text needs `--force`.
    """
    async with run.open() as dispatcher, AsyncExitStack() as stack:
        now = await run.ask_on(dispatcher, "head", {})
        following = dispatcher.follow(
            run.session(), {"types": "mail.sent,thread.closed", "after": now["cursor"]}, waking=False
        )
        wakes = await stack.enter_async_context(aclosing(following))
        subject, log = await _subject(run, dispatcher, thread_id), None
        if out is not None:
            location = locate(run.location, run.place)
            log = stack.enter_context(Worklog(out, thread_id, now["board"], location, force))
        messages: list[dict[str, Any]] = []
        count = 0
        while True:
            head: dict[str, Any] = {}
            before = [int(message["id"][1:]) for message in messages]
            arguments = {"thread": thread_id, "page": f"m{max(before, default=0) + 1}.0"}
            messages += [one async for one in _whole_messages(run, dispatcher, "read_mail", arguments, head)]
            for message in missing(messages, log.written() if log else {*before}):
                count += 1
                if log:
                    log.append(message, subject)
                elif run.as_json:
                    output.json(
                        {key: value for key, value in message.items() if key not in ("bcc", "unacknowledged")}
                    )
                else:
                    print(entry(message, subject), flush=True)
            if not stay or head["state"] == "closed":
                break
            await anext(wakes)
    if out is not None:
        run.show({"ok": True, "appended": count}, f"Appended {count} to {out}")


thread = click.Group("thread", [list_threads, show, resume, close], help="Read along, and step in.")

COMMANDS = (inbox, send, thread, worklog)
