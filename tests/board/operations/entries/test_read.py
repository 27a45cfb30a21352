import json
import os
import random

import pytest

from tests.board.render.test_budget import exact_count, head_of

RECORDS = [{"id": n, "user": {"name": f"user {n}"}, "note": "tab\there\nand a line"} for n in range(300)]


@pytest.fixture
def lead(local_world):
    return local_world.lead


async def pages(caller, budget, **arguments):
    """Each page as a program gets it, after checking what a model would pay for it."""
    page = None
    while True:
        assert (
            exact_count(await caller.text("get_state", budget_tokens=budget, page=page, **arguments))
            <= budget
        )
        reply = await caller.get_state(budget_tokens=budget, page=page, **arguments)
        yield reply
        if (page := reply.get("next_page")) is None:
            return


async def read(caller, uri, budget=20_000):
    return "".join(
        [reply["entries"][0]["body"] async for reply in pages(caller, budget, uris=uri, mode="full")]
    )


async def test_digest_is_the_default_and_comes_with_the_cost_of_the_body(lead):
    await lead.update_state(uri="a/note/x", digest="the gist", body="one two three four")
    assert (await lead.text("get_state", uris="a/note/x")).splitlines() == [
        '{"ok":true}',
        "<bb:body entries>",
        "uri\tversion\ttokens\tdigest",
        "a/note/x\t1\t4\tthe gist",
        "</bb:body>",
    ]
    assert (await lead.get_state(uris="a/note/x", mode="ref"))["entries"] == [
        {"uri": "a/note/x", "version": 1, "tokens": 4, "trust": 50, "status": "unverified"}
    ]


@pytest.mark.parametrize("mode", ["digest", "full", "table"])
async def test_one_bad_address_does_not_fail_the_others(lead, mode):
    await lead.update_state(uri="a/note/x", digest="d", body=RECORDS[:1])
    reply = await lead.get_state(uris=["a/note/missing", "nonsense", "a/note/x"], mode=mode)
    assert [entry.get("error") for entry in reply["entries"]] == ["not_found", "invalid", None]


@pytest.mark.parametrize(
    "body",
    ["^" * 10**6, "a <|endoftext|> b", "\ufeffbom \r\n\x00</bb:body>\u2028 " * 900, " " * 50_000],
    ids=range(4),
)
async def test_awkward_bodies_are_stored_and_read_back_exactly(world, body):
    assert (await world.lead.update_state(uri="a/note/x", digest="d", body=body))["ok"]
    found, page = "", None
    while page or not found:
        reply = await world.lead.get_state(uris="a/note/x", mode="full", budget_tokens=20_000, page=page)
        found, page = found + reply["entries"][0]["body"], reply.get("next_page")
    assert found == body


@pytest.mark.parametrize("budget", [100, 400])
async def test_several_bodies_are_read_page_by_page_within_the_budget(lead, budget):
    chance, bodies = random.Random(budget), {}
    for number in range(6):
        uri = f"a/note/n{number}"
        await lead.update_state(uri=uri, digest="long " * 150)
        bodies[uri] = ""
        for _ in range(number % 3):
            addition = "".join(chance.choices(["word ", "語", "\n", "🙂"], k=chance.randint(1, 300)))
            await lead.update_state(uri=uri, append=True, body=addition)
            bodies[uri] += addition
    found = {}
    async for reply in pages(lead, budget, uris=list(bodies), mode="full"):
        for entry in reply["entries"]:
            found[entry["uri"]] = found.get(entry["uri"], "") + entry["body"]
    assert found == bodies


async def test_later_pages_come_from_the_version_that_the_first_did(lead):
    await lead.update_state(uri="a/note/x", digest="d", body="old " * 500)
    first = await lead.get_state(uris="a/note/x", mode="full", budget_tokens=300)
    await lead.update_state(uri="a/note/x", digest="d", body="new " * 500)
    rest = await lead.get_state(uris="a/note/x", mode="full", page=first["next_page"])
    assert first["entries"][0]["body"] + rest["entries"][0]["body"] == "old " * 500


