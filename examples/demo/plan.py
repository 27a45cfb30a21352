"""The plan: a task for each file, a parent for each folder, and a report that comes last."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from narration import readable
from snapshot import Snapshot

from tallyboard.board import NewTask

REPORT = "report"

_ADD_UP = json.dumps({"do": "add up"})


def make(snapshot: Snapshot, workers: Sequence[str]) -> list[NewTask]:
    root = Path()
    folders = sorted({root, *(folder for name in snapshot.contents for folder in name.parents)})
    ids = {folder: f"folder-{number}" for number, folder in enumerate(folders)}
    sums = [NewTask(id=ids[name], title=f"Add up {readable(name)}/", body=_ADD_UP) for name in folders]
    for folder, task in zip(folders, sums, strict=True):
        if folder != root:
            task["parent"] = ids[folder.parent]
    measures = [
        NewTask(
            id=f"file-{number}",
            title=f"Measure {readable(name)}",
            body=_order_to_measure(snapshot.folder / name),
            parent=ids[name.parent],
        )
        for number, name in enumerate(snapshot.contents, 1)
    ]
    # One each, so that a quick worker cannot take them all. The last is kept free to be dropped.
    for task, worker in zip(measures[:-1], workers, strict=False):
        task["assignee"] = worker
    return [*sums, *measures, NewTask(id=REPORT, title="Report the total", body=_ADD_UP, after=[ids[root]])]


def _order_to_measure(path: Path) -> str:
    # Over MCP, text that looks like a body's tag is escaped, and a file's name might.
    return json.dumps({"do": "measure", "path": str(path)}).replace("<", r"\u003c").replace("&", r"\u0026")


def right_answer(snapshot: Snapshot) -> str:
    """What the report must say. It shares no code with the workers, and never asks the board."""
    contents = snapshot.contents.values()
    whole = b"".join(contents)
    lines = whole.count(b"\n")
    checksum = sum(int(hashlib.sha256(content).hexdigest()[:16], 16) for content in contents) % 2**64
    return f"files={len(contents)} lines={lines} bytes={len(whole)} checksum={checksum:016x}"
