"""Boards that earlier versions wrote. If a test here fails, fix the code: users have boards like these."""

import json
import shutil

import pytest

from tallyboard.board.wiring import catalog
from tallyboard.kernel.audit import signed_note
from tallyboard.kernel.audit.checkpoint import Checkpoint, Checkpoints
from tests.compatibility import story
from tests.compatibility.record_board import BOARDS, record, unpacked
from tests.support.cli import Cli
from tests.support.clock import ManualClock
from tests.support.exports import parsed, restored, verified
from tests.support.world import World

FOLDERS = sorted(folder for folder in BOARDS.iterdir() if folder.is_dir())


class Kept:
    def __init__(self, folder):
        self.folder = folder
        self.export = (folder / "export.jsonl").read_bytes()
        self.state = json.loads((folder / "state.json").read_bytes())
        self.facts = json.loads((folder / "facts.json").read_bytes())
        self.clock = ManualClock()
        self.clock.now_ms = self.facts["now_ms"]

    def unpack(self, location):
        shutil.unpack_archive(self.folder / "board.zip", location)
        return str(location)


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def kept(request):
    return Kept(request.param)


def without_new_fields(now, then):
    """A later version may add a field to `state`. It may not drop or change one, nor add or drop a row."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_new_fields(now[name], then[name]) for name in now if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [*map(without_new_fields, now, then)]
    return now


async def goes_on_working(kept, location):
    async with World(location, kept.clock) as world:
        assert without_new_fields(json.loads(await world.state()), kept.state) == kept.state
        assert await world.export() == kept.export
        assert world.verify().cursor == kept.facts["cursor"]

        assert (await world.lead.add_tasks(**story.PLAN))["ids"] == [t["id"] for t in story.PLAN["tasks"]]
        assert (await world.lead.update_state(**story.NOTE))["version"] == 1
        assert (await world.lead.update_state(**story.NOTE | {"body": "e"}))["error"] == "invalid"
        fence = (await world.task("slow"))["fence"]
        assert (await world.agent("bob").release_task(**story.RELEASE, fence=fence))["state"] == "done"
        assert await world.head() == kept.facts["cursor"], "the retry was not recognised"

        ci = world.agent("ci", kept.facts["token"])
        large = await ci.get_state(uris=[story.LARGE_URI], mode="full", budget_tokens=20_000)
        assert large["entries"][0]["body"] == story.LARGE_BODY
        assert (await ci.get_state(uris=["db/table/people"]))["error"] == "forbidden"
        assert (await ci.search_keys(q="login"))["entries"][0]["uri"].startswith("api/finding/slow")

        assert (await world.agent("bob").claim_task(id="api"))["error"] == "held"
        await world.agent("ann").do("api")
        await world.add("new", after=["api"])
        assert (await world.states())["new"] == "ready"
        assert world.verify().events > len([line for line in parsed(kept.export) if "event" in line])


async def test_a_kept_board_opens_to_the_same_state_and_goes_on_working(kept, tmp_path):
    await goes_on_working(kept, kept.unpack(tmp_path / "board"))


@pytest.mark.slow
async def test_a_kept_export_replays_to_the_same_state_and_goes_on_working(kept, new_location):
    await restored(kept.export, location := new_location(), against=kept.facts["cursor"])
    await goes_on_working(kept, location)


@pytest.mark.slow
def test_the_commands_give_one_state_for_a_kept_board_its_rebuild_and_its_replay(kept, new_location):
    cli, board, copy = Cli(kept.clock), kept.unpack("board"), new_location()
    opened = cli("state", "--board", board)
    assert without_new_fields(json.loads(opened), kept.state) == kept.state
    cli("verify", "--deep", "--board", board, "--against", kept.facts["cursor"])
    cli("rebuild", "--board", board)
    cli("replay", kept.folder / "export.jsonl", "--into", copy)
    assert cli("state", "--board", board) == cli("state", "--board", copy) == opened


def test_a_kept_export_verifies_against_its_signed_checkpoint(kept):
    signed = (kept.folder / "checkpoint.txt").read_bytes().decode()
    checkpoint = Checkpoint.parse(
        signed_note.verified(signed, [signed_note.Verifier.parse(kept.facts["key"])], "it")
    )
    result = verified(kept.export, deep=catalog(), anchors=[Checkpoints([checkpoint])])
    assert (result.events, result.cursor) == (checkpoint.size, kept.facts["cursor"])


def test_what_is_kept_has_an_artifact_a_plug_ins_event_and_none_of_the_erased_text(kept):
    files = unpacked(kept.folder)
    assert story.LARGE_BODY.encode() in files.values()
    assert verified(kept.export).erased
    assert b'"owner":"tally"' in kept.export
    assert [name for name, content in files.items() if story.ERASED_WORD.encode() in content] == []


def types_in(export):
    return {(line["event"]["type"], line["event"]["v"]) for line in parsed(export) if "event" in line}


@pytest.fixture
def registered(local_world):
    return {(name, kind.version) for name, kind in local_world.kernel.rules.types.items()}


async def test_every_version_of_every_event_type_is_in_one_kept_board(registered):
    missing = min((registered - types_in(Kept(folder).export) for folder in FOLDERS), key=len)
    assert missing == set(), (
        "Give each a scene in tests/compatibility/story.py, then run: make keep-board NAME=VERSION"
    )


@pytest.mark.slow
async def test_the_story_still_causes_every_event_type(registered, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("story"))
    await record(made := tmp_path_factory.mktemp("made"))
    assert types_in(Kept(made).export) == registered | {("tally.marked", 1)}


@pytest.mark.parametrize(
    ("now", "passes"),
    [
        ({"tasks": [{"id": "a", "new": 1}], "new": []}, True),
        ({"tasks": [{"id": "b"}]}, False),
        ({"tasks": [{}]}, False),
        ({"tasks": [{"id": "a"}, {"id": "b"}]}, False),
        ({}, False),
    ],
)
def test_only_new_fields_are_overlooked(now, passes):
    then = {"tasks": [{"id": "a"}]}
    assert (without_new_fields(now, then) == then) is passes
