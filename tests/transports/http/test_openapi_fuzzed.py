"""Schemathesis makes requests from the document, and holds a loopback server's responses to it."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
import tomlkit

from tallyboard.board.dispatch.watching import Watch
from tallyboard.board.workspace.locate import NOWHERE
from tallyboard.kernel import limits
from tallyboard.transports.http import openapi

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# Random text names nothing on a board, and would only ever be refused.
KNOWN = {
    "id ids after parent": ["ready", "held", "finished", "waiting"],
    "uri uris src dst": ["api/note/a", "api/note/b", "api/note/new"],
    "topic": ["api"],
    "to of holder": ["ann", "bob"],
    "name": ["claims.ttl_s", "quotas"],
    "target": ["main", "finished", "api/note/a"],
    "digest reason": ["It is so."],
    "path paths": ["src/a.py", "docs/"],
    "q": ["login"],
}


def settings():
    """A longer run: TALLYBOARD_TEST_SEED=2 TALLYBOARD_TEST_TRIALS=100."""
    return {
        "seed": int(os.environ.get("TALLYBOARD_TEST_SEED", 1)),
        "workers": 1,
        "suppress-health-check": ["all"],
        "warnings": False,
        "cache": {"enabled": False},
        "generation": {
            "max-examples": int(os.environ.get("TALLYBOARD_TEST_TRIALS", 8)),
            "database": "none",
            "no-shrink": True,
        },
        "phases": {"stateful": {"enabled": False}, "coverage": {"unexpected-methods": ["put"]}},
        "checks": {
            # The board takes "600" for 600, and refuses what no schema can rule out, such as a cycle.
            "negative_data_rejection": {"enabled": False},
            "positive_data_acceptance": {"enabled": False},
        },
        # Or it would end its own token, whose name it has read in a reply.
        "operations": [{"include-operation-id": ["grant", "revoke"], "parameters": {"body.name": "carol"}}],
        "dictionaries": {names.split()[0]: {"values": values} for names, values in KNOWN.items()},
        # With many names under one token, a call that gives none is refused.
        "parameters": {"body.agent": "ann"}
        | {
            f"body.{name}{each}": {"dictionary": names.split()[0], "probability": 0.7}
            for names in KNOWN
            for name in names.split()
            for each in ("", "[*]")
        },
    }


async def furnish(world, token):
    await world.add("ready", "held", "finished", topic="api", body="Fix the login.")
    await world.add("waiting", after=["held"])
    ann = world.agent("ann", token)
    await ann.do("finished")
    await ann.take(id="held")
    await ann.claim_paths(paths=["src/a.py"])
    await world.agent("bob").join()
    await ann.say(to="bob", body="The login is slow.")
    for name in "ab":
        await ann.update_state(uri=f"api/note/{name}", digest="The login is slow.", body={"ms": 900})


async def test_the_server_keeps_to_its_document(world, serve, monkeypatch, caplog):
    token = await world.token("holder-of-the-token", "operator")
    await furnish(world, token)
    # No made-up path is opened, no call waits, and each stream ends.
    world.dispatcher.place = NOWHERE
    world.dispatcher.waiting.end()
    wakes = Watch.wakes

    def briefly(watch):
        asyncio.get_running_loop().call_later(0.02, watch.end)
        return wakes(watch)

    monkeypatch.setattr(Watch, "wakes", briefly)
    # It tries a wrong token on each operation, while the clock stands still.
    monkeypatch.setattr(limits, "BAD_TOKENS", 1_000_000)
    requests = []
    url = await serve(log_request=requests.append)
    Path("schemathesis.toml").write_text(tomlkit.dumps(settings()))

    run = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", url + openapi.PATH),
        *("--header", f"Authorization: Bearer {token}"),
        env=os.environ | {"NO_PROXY": "*", "no_proxy": "*", "PYTHONHASHSEED": "0"},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        printed = (await run.communicate())[0].decode()
    finally:
        if run.returncode is None:
            run.kill()
    print(printed)
    assert run.returncode == 0
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
    assert (await world.agent("ann", token).head())["ok"]
    paths = set(openapi.document(world.kernel.rules)["paths"])
    admitted = {one["route"] for one in requests if one["status"] not in (401, 403, 405)}
    assert paths - admitted == set()
    answered = {one["route"] for one in requests if one["status"] == 200}
    assert len(paths & answered) > len(paths) / 2, sorted(paths - answered)
    world.verify()
