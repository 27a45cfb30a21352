"""What an auditor does afterwards, with the command line alone."""

import hashlib
import json
from pathlib import Path

from narration import check, say, step
from processes import attempt, tallyboard


async def replay(board: Path, export: Path) -> None:
    step("Export the journal, verify it, and replay it into a new board")
    head = await tallyboard("head", "--board", board)
    await tallyboard("export", "--board", board, "--out", export)
    verified = json.loads(await tallyboard("verify", "--file", export, "--against", head, "--json"))
    check(
        (verified["cursor"], verified["events"]) == (head, len(export.read_bytes().splitlines())),
        f"the export's {verified['events']:,} events form one hash chain, up to the board's head {head}",
        verified,
    )
    twin = board.with_name("replayed")
    await tallyboard("replay", export, "--into", twin)
    original, replayed = [await tallyboard("state", "--board", place) for place in (board, twin)]
    for name, state in (("original", original), ("replayed", replayed)):
        content = state.encode()
        say(f"{name} state: {len(content):,} bytes, SHA-256 {hashlib.sha256(content).hexdigest()[:16]}")
    check(json.loads(original) and original == replayed, "the two boards are identical")


async def forge(export: Path) -> None:
    step("Change one byte in a copy of the export")
    lines = export.read_bytes().splitlines(keepends=True)
    results = [index for index, line in enumerate(lines) if json.loads(line)["event"]["type"] == "task.done"]
    index = results[len(results) // 2]
    event = json.loads(lines[index])["event"]
    line = bytearray(lines[index])
    # One digit becomes another, so the line is still good JSON and only a hash can tell.
    line[line.index(b"lines=") + len(b"lines=")] ^= 1
    forged = export.with_name("forged.jsonl")
    forged.write_bytes(b"".join([*lines[:index], line, *lines[index + 1 :]]))
    say(f"Event {event['seq']} now has {event['actor']} report another line count for {event['data']['id']}.")

    ran = await attempt("verify", "--file", forged, "--json")
    verdict = json.loads(ran.out or "{}")
    say(f"verify: {verdict.get('message')}")
    check(ran.status == 1 and verdict.get("seq") == event["seq"], "verify fails, and names that event", ran)
    place = export.with_name("from-forged")
    ran = await attempt("replay", forged, "--into", place)
    check(ran.status == 1 and not place.exists(), "replay refuses it, and leaves no board behind", ran)
