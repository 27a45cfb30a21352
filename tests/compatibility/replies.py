"""The fields of replies that no type declares, as the command gives them on the first kept board."""

import asyncio
import json
import os
import shlex
import tempfile
import zipfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from tallyboard.board.user_state import backup_scheduler, saved_heads
from tallyboard.board.user_state.backups import Series
from tallyboard.board.wiring import catalog
from tallyboard.kernel.stores import open_store
from tallyboard.transports.cli import tallyboard
from tests.compatibility.record_board import BOARDS

# A command's name ends at a colon or an option. Later lines count on what earlier ones did.
# `doctor` comes late, since the server that it starts runs on the real clock.
LINES = """
    status
    status --at 40
    notify --notify true
    agents
    brief --agent ann
    head
    events
    watch --after 0 --count 1
    grants
    grant: new --role worker
    revoke: new
    config
    config: claims.ttl_s
    config: claims.ttl_s 600
    task list
    task show: api
    task show: part
    task search: api
    task add: New --id new --after api
    task show: new
    task edit: new --priority 1
    task cancel: new
    task reopen: new
    task answer: new Yes
    task add: Signed --id signed
    task done: signed --without-landing
    gate open: go --reason Signed
    gate close: go
    gate list
    schedule add: sync --every 1h --title Sync
    schedule list
    schedule remove: sync
    note list
    note get: api/decision/cache
    note history: api/finding/slow
    note search: login
    semantic off
    note put: api/note/new --digest New
    paths list
    paths list: docs/a.md
    inbox
    send --to ann --to bob --charter Which --turns 1 --body One
    thread list
    thread show: THREAD
    worklog: THREAD
    trust: api/finding/slow
    trust: ann
    verdict: api/decision/cache verify
    policy list
    policy disable: quotas
    policy try: quotas --set quotas.writes_per_minute=1
    policy enable: quotas
    schema
    curate --dry-run
    pin: api/note/new
    why: part
    why: api/finding/slow
    why: src/a.py
    report
    import: plan.md --dry-run
    import: plan.md
    plan export
    call claim_task: '{"id":"api"}' --agent bob
    call claim_task: '{"id":"new"}' --agent bob
    call report_usage: '{"models":[{"input_tokens":9,"cost_usd":1}]}' --agent bob
    config: quotas.daily_usd 20
    spend
    call claim_task: '{"topic":"nothing"}' --agent bob
    call release_task: '{"id":"api","fence":1,"outcome":"done","digest":"d"}' --agent bob
    call update_state: '{"uri":"api/note/new","digest":"d","expect_version":0}' --agent bob
    call claim_paths: '{"paths":["docs/a.md"]}' --agent ann
    call say: '{"thread":"THREAD","body":"Two"}' --agent ann
    call say: '{"thread":"THREAD","body":"Three"}' --agent ann
    thread resume: THREAD
    thread close: THREAD
    peer key
    peer add: away peer1aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dypwgdon --via . --share-spend
    send --to bob@away --body Hello
    peer sync
    peer list
    outbox
    report --peers
    peer remove: away
    task release: api
    paths release: docs/ --force
    erase: api/note/new --reason Mistake
    checkpoint --out checkpoint.txt
    checkpoint --public-key
    prove: 5 --checkpoint checkpoint.txt
    export --out export.jsonl
    verify --deep
    verify --file export.jsonl
    replay: export.jsonl --into replayed
    rebuild
    doctor
    backup: copy
    support-bundle --out bundle.zip
    install --client cursor
    update --refresh
    uninstall --client cursor
    init --board another
    restore: copy --board another
    restore --list
"""


def replies():
    fields = defaultdict(set)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), _alone(scratch):
        with zipfile.ZipFile(BOARDS / "0.1.0/board.zip") as archive:
            archive.extractall(".tallyboard")
        now_ms = json.loads((BOARDS / "0.1.0/facts.json").read_text())["now_ms"]
        Path("plan.md").write_text("- [ ] One\n- [x] Two\n")
        thread = ""
        for line in LINES.strip().splitlines():
            name = line.strip().partition(":")[0].partition(" --")[0]
            words = shlex.split(line.replace(": ", " ", 1).replace("THREAD", thread))
            if words == ["restore", "--list"]:
                asyncio.run(_back_up(now_ms))
            result = CliRunner().invoke(
                tallyboard, [*words, "--json"], obj=lambda: now_ms, catch_exceptions=False
            )
            assert result.exit_code == 0 or words[0] == "call", (line, result.output)
            for reply in map(json.loads, result.stdout.splitlines()):
                thread = reply["thread"] if name == "send" else thread
                fields[" ".join(("reply", name, *filter(None, [reply.get("error")])))] |= {*_fields(reply)}
    return {name: {"fields": sorted(found)} for name, found in fields.items()}


async def _back_up(now_ms):
    """Here and now, since one made in the background may or may not be there in time."""
    store = open_store(str(Path(".tallyboard").resolve()), create=False)
    try:
        with store.reading() as view:
            board = saved_heads.board_id(view)
        is_made = await backup_scheduler.back_up(store, board, catalog(), lambda: now_ms)
        assert is_made, Series.of(store.location, board).about()
    finally:
        await store.close()


def _alone(folder):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TALLYBOARD_")}
    homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"), f"{folder}/home")
    ours = {"TALLYBOARD_DETECT": "off", "TALLYBOARD_HOST": "here", "TALLYBOARD_SEATS": f"{folder}/sockets"}
    ours["TALLYBOARD_BACKUPS"] = "off"
    return mock.patch.dict(os.environ, kept | homes | ours, clear=True)


def _fields(value, path=""):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(inner, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, f"{path}[]")
    elif value is not None:
        yield f"{path} {'number' if type(value) in (int, float) else type(value).__name__}"
