"""Reading, rewriting and restoring exports, as somebody who holds the file can."""

import hashlib
import io
import json

import pytest
import rfc8785

from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal
from tallyboard.kernel.audit.restore import restore
from tallyboard.kernel.audit.verify import verify_export
from tallyboard.kernel.stores import open_store


def parsed(export):
    return [json.loads(line) for line in export.splitlines()]


def joined(lines):
    return b"".join(json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in lines)


def rechained(lines):
    """With every position and hash made to fit again."""
    prev = "0" * 64
    for seq, line in enumerate((line for line in lines if "event" in line), 1):
        line["event"] |= {"seq": seq, "prev": prev}
        prev = line["hash"] = hashlib.sha256(b"\0" + rfc8785.dumps(line["event"])).hexdigest()
    return joined(lines)


def first(lines, kind):
    return next(line for line in lines if line.get("event", {}).get("type") == kind)


def verified(export, **options):
    return verify_export(io.BytesIO(export), **options)


def refusal_of(work, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        work(*arguments, **options)
    return caught.value


async def restored(export, location, code=None, **options):
    store = open_store(location, create=True)
    try:
        return restore(io.BytesIO(export), store, code or catalog(), **options)
    finally:
        await store.close()


async def story(world):
    """A little of everything that a journal holds: text, an artifact, a key, an expiry, an erasure."""
    await world.token("ci", topics=["api.**"])
    await world.operator.set_config(name="claims.ttl_s", value=60)
    tasks = [
        {"id": "a", "title": 'café "权限" 🙂', "body": "line\r\n\u2028\x7f"},
        {"id": "b", "title": "big", "body": "large " * 2000, "after": ["a"]},
        {"id": "c", "title": "regretted", "body": "gone " * 3000, "topic": "api"},
    ]
    assert (await world.lead.add_tasks(tasks=tasks, key="plan"))["ok"]
    await world.agent("ann").take(id="a")
    world.clock.advance(61)
    await world.agent("bob").take(id="c")
    regretted = (await world.events("task.added"))[2].seq
    assert (await world.operator.erase(seqs=[regretted], reason="a mistake"))["ok"]
