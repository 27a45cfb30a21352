"""Asking each server in a list of URLs for its board, and whether they all have the same one."""

import asyncio
from itertools import permutations
from typing import Any, NamedTuple

from tallyboard.board.protocol.session import Session
from tallyboard.board.remote.client import open_remote
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.refusal import quote
from tallyboard.policies.access import BadToken


class Survey(NamedTuple):
    # By URL, the replies to `head`, and the refusals of the other servers.
    heads: dict[str, dict[str, Any]]
    refusals: dict[str, Refusal]


async def survey(location: str, session: Session, place: Place) -> Survey:
    """Refuses with `conflict` if the servers that answer do not share one journal."""

    async def ask(url: str, name: str, **arguments: Any) -> dict[str, Any] | Refusal:
        async with open_remote(location, place, system_clock, only=url) as remote:
            answer = await remote.call(session, name, arguments)
        return answer.refusal or await answer.data()

    urls = [*dict.fromkeys(location.split(","))]
    answers = dict(zip(urls, await asyncio.gather(*(ask(url, "head") for url in urls)), strict=True))
    heads = {url: one for url, one in answers.items() if not isinstance(one, Refusal)}
    refusals = {url: one for url, one in answers.items() if isinstance(one, Refusal)}
    for url, head in heads.items():
        for other, refusal in refusals.items():
            if isinstance(refusal, BadToken):
                raise _differ(f"{url} has {quote(head['name'])} and lets you in, and {other} does not")
    for (url, head), (other, theirs) in permutations(heads.items(), 2):
        if head["board"] != theirs["board"]:
            raise _differ(f"{url} has {_named(head)}, and {other} has {_named(theirs)}")
        # A copy has the same id and tokens. Servers of one store know each other's earlier cursors.
        known = await ask(other, "events", after=head["cursor"], limit=1)
        if isinstance(known, Refusal) and known.code == "invalid":
            raise _differ(f"{url} and {other} have separate copies of {quote(head['name'])}")
    return Survey(heads, refusals)


def _named(head: dict[str, Any]) -> str:
    return f"{quote(head['name'])} ({head['board'][:8]})"


def _differ(how: str) -> Refusal:
    return Refusal("conflict", f"These URLs serve different boards: {how}. List only the servers of one.")
