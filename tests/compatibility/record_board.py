"""Keeps a board as this version writes it: `python -m tests.compatibility.record_board NAME`."""

import argparse
import asyncio
import json
import os
import shutil
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tallyboard.board.operations import grants
from tallyboard.kernel.audit import signed_note
from tallyboard.kernel.audit.checkpoint import Checkpoints
from tallyboard.kernel.audit.verify import verify_board
from tests.compatibility import story
from tests.support.clock import ManualClock
from tests.support.rig import TALLY, Rig, installed

BOARDS = Path(__file__).with_name("boards")


async def record(into):
    """Plays the story in the current folder."""
    async with Rig(os.path.abspath("board"), ManualClock(), installed(TALLY)) as world:
        # A token that looks real would alarm whatever scans this repository for secrets.
        with mock.patch.object(grants, "secrets") as secrets:
            secrets.token_hex.side_effect = ["kept", "revoked", "expired"]
            token = await story.play(world)
        (into / "export.jsonl").write_bytes(await world.export())
        (into / "state.json").write_bytes(await world.state())
        verify_board(world.kernel.store, anchors=[checkpoints := Checkpoints()])
        key, checkpoint = Ed25519PrivateKey.generate(), checkpoints.latest()
        (into / "checkpoint.txt").write_bytes(
            signed_note.sign(str(checkpoint), checkpoint.origin, key).encode()
        )
        facts = {
            "cursor": await world.head(),
            "now_ms": world.clock(),
            "token": token,
            "key": str(signed_note.Verifier.of(checkpoint.origin, key)),
        }
    (into / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    # Packed, so that nothing can open the kept board itself and upgrade it.
    with zipfile.ZipFile(into / "board.zip", "w") as archive:
        for path in sorted(path for path in Path("board").rglob("*") if path.is_file()):
            entry = zipfile.ZipInfo(str(path.relative_to("board")))
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def unpacked(folder):
    """The bytes of every file that is kept."""
    with zipfile.ZipFile(folder / "board.zip") as archive:
        packed = {name: archive.read(name) for name in archive.namelist()}
    return packed | {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".zip"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="The version that writes it, such as 0.2.0.")
    parser.add_argument("--replace", action="store_true", help="Only for a version that is not released.")
    options = parser.parse_args()
    kept = BOARDS / options.name
    if kept.exists() and not options.replace:
        parser.error(f"{options.name} is kept already, and users may have boards like it. Give a new name.")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {f"XDG_{name}_HOME": scratch for name in ("CONFIG", "STATE", "CACHE")}
        os.environ["TALLYBOARD_BACKUPS"] = "off"
        os.environ["TALLYBOARD_HOST"] = "here"
        (made := Path(scratch, "made")).mkdir()
        asyncio.run(record(made))
        # A short name would be found by chance.
        for trace in filter(lambda trace: len(trace) > 5, (Path(scratch).name, os.uname().nodename)):
            for name, content in unpacked(made).items():
                if trace.encode() in content:
                    parser.exit(1, f"{name} holds {trace}, which is of this machine. Nothing is kept.\n")
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(made, kept)


if __name__ == "__main__":
    main()
