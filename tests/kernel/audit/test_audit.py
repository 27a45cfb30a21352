import codecs
import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import rfc8785

from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal, limits, schema
from tallyboard.kernel.audit.verify import verify_board
from tallyboard.kernel.stores import is_postgres
from tests.support.exports import first, joined, parsed, rechained, refusal_of, restored, story, verified
from tests.support.world import World


@pytest.fixture
async def export(local_world):
    """Six events: the board, an agent, two tasks with text at 3 and 4, and their readiness."""
    await local_world.add("a", "b")
    return await local_world.export()


@pytest.fixture
async def victim(new_location, clock):
    """The same six events on a board that need not verify afterwards."""
    async with World(new_location(), clock) as world:
        await world.add("a", "b")
        yield world


def tamper(world, sql, *values):
    """As somebody who can open the database itself."""
    with world.kernel.store.writing(10) as db:
        if is_postgres(world.location):
            db.run("ALTER TABLE journal DISABLE TRIGGER USER")
        else:
            db.run("DROP TRIGGER IF EXISTS journal_no_update")
            db.run("DROP TRIGGER IF EXISTS journal_no_delete")
        db.run(sql, *values)


def bad_position(export, **options):
    refusal = refusal_of(verified, export, **options)
    assert refusal.code == "damaged"
    assert refusal.message.startswith(f"Event {refusal.details['seq']}: ")
    return refusal.details["seq"]


def is_vacant(location):
    if not is_postgres(location):
        return not Path(location).exists()
    url, _, name = location.partition("?board=")
    with psycopg.connect(url) as admin:
        return admin.execute("SELECT to_regnamespace(%s)", [f"tallyboard_{name}"]).fetchone() == (None,)


@pytest.mark.slow
async def test_every_changed_byte_is_caught_and_its_event_named(local_world, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BODY_BYTES", 8)
    await local_world.lead.add_tasks(tasks=[{"title": 'é"\n', "body": "an artifact"}, {"title": "gone"}])
    await local_world.operator.erase(seqs=[4], reason="why")
    export = await local_world.export()
    assert b'"base64"' in export
    seq, start = 1, 0
    for line in export.splitlines(keepends=True):
        for index in range(start, start + len(line)):
            # The next digit or letter, the other case, and none at all.
            swaps = [bytes([export[index] ^ bit]) for bit in (0x01, 0x20)] + [b""]
            for swap in swaps:
                changed = export[:index] + swap + export[index + 1 :]
                if changed != export.removesuffix(b"\n"):
                    assert bad_position(changed) == seq, (index, swap)
        seq, start = seq + line.startswith(b'{"event"'), start + len(line)


@pytest.mark.parametrize(
    ("order", "seq"),
    [("23456", 1), ("12456", 3), ("124356", 3), ("1233456", 4), ("1234566", 7), ("123456123456", 7), ("", 1)],
)
async def test_deleted_swapped_and_repeated_lines_are_caught(export, order, seq):
    lines = export.splitlines(keepends=True)
    assert bad_position(b"".join(lines[int(number) - 1] for number in order)) == seq


async def test_an_event_with_a_fresh_hash_breaks_the_link_to_the_next(export):
    lines = parsed(export)
    lines[2]["event"]["actor"] = "somebody"
    lines[2]["hash"] = hashlib.sha256(b"\0" + rfc8785.dumps(lines[2]["event"])).hexdigest()
    assert bad_position(joined(lines)) == 4


async def test_a_salt_of_another_length_is_refused_although_the_hash_fits(export):
    lines = parsed(export)
    lines[2] |= {"salt": lines[2]["salt"] + b"{".hex(), "text": lines[2]["text"].removeprefix("{")}
    assert "exactly 16 bytes" in refusal_of(verified, joined(lines)).message


async def test_text_that_is_missing_without_an_erasure_is_caught(export):
    lines = parsed(export)
    del lines[3]["salt"], lines[3]["text"]
    assert bad_position(joined(lines)) == 4


async def test_text_on_an_event_that_never_had_any_is_caught(export):
    lines = parsed(export)
    lines[4] |= {"salt": lines[2]["salt"], "text": lines[2]["text"]}
    assert bad_position(joined(lines)) == 5


@pytest.mark.parametrize(
    ("key", "forged"),
    [
        (b'"actor":"lead"', b'"actor":"somebody"'),
        (b'"text":', b'"text":"forged"'),
        (b'"v":1', b'"v":2'),
        (b'"salt":', b'"salt":0'),
    ],
)
async def test_a_repeated_key_cannot_show_one_value_and_hash_another(export, key, forged):
    assert "repeated" in refusal_of(verified, export.replace(key, forged + b"," + key, 1)).message


@pytest.mark.parametrize(
    "change",
    [
        {"board_ms": -1},
        {"nonce": "00"},
        {"v": True},
        {"type": "board.created"},
        {"type": "content.erased", "data": {"seqs": [6]}},
    ],
    ids=str,
)
async def test_a_well_chained_event_must_still_keep_to_the_format(export, change):
    lines = parsed(export)
    lines[4]["event"] |= change
    assert bad_position(rechained(lines)) == 5


async def test_a_later_format_asks_for_an_upgrade(export):
    lines = parsed(export)
    lines[0]["event"]["data"]["format"] = 2
    assert "Upgrade" in refusal_of(verified, rechained(lines)).message


async def test_only_a_saved_cursor_shows_a_cut_tail_or_a_whole_rewrite(export):
    saved, lines = verified(export).cursor, parsed(export)
    assert verified(export, against=saved).events == 6
    cut = joined(lines[:-2])
    assert verified(export, against=verified(cut).cursor).events == 6
    assert bad_position(cut, against=saved) == 5
    lines[1]["event"]["actor"] = "somebody"
    assert verified(rechained(lines)).events == 6
    assert bad_position(rechained(lines), against=saved) == 6


@pytest.mark.parametrize("cursor", ["", "0.abcdefabcdef"])
async def test_a_cursor_that_can_prove_nothing_is_refused(export, cursor):
    assert refusal_of(verified, export, against=cursor).is_error


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\n\n").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: "\n".join(json.dumps(line, sort_keys=True) for line in parsed(text.encode())).encode(),
    ],
    ids=["bom", "crlf", "powershell", "utf-16-be", "blank lines", "no last newline", "reformatted"],
)
async def test_an_export_survives_editors_and_shells(local_world, saved):
    await story(local_world)
    assert verified(saved((await local_world.export()).decode()), deep=catalog()) == local_world.verify()


