"""`peer` and `outbox`, and the peers' part of `report`."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.operations.peers import OUTBOX_COLUMNS
from tallyboard.board.operations.spend.replies import figures
from tallyboard.board.peers import keys, routes, settings
from tallyboard.board.peers.settings import Route
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.kernel import Refusal, limits
from tallyboard.policies import access
from tallyboard.policies.peers import membership
from tallyboard.projections.spend.queries import Total
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent

_NO_PEERS = "This board has no peers. Add one with `tallyboard peer add`."
_NO_ROUTE = "This copy of the board has no route to it. Give one with `tallyboard peer add`."


async def _peers(run: Invocation, board: Gateway) -> tuple[str, list[dict[str, Any]]]:
    """The board's id, and its peers with what only this machine knows of them."""
    reply = await run.ask_on(board, "peers", {"budget_tokens": limits.BUDGET_MAX_TOKENS})
    found = settings.routes(reply["board"], board.location)
    for row in reply["peers"] if isinstance(board, Dispatcher) else ():
        marks, route = settings.marks(reply["board"], row["public_key"]), found.get(row["peer"])
        if route is not None:
            row["via"] = route.via.encode(errors="replace").decode()
        if "signed_at" in marks:
            row["heard_at"] = marks["signed_at"]
        if marks.get("spend") is not None:
            row["spend"] = figures(Total(*(marks["spend"].get(name, 0) for name in Total._fields)))
        if trouble := marks.get("trouble") if route else _NO_ROUTE:
            row["trouble"] = trouble
        if row["owed"]:
            row["why"] = trouble or _why(marks)
    return reply["board"], reply["peers"]


def _why(marks: Mapping[str, Any]) -> str:
    if "trouble" not in marks:
        return "Nothing has synced yet. Run `tallyboard peer sync`, or keep a server running."
    if "signed_at" not in marks:
        return (
            "It has never answered. Its operator must add this board's key, with the same folder, and sync."
        )
    if marks["is_holding"]:
        return "A rate there, such as mail.per_hour, delays it."
    return "Its receipt has not come. Both boards must sync, and it must still have this one as a peer."


async def _own_key(run: Invocation, board: Dispatcher) -> tuple[str, str]:
    """With the board's id."""
    from tallyboard.board.peers import envelopes, exchange

    refuse_an_agent(run)
    await board.read(lambda ctx: access.require(ctx, "operate", "peer"), run.session().authenticate)
    board_id, _ = await _peers(run, board)
    return board_id, envelopes.public_key(exchange.signer(board_id, make=True))


@command()
async def key(run: Invocation) -> None:
    """Print this board's public key, for the operator of another.

    \f
    The private key is made on first need, in `peers/` of the user's settings. No backup or export has it.
    """
    async with run.open_here() as board:
        _, own = await _own_key(run, board)
    run.show({"ok": True, "public_key": own}, lambda: print(own))


@command()
@click.argument("name")
@click.argument("public_key", metavar="KEY")
@click.option("--via", required=True, metavar="FOLDER|URL", help="A folder that both sync, or its server.")
@click.option("--share-spend", is_flag=True, help="Tell it this board's total tokens and cost.")
@click.option("--secured-by", type=click.Choice(["network"]), help="Allow http:// on a private network.")
async def add(
    run: Invocation, name: str, public_key: str, via: str, share_spend: bool, secured_by: str | None
) -> None:
    """Exchange mail with the board that has KEY, whose agents are then AGENT@NAME.

    \f
    Repeat it to change `--via` or `--share-spend`. The route stays with the user's settings, so only this
    machine syncs, and not for a copy of the board. `TALLYBOARD_CA_FILE` names a private issuer's certificate.
    """
    from tallyboard.board.peers.sync import Syncer

    route = Route(keys.parse(public_key), routes.parse(via, is_network_private=bool(secured_by)))
    async with run.open_here() as board:
        board_id, own = await _own_key(run, board)
        if own == route.key:
            raise Refusal(
                "invalid", "That is this board's own key. Give the one that the other board prints."
            )
        arguments = {"name": name, "public_key": route.key, "share_spend": share_spend}
        reply = await run.ask_on(board, "add_peer", arguments)
        await Syncer(board.kernel, board_id).reroute(reply["peer"], route)

    def for_people() -> None:
        output.line(f"Agents can write to AGENT@{reply['peer']}, once that board has added this one's key:")
        print(own)
        if not route.is_url:
            output.line(
                "Mail in the folder is signed, not encrypted: whoever can open the folder can read it."
            )

    run.show(reply | {"own_key": own}, for_people)


