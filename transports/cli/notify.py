"""`notify`, and what `work` and `supervise` share of notices."""

from typing import TYPE_CHECKING

import click

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.render.inert import inert
from tallyboard.kernel import Refusal
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command

if TYPE_CHECKING:
    from tallyboard.fleet.config import Config
    from tallyboard.fleet.notices.notifier import Notifier

option = click.option(
    "--notify",
    metavar="CMD",
    multiple=True,
    help="Give this each notice, as JSON on standard input; may be repeated.",
)


def notifier(run: Invocation, board: Gateway, config: "Config") -> "Notifier":
    from tallyboard.fleet.notices import targets
    from tallyboard.fleet.notices.notifier import Notifier
    from tallyboard.fleet.runner.progress import Progress

    found = targets.configured(config)
    return Notifier(board, run.session(), config, run.place.root, Progress().say, found)


@command("notify")
@option
async def try_out(run: Invocation, notify: tuple[str, ...]) -> None:
    """Send a test notice to each command and URL that `work` and `supervise` would tell.

    \f
    The table `[notify]` of tallyboard.toml has `command` and `urls`, each one or a list; `gather`, the time
    for which a burst is gathered (default: 30s); and `ignore`, the kinds of [`needs`](#needs) to leave out.
    `--notify` replaces `command`. URLs in `TALLYBOARD_NOTIFY_URLS`, parted by spaces or commas, are added.

    A command runs in `sh`, at the project's root, and its output is dropped. Its JSON has `board`; `title`
    and `text`, which are safe to post; `needs`, the new rows of that query, with agents' words unchanged;
    `waiting`, how many there are in all; and `ended`, a list of runs, each with `command`, `ok`, `text`, `at`
    and `how`: `finished`, `halted`, `interrupted` or `crashed`. In `text`, characters that a service would
    take for markup, a mention or a URL are replaced by ones that look alike.

    A delivery has 60 seconds. One that fails is tried again after 15 seconds, doubling up to 10 minutes, and
    by the next run. What is settled meanwhile is not told. A run that ends waits 5 seconds at most, and its
    last delivery then goes on in the background. A run that is killed outright tells nothing. The same fault
    of `supervise` is told once in each hour. What each target has had is kept in your state folder, so
    runners on two machines each tell their own targets. Under a token, notices have what that token may see.
    """
    from tallyboard.fleet import config
    from tallyboard.fleet.environment import NOTIFY_URLS
    from tallyboard.fleet.notices import delivery, message, targets

    found = targets.configured(config.load(run.place.folder, {"notify": notify}))
    if not found:
        raise Refusal(
            "not_found",
            f"Notices have nowhere to go. Set {NOTIFY_URLS}, or add [notify] to {config.FILE}.",
        )
    board = (await run.ask("needs"))["board"]
    title, text = f"{inert(board)}: a test", "Notices from Tallyboard will reach you here."
    notice = message.Notice(board=board, title=title, text=text, needs=[], waiting=0, ended=[])
    sending = {one.name: delivery.start(one, "", str(run.place.root), notice) for one in found}
    faults = {name: await outcome for name, outcome in sending.items()}
    sent = [name for name, fault in faults.items() if fault is None]
    if failed := [f"The notice to {name} failed: {fault}." for name, fault in faults.items() if fault]:
        raise Refusal("unavailable", " ".join([*failed, *(f"It was sent to {name}." for name in sent)]))
    run.show({"ok": True, "sent": sent}, lambda: output.block("\n".join(f"Sent to {name}." for name in sent)))


COMMANDS = (try_out,)