async def test_an_artifact_cannot_lose_repeat_or_swap_its_pieces(local_world):
    await local_world.add("a", body="x" * 600_000)
    lines = (await local_world.export()).splitlines(keepends=True)
    assert [b'"base64"' in line for line in lines] == [False, False, True, True, False, False]
    for pieces in ([], [2], [3], [3, 2], [2, 3, 3]):
        assert bad_position(b"".join(lines[index] for index in [0, 1, *pieces, 4, 5])) == 3


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("UPDATE journal SET body = ? WHERE seq = 3", [b"\xff"]),
        ("UPDATE journal SET body = (SELECT body FROM journal WHERE seq = 4) WHERE seq = 3", []),
        ("UPDATE journal SET hash = ? WHERE seq = 3", [bytes(32)]),
        ("DELETE FROM journal WHERE seq = 3", []),
        ("UPDATE texts SET text = ? WHERE seq = 3", [b'{"title":"forged"}']),
        ("UPDATE texts SET salt = NULL WHERE seq = 3", []),
        ("DELETE FROM texts WHERE seq = 3", []),
    ],
)
async def test_damage_in_the_database_is_named_there_and_in_its_export(victim, sql, values):
    tamper(victim, sql, *values)
    assert refusal_of(verify_board, victim.kernel.store).details == {"seq": 3}
    assert bad_position(await victim.export()) == 3


async def test_a_changed_text_is_never_shown(victim):
    tamper(victim, "UPDATE texts SET text = ? WHERE seq = 3", b'{"title":"forged"}')
    assert (await victim.operator.status(id="a"))["error"] == "damaged"
    assert (await victim.operator.events())["error"] == "damaged"


async def test_a_title_edited_in_the_sqlite_shell_is_named(local_world):
    await local_world.add("a")
    with closing(sqlite3.connect(f"{local_world.location}/board.db")) as shell, shell:
        shell.execute("UPDATE texts SET text = replace(text, 'do a', 'do b')")
    assert refusal_of(verify_board, local_world.kernel.store).details == {"seq": 3}


async def test_verify_finds_whatever_damage_a_read_reports(local_world):
    await local_world.add("a")
    tamper(local_world, "UPDATE texts SET content = ?", bytes(32))
    assert (await local_world.operator.status(id="a"))["error"] == "damaged"
    assert refusal_of(local_world.verify).details == {"seq": 3}