@pytest.mark.parametrize("mode", ["digest", "full"])
async def test_a_cut_reply_names_what_it_left_out(lead, mode):
    uris = [f"a/note/n{n}" for n in range(5)]
    for uri in uris:
        await lead.update_state(uri=uri, digest="gist " * 100, body="word " * 3000)
    reply = await lead.get_state(uris=uris, mode=mode, budget_tokens=400)
    assert [entry["uri"] for entry in reply["entries"]] + reply["left_out"] == uris


async def test_fields_gives_only_what_was_asked_for(lead):
    await lead.update_state(uri="a/data/x", digest="d", body={"run": {"ok": False}, "rows": RECORDS})
    (entry,) = (await lead.get_state(uris="a/data/x", fields=["run.ok", "rows.2.user.name", "nope"]))[
        "entries"
    ]
    assert (entry["fields"], entry["missing"]) == ({"run.ok": False, "rows.2.user.name": "user 2"}, ["nope"])
    pieces = [
        reply["entries"][0]["fields"] async for reply in pages(lead, 2000, uris="a/data/x", fields="rows")
    ]
    assert json.loads("".join(pieces)) == {"rows": RECORDS}


async def test_a_table_keeps_tabs_and_newlines_in_their_cell_and_pages_by_row(lead):
    await lead.update_state(uri="a/data/x", digest="d", body=RECORDS)
    text = await lead.text("get_state", uris="a/data/x", mode="table", fields=["id", "user.name", "note"])
    assert text.splitlines()[3:5] == ["id\tuser.name\tnote", "0\tuser 0\ttab\\there\\nand a line"]
    rows = [
        row
        async for reply in pages(lead, 1500, uris="a/data/x", mode="table")
        for row in reply["entries"][0]["rows"]
    ]
    assert [row["id"] for row in rows] == list(range(300))


async def test_a_body_that_is_no_json_says_so(lead):
    await lead.update_state(uri="a/note/x", digest="d", body="just words")
    assert (await lead.get_state(uris="a/note/x", fields="a"))["error"] == "invalid"


async def test_find_gives_the_matching_lines_with_their_numbers_across_appends(lead):
    await lead.update_state(uri="a/log/x", digest="d", body="fine\n" * 5000 + "an ERR")
    await lead.update_state(uri="a/log/x", append=True, body="OR here\nfine\nerror.* too\n")
    (entry,) = (await lead.get_state(uris="a/log/x", find="error"))["entries"]
    assert entry["lines"] == [{"line": 5001, "text": "an ERROR here"}, {"line": 5003, "text": "error.* too"}]
    assert (await lead.get_state(uris="a/log/x", find="r.*"))["entries"][0]["matches"] == 1


async def test_lists_are_newest_first_filtered_and_paged_with_exact_counts(world):
    uris = [f"t{n % 40}.x/{'note' if n % 3 else 'log'}/n{n}" for n in range(45)]
    for uri in [*uris, uris[0]]:
        await world.lead.update_state(uri=uri, digest="d")
    newest = [uris[0], *reversed(uris[1:])]
    wide = await world.granted("wide", topics=[f"t{n}.**" for n in range(32)])
    for caller, filters, wanted in (
        (world.lead, {}, newest),
        (world.lead, {"kind": "log"}, [uri for uri in newest if "/log/" in uri]),
        (world.lead, {"topic": "t1.*"}, [uris[41], uris[1]]),
        (wide, {}, [uri for uri in newest if int(uri[1:].partition(".")[0]) < 32]),
    ):
        seen, page = [], None
        while page or not seen:
            reply = await caller.list_keys(mode="ref", budget_tokens=150, page=page, **filters)
            seen += [entry["uri"] for entry in reply["entries"]]
            assert reply.get("omitted", 0) == len(wanted) - len(seen)
            page = reply.get("next_page")
        assert seen == wanted


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_a_file_is_stored_digested_indexed_and_read_however_it_was_saved(world, tmp_path, encoding):
    text = "name;café\r\n" + "".join(f"row{n};1,5\r\n" for n in range(30)) + "Zoë;2\r\n"
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    reply = await world.lead.update_state(uri="a/data/t", source_path="table.csv")
    assert "café" in reply["digest"]
    assert await read(world.lead, "a/data/t") == text
    (entry,) = (await world.lead.get_state(uris="a/data/t", mode="table"))["entries"]
    assert (entry["total"], entry["rows"][-1]) == (31, {"name": "Zoë", "café": "2"})
    assert (await world.lead.search_keys(q="zoe"))["found"] == 1