@command("list")
async def list_peers(run: Invocation) -> None:
    """List the peers, with the envelopes owed, delivered and received."""
    async with run.open() as board:
        _, rows = await _peers(run, board)
    columns = (
        "peer",
        "owed",
        "delivered",
        "received",
        "heard_at",
        "shares_spend",
        "via",
        "public_key",
        "trouble",
    )
    run.show({"ok": True, "peers": rows}, (lambda: output.table(columns, rows)) if rows else _NO_PEERS)


@command()
@click.argument("name")
async def remove(run: Invocation, name: str) -> None:
    """Stop all mail to and from a peer at once, and take this board's files out of the folder."""
    from tallyboard.board.peers.sync import Syncer

    async with run.open() as board:
        reply = await run.ask_on(board, "remove_peer", {"name": name})
        board_id, _ = await _peers(run, board)
        if isinstance(board, Dispatcher) and reply["peer"] in settings.routes(board_id, board.location):
            await Syncer(board.kernel, board_id).reroute(reply["peer"], None)
    unsent = f" {reply['unsent']} message(s) may not have reached it." if reply["unsent"] else ""
    run.show(reply, f"Removed {reply['peer']}.{unsent}")


@command()
@click.argument("name", required=False)
async def sync(run: Invocation, name: str | None) -> None:
    """Send and receive now, as `serve`, `mcp`, `work` and `supervise` do by themselves.

    \f
    Those sync every 2 seconds, and after trouble up to 30. At most 100 envelopes for a peer are in a folder
    at once. To a URL it only sends: that peer's mail comes to this board's `serve`. It exits with 1 if a peer
    has trouble.
    """
    from tallyboard.board.peers.sync import Syncer

    async with run.open_here() as board:
        board_id, _ = await _peers(run, board)
        only = name and await board.kernel.read(lambda ctx: membership.named(ctx, name).name)
        outcomes = {one.peer: one for one in await Syncer(board.kernel, board_id).sync(only)}
        rows = []
        for row in (await _peers(run, board))[1]:
            if only in (None, row["peer"]):
                outcome = outcomes.get(row["peer"])
                rows.append(
                    {"peer": row["peer"], "received": outcome.received if outcome else 0, "owed": row["owed"]}
                )
                if trouble := outcome.trouble if outcome else _NO_ROUTE:
                    rows[-1]["trouble"] = trouble

    def for_people() -> None:
        for row in rows:
            counts = f"{row['received']} envelope(s) received, {row['owed']} awaiting its receipt."
            output.line(f"{row['peer']}: {counts} {row.get('trouble', '')}".strip())

    is_ok = not any("trouble" in row for row in rows)
    run.show({"ok": is_ok, "peers": rows}, for_people if rows else _NO_PEERS)
    if not is_ok:
        sys.exit(1)


@command()
async def outbox(run: Invocation) -> None:
    """Show what other boards are still owed, and why."""
    reply = await run.ask_all("outbox")
    async with run.open() as board:
        why = {row["peer"]: row["why"] for row in (await _peers(run, board))[1] if "why" in row}

    def for_people() -> None:
        output.table(OUTBOX_COLUMNS, reply["outbox"])
        for peer, reason in why.items():
            output.line(f"{peer}: {reason}")

    run.show(reply | {"why": why}, for_people if reply["outbox"] else "Nothing is owed.")


async def spend_of_peers(run: Invocation) -> list[dict[str, Any]]:
    """Their totals come with their receipts, which only the machine that syncs has."""
    async with run.open_here() as board:
        _, rows = await _peers(run, board)
    return [{name: row[name] for name in ("peer", "spend", "heard_at") if name in row} for row in rows]


peer = click.Group("peer", [key, add, list_peers, remove, sync], help="Exchange mail with other boards.")

COMMANDS = (peer, outbox)