async def test_erased_text_that_is_put_back_is_caught(victim):
    row = await victim.kernel.read(
        lambda ctx: ctx.view.one("SELECT content, salt, text FROM texts WHERE seq = 3")
    )
    await victim.operator.erase(seqs=[3], reason="x")
    tamper(victim, "UPDATE texts SET content = ?, salt = ?, text = ? WHERE seq = 3", *row)
    assert "still there" in refusal_of(victim.verify).message


async def test_the_last_two_events_deleted_from_the_database_fail_against_a_saved_cursor(victim):
    saved = await victim.head()
    tamper(victim, "DELETE FROM journal WHERE seq > 4")
    assert verify_board(victim.kernel.store).events == 4
    assert refusal_of(verify_board, victim.kernel.store, saved).details == {"seq": 5}


async def test_a_text_that_stays_behind_a_cut_is_damage_since_it_would_fail_a_later_write(victim):
    tamper(victim, "DELETE FROM journal WHERE seq > 2")
    assert refusal_of(verify_board, victim.kernel.store).details == {"seq": 3}


async def test_deep_takes_no_write_since_a_search_for_damage(world):
    for name in "ab":
        await world.lead.update_state(uri=f"t/note/{name}", digest="found")
        world.verify()
        assert (await world.lead.search_keys(q="found"))["ok"]


@pytest.mark.parametrize("sql", ["UPDATE tasks SET state = 'done'", "DELETE FROM tasks WHERE id = 'b'"])
async def test_deep_catches_a_changed_projection_and_a_rebuild_fixes_it(victim, sql):
    tamper(victim, sql)
    sound = verify_board(victim.kernel.store)
    assert refusal_of(victim.verify).details == {"projection": "tasks"}
    with victim.kernel.store.writing(10) as db:
        schema.rebuild(db, catalog())
    assert victim.verify() == sound


async def test_a_board_moves_to_the_other_store_and_back_unchanged(world, new_location, tmp_path):
    await story(world)
    original = (await world.head(), await world.state(), export := await world.export())
    assert original[1] == rfc8785.dumps(json.loads(original[1]))
    for location in (str(tmp_path / "folder"), new_location()):
        await restored(export, location, against=original[0])
        async with World(location, world.clock) as copy:
            export = await copy.export()
            assert (await copy.head(), await copy.state(), export) == original
            assert (await copy.operator.status(id="b", budget_tokens=9000))["task"]["body"] == "large " * 2000
            await copy.add("more")
            assert copy.verify().cursor == await copy.head()


async def test_a_board_moves_from_a_folder_to_either_store(local_world, new_location):
    await story(local_world)
    await restored(await local_world.export(), location := new_location())
    async with World(location, local_world.clock) as copy:
        assert (await copy.state(), await copy.export()) == (
            await local_world.state(),
            await local_world.export(),
        )


async def test_a_restore_refuses_an_occupied_location_and_leaves_it_untouched(world):
    await story(world)
    export = await world.export()
    for attempt in (export, b"not an export"):
        with pytest.raises(Refusal, match=r"conflict.*already holds a board"):
            await restored(attempt, world.location)
    assert await world.export() == export


async def test_a_bad_export_leaves_nothing_half_made(local_world, new_location):
    await story(local_world)
    export, location = await local_world.export(), new_location()
    with pytest.raises(Refusal, match="damaged"):
        await restored(export[:-10], location)
    assert is_vacant(location)
    assert (await restored(export, location)).cursor == await local_world.head()


async def test_a_bad_export_leaves_a_folder_that_existed_as_it_was(local_world, tmp_path):
    await story(local_world)
    (folder := tmp_path / "mine").mkdir()
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(Refusal, match="damaged"):
        await restored((await local_world.export())[:-10], str(folder))
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("nonsense", ["no data", "an id twice", "an object for an id"])
async def test_well_chained_nonsense_is_refused_with_its_position(export, new_location, nonsense):
    lines, location = parsed(export), new_location()
    data = lines[3]["event"]["data"]
    lines[3]["event"]["data"] = {
        "no data": {},
        "an id twice": first(lines, "task.added")["event"]["data"],
        "an object for an id": data | {"id": {}},
    }[nonsense]
    with pytest.raises(Refusal, match="Event 4: it cannot be applied"):
        await restored(rechained(lines), location)
    assert is_vacant(location)


async def test_deep_catches_a_search_index_that_has_lost_a_text(world):
    await world.lead.update_state(uri="api/note/a", digest="d", body="zebra crossing")
    with world.kernel.store.writing(10) as db:
        db.run("DELETE FROM search_terms")
    with pytest.raises(Refusal, match="search index has lost"):
        world.verify()
    world.kernel.rebuild()
    assert (await world.lead.search_keys(q="zebra"))["found"] == 1