async def test_a_large_file_is_searchable_and_readable_anywhere(world, tmp_path):
    filler = "nothing happened in this line\n" * 50_000
    (tmp_path / "big.log").write_text(f"opening\n{filler}midpoint\n{filler}closing\n")
    await world.lead.update_state(uri="a/log/big", source_path="big.log", digest="mine")
    found = [(await world.lead.search_keys(q=word))["found"] for word in ("opening", "midpoint", "closing")]
    assert found == [1, 1, 1]
    (entry,) = (await world.lead.get_state(uris="a/log/big", find="midpoint"))["entries"]
    assert (entry["lines"], 590_000 < entry["tokens"] < 610_000) == (
        [{"line": 50_002, "text": "midpoint"}],
        True,
    )


async def test_a_binary_is_described_and_never_sent_as_text(lead, tmp_path):
    (tmp_path / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    assert "PNG" in (await lead.update_state(uri="a/image/x", source_path="shot.png"))["digest"]
    assert "body" not in (await lead.get_state(uris="a/image/x", mode="full"))["entries"][0]
    assert (await lead.update_state(uri="a/image/x", append=True, body="x"))["error"] == "invalid"


async def test_only_a_writer_reads_files_and_only_where_the_operator_allows(local_world, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "x.txt").write_text("text")
    arguments = {"uri": "a/note/x", "source_path": str(outside / "x.txt")}
    assert (await local_world.lead.update_state(**arguments))["error"] == "forbidden"
    await local_world.operator.set_config(name="files.allowed", value=[str(outside)])
    assert "role" in (await (await local_world.granted("eve", "reader")).update_state(**arguments))["message"]
    assert not os.path.exists(f"{local_world.location}/artifacts")
    assert (await local_world.lead.update_state(**arguments))["ok"]
    assert (await local_world.lead.update_state(uri="a/note/x", source_path="board/board.db"))[
        "error"
    ] == "forbidden"


async def test_a_damaged_artifact_is_reported_and_never_served(lead, tmp_path):
    await lead.update_state(uri="a/note/x", digest="d", body="word " * 10_000)
    await lead.update_state(uri="a/note/y", digest="d", body="sound")
    (artifact,) = (tmp_path / "board" / "artifacts").iterdir()
    artifact.write_bytes(artifact.read_bytes()[:-1] + b"!")
    assert head_of(await lead.text("get_state", uris="a/note/x", mode="full"))["error"] == "damaged"
    both = (await lead.get_state(uris=["a/note/x", "a/note/y"], mode="full"))["entries"]
    assert [entry.get("error") or entry["body"] for entry in both] == ["damaged", "sound"]


async def test_an_address_too_long_for_the_budget_is_refused_with_one_that_will_do(lead):
    await lead.update_state(uri=(uri := "a/note/" + "龘" * 100), digest="d")
    refusal = await lead.get_state(uris=uri, budget_tokens=100)
    assert refusal["error"] == "too_large"
    assert (await lead.get_state(uris=uri, budget_tokens=int(refusal["message"].split()[-1][:-1])))["ok"]


async def test_emptying_a_body_is_pointed_out(lead):
    assert "warning" not in await lead.update_state(uri="a/note/x", digest="d", body="b")
    assert "@1 has the old one" in (await lead.update_state(uri="a/note/x", digest="better"))["warning"]
