"""What the real commands write, offered to a worker with few topics under harmless names."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from tallyboard.board.user_state import folders, signing
from tallyboard.board.workspace import board_copies
from tallyboard.kernel import Refusal
from tallyboard.kernel.audit.backup import backup
from tests.board.workspace.test_sources import at, git, write

LOG = b'2026-01-05 10:00:00 INFO {"seq": 4, "actor": "ann", "format": 1}\n' * 40


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", "harmless")
        archive.writestr("second", content)
    return out.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("a")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


@pytest.fixture
async def offer(local_world):
    await local_world.lead.update_state(uri="billing/n/small", digest="d", body="the salaries")
    await local_world.lead.update_state(uri="billing/n/large", digest="d", body="salary " * 3000)
    await local_world.lead.say(to="operator", body="private " * 3000)
    worker = await local_world.granted("ann", topics=["api.**"])

    async def offer(content):
        path = content if isinstance(content, Path) else write(Path("notes.txt"), content)
        return (await worker.update_state(uri="api/n/x", source_path=str(path))).get("error")

    return offer


async def test_an_export_or_a_state_is_refused_however_it_was_saved(local_world, offer):
    export, state = await local_world.export(), await local_world.state()
    lines = export.splitlines(keepends=True)
    events = json.dumps(await local_world.operator.events()).encode()
    pretty = [json.dumps(json.loads(one), indent=2).encode() for one in (lines[-1], state)]
    pieces = [line for line in lines if line.startswith(b'{"artifact"')]
    for content in (
        export,
        state,
        events,
        *pretty,
        pieces[0],
        export.decode().encode("utf-16"),
        LOG + lines[-1],
    ):
        assert await offer(content) == "forbidden", content[:80]
    assert await offer(LOG) is None


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped, tarred])
async def test_an_archive_is_judged_by_what_it_holds(local_world, offer, pack):
    assert await offer(pack(await local_world.export())) == "forbidden"
    assert await offer(pack(LOG)) is None


async def test_no_file_of_a_backup_is_read_there_or_under_another_name(local_world, offer, tmp_path):
    await backup(local_world.kernel.store, tmp_path / "copy", local_world.kernel.rules.catalog)
    files = [tmp_path / "copy/board.db", *(tmp_path / "copy/artifacts").iterdir()]
    assert len(files) == 3
    for file in files:
        assert [await offer(file), await offer(file.read_bytes())] == ["forbidden"] * 2, file
    assert await offer(Path(local_world.location, "board.db-wal").read_bytes()[:32]) == "forbidden"
    assert await offer(b"the salaries") == "forbidden"


async def test_a_file_of_the_project_stays_readable_when_another_topic_has_stored_it(local_world, offer):
    await local_world.lead.update_state(uri="billing/n/x", source_path=str(write(Path("README.md"))))
    assert await offer(Path("README.md")) is None


async def test_the_users_own_folders_are_closed_even_if_allowed(local_world, offer, tmp_path):
    own = [folders.config(), folders.state(), folders.cache()]
    await local_world.operator.set_config(name="files.allowed", value=[str(folder) for folder in own])
    assert [await offer(write(folder / "any/file")) for folder in own] == ["forbidden"] * 3
    await local_world.operator.set_config(name="policy.secrets", value=False)
    signing.key()
    assert await offer(Path(shutil.copy(signing.key_path(), "k"))) == "forbidden"


async def test_a_worktree_in_the_state_folder_is_read_but_nothing_beside_it(local_world):
    git(folders.state(), "init", "worktrees/one")
    await local_world.operator.set_config(name="files.allowed", value=[str(folders.state())])
    worker = local_world.agent("w", place=at(tree := folders.state() / "worktrees/one"))
    assert (await worker.update_state(uri="a/n/x", source_path=str(write(tree / "a.txt"))))["ok"]
    assert not (await worker.update_state(uri="a/n/x", source_path=str(write(folders.state() / "b"))))["ok"]


async def test_whoever_has_the_boards_files_may_store_a_copy(local_world, tmp_path):
    write(tmp_path / "journal.jsonl", await local_world.export())
    owner = local_world.agent("w", place=at(tmp_path))
    assert (await owner.update_state(uri="a/n/x", source_path="journal.jsonl"))["ok"]


@pytest.mark.parametrize(
    "content",
    [
        b"\x28\xb5\x2f\xfd....",
        gzip.compress(LOG)[:-9],
        zipped(LOG)[:-30],
        zipped(zipped(zipped(zipped(LOG)))),
    ],
    ids=["zstd", "cut gzip", "cut zip", "deep"],
)
def test_an_archive_that_cannot_be_checked_is_refused(content):
    with pytest.raises(Refusal, match="cannot be checked"):
        board_copies.refuse_copy("a", lambda: [content], None)
