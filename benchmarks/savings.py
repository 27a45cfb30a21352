"""Tokens with the board against tokens without it: a table, and a scripted fan-out."""

import asyncio
import json
import random
from pathlib import Path
from typing import Any

from benchmarks import prose
from benchmarks.client import Reply, Server, serve
from benchmarks.row import Figure, Row, require
from tallyboard.board.render import tokens

TABLE_ROWS = 30
# The saving depends on little else, so both a short and a long report are measured.
REPORT_TOKENS = (300, 2000)

_BACKGROUND = """We are auditing the shop's back end before the card processor's review in May. Find every \
place where a failed or repeated request could charge a customer twice, lose an order or expose card data. \
Read the code and its tests, and change nothing. Leave out style and speed. Treat the gateway as able to \
time out after it has acted, and the queue as able to deliver a message twice. For each finding give the \
file and line, the sequence of events that triggers it, how severe it is, and the smallest fix. Say what you \
did not get to. Begin with your conclusion, and say whether anything needs a decision from me."""
_CONCLUSIONS = {
    "payments": "One severe fault: a retry after a gateway timeout makes a new idempotency key and can "
    "charge twice (charge.py:88). Derive the key from the order id.",
    "orders": "Orders can be lost: the message is acknowledged before the commit (consumer.py:41). "
    "Swap the two; the handler is already safe to repeat.",
    "refunds": "Two concurrent partial refunds can exceed the charge, since the balance is read without "
    "a lock (refund.py:57). Lock the payment row.",
    "webhooks": "Signatures are checked, but old events can be replayed (verify.py:23). Reject timestamps "
    "older than five minutes and store event ids.",
    "logging": "No card numbers reach the logs, but gateway errors include the holder's name and the expiry "
    "date (errors.py:112). Redact both.",
}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


async def _table(folder: Path, rounds: int) -> list[Figure]:
    chance, uri = random.Random(0), "ci/result/tests"
    records = [
        {
            "test": f"test_{chance.choice(('create', 'void', 'list', 'refund'))}_invoice_{number}",
            "module": chance.choice(list(_CONCLUSIONS)),
            "status": chance.choice(("passed", "passed", "passed", "failed")),
            "duration_ms": chance.randrange(5, 4000),
            "retries": chance.randrange(3),
            "owner": chance.choice(("billing", "platform", "checkout")),
        }
        for number in range(TABLE_ROWS)
    ]
    async with serve(folder / "board", "reader") as server:
        await server.call("update_state", uri=uri, digest="Last night's tests.", body=_compact(records))
        reply = await server.call("get_state", uris=[uri], mode="table")
    cells = [{name: str(value) for name, value in record.items()} for record in records]
    require(reply.rows("rows") == cells, f"the table differs from the records: {reply.text}")
    cost, baseline = tokens.count(reply.text), tokens.count(_compact(records))
    return [Figure(f"table of {TABLE_ROWS} rows", cost, "tokens", "compact JSON", baseline)]


def _report(part: str, size: int) -> str:
    chance, report = random.Random(part), _CONCLUSIONS[part]
    while tokens.count(report) < size:
        report += f"\n{prose.words(chance, 8)}."
    return report


def _delegation(prompt: str, answer: str) -> int:
    return tokens.count(_compact({"name": "delegate", "arguments": {"prompt": prompt}})) + tokens.count(
        answer
    )


async def _fan_out_once(server: Server, size: int) -> list[Figure]:
    """Follows the fan-out skill."""
    spent = 0

    async def parent(tool: str, **arguments: Any) -> Reply:
        nonlocal spent
        arguments["agent"] = "lead"
        reply = await server.call(tool, **arguments)
        spent += tokens.count(_compact({"name": tool, "arguments": arguments})) + tokens.count(reply.text)
        return reply

    background, baseline = "audit/brief/background", 0
    reports = {f"audit/finding/{part}": _report(part, size) for part in _CONCLUSIONS}
    await parent("join")
    await parent("update_state", uri=background, digest="What the audit looks for.", body=_BACKGROUND)
    for number, (part, uri) in enumerate(zip(_CONCLUSIONS, reports, strict=True), 1):
        agent, share = f"audit-{number}", f"Your part: the {part} module."
        read = await server.call("get_state", uris=[background], mode="full", agent=agent)
        require(_BACKGROUND in read.text, "a helper did not get the background")
        await server.call("update_state", uri=uri, digest=_CONCLUSIONS[part], body=reports[uri], agent=agent)
        spent += _delegation(
            f"You are `{agent}`; pass that as `agent` in every board call. Read `{background}` in full. "
            f"{share} Write your findings to `{uri}`, with the conclusion as the digest. "
            "Reply in three lines: the outcome, the address, and anything I must decide.",
            f"Audited {part}; one fault needs a fix.\n{uri}\nNothing to decide.",
        )
        baseline += _delegation(f"{_BACKGROUND} {share}", reports[uri])
    digests = [row["digest"] for row in (await parent("get_state", uris=list(reports))).rows("entries")]
    require(digests == list(_CONCLUSIONS.values()), "the parent did not get every conclusion")
    work = f"scripted fan-out, {size:,}-token reports"
    figures = [Figure(f"{work}, digests only", spent, "tokens", "full reports", baseline)]
    uri, report = next(iter(reports.items()))
    opened = await parent("get_state", uris=[uri], mode="full", budget_tokens=2 * size)
    require(report in opened.text, "the parent did not get the whole report")
    return [*figures, Figure(f"{work}, one opened", spent, "tokens", "full reports", baseline)]


async def _standing_cost(server: Server) -> int:
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in (await server.client.list_tools()).tools
    ]
    skill = (await server.client.get_prompt("tallyboard-fan-out")).messages[0].content
    texts = (_compact(tools), server.client.instructions or "", getattr(skill, "text", ""))
    require(all(texts), "the server's instructions or its skill are missing")
    return sum(map(tokens.count, texts))


async def _fan_out(folder: Path, rounds: int) -> list[Figure]:
    figures = []
    for size in REPORT_TOKENS:
        async with serve(folder / f"board-{size}", "lead") as server:
            figures += await _fan_out_once(server, size)
            standing = await _standing_cost(server)
    return [*figures, Figure("tools, instructions and fan-out skill, besides", standing, "tokens")]


ROWS: dict[str, Row] = {
    "table": lambda folder, rounds: asyncio.run(_table(folder, rounds)),
    "fan-out": lambda folder, rounds: asyncio.run(_fan_out(folder, rounds)),
}
