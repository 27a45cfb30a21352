from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.kernel import schema
from tallyboard.projections.search import ranking, terms

NOTES = {
    "ticket": "Fixed in POL-358 yesterday",
    "other-ticket": "POL-359 has 358 comments",
    "todo": "# TODO: split this",
    "path": "see lib/src/a.py for it",
    "other-path": "src/b.py and a.txt",
    "zh": "请修改用户权限配置然后重启",
    "ja": "認証トークンの有効期限を延長しました",
    "ko": "사용자 권한을 변경했습니다",
    "hi": "उपयोगकर्ता की अनुमति बदली",
    "accents": "Le café de Łódź près de la Straße",
    "stem": "The migrations were running slowly",
    "camel": "call parseHttpHeader and read max_retry_count",
    "pool": "The database connection pool times out under load, because it holds only five connections",
    "cache": "The cache is warmed at start. Its database is Redis",
}
FINDS = {
    "POL-358": "ticket",
    "pol-358": "ticket",
    "TODO:": "todo",
    "src/a.py": "path",
    "权限": "zh",
    "启": "zh",
    "有効期限": "ja",
    "ﾄｰｸﾝ": "ja",
    "권한": "ko",
    "अनुमति": "hi",
    "CAFE lodz": "accents",
    "strasse": "accents",
    "migration run": "stem",
    "parsehttpheader": "camel",
    "http header": "camel",
    "retry_count": "camel",
}


async def search(caller, q, **more):
    return [entry["uri"].rpartition("/")[2] for entry in (await caller.search_keys(q=q, **more))["entries"]]


async def fill(world):
    for name, body in NOTES.items():
        await world.lead.update_state(uri=f"t/k/{name}", digest="d", body=body)


@pytest.mark.parametrize("common", [500, 1])
async def test_each_query_finds_its_entry_and_no_other(world, monkeypatch, common):
    monkeypatch.setattr(ranking, "_COMMON", common)
    await fill(world)
    assert {q: await search(world.lead, q) for q in FINDS} == {q: [name] for q, name in FINDS.items()}


async def test_a_question_finds_the_best_partial_matches_and_only_digests(world):
    await fill(world)
    reply = await world.lead.search_keys(q="Why does the database connection keep timing out?")
    assert [entry["uri"] for entry in reply["entries"]] == ["t/k/pool", "t/k/cache"]
    assert (reply["partial"], set(reply["entries"][0])) == (
        True,
        {"uri", "version", "tokens", "trust", "status", "digest", "snippet"},
    )
    assert (await search(world.lead, "怎么修改权限"))[0] == "zh"


async def test_a_digest_outranks_a_body_and_a_rare_word_a_common_one(world):
    for number in range(8):
        await world.lead.update_state(uri=f"t/k/n{number}", digest="d", body="the server restarted")
    await world.lead.update_state(uri="t/k/about", digest="deadlock found", body="some words here")
    await world.lead.update_state(uri="t/k/mention", digest="two things", body="no deadlock here")
    assert await search(world.lead, "deadlock") == ["about", "mention"]
    assert (await search(world.lead, "server deadlock"))[:2] == ["about", "mention"]


async def test_no_query_is_a_syntax_error(world):
    await fill(world)
    for q in [
        '"',
        "a AND",
        "NOT",
        "NEAR(",
        "body:",
        "*",
        "(",
        "^x",
        "'; DROP TABLE entries; --",
        "a & !b",
        "\\",
        "\x00",
        "🙂",
        "%s",
        "the",
        "x " * 900,
    ]:
        assert (await world.lead.search_keys(q=q))["ok"], q


async def test_only_what_an_entry_says_now_is_found_also_after_a_rebuild(world):
    lead = world.lead
    await lead.update_state(uri="t/k/a", digest="alpha", body="bravo")
    await lead.update_state(uri="t/k/a", digest="charlie", body="delta " + "filler " * 3000)
    await lead.update_state(uri="t/k/a", append=True, body="echo")
    await lead.update_state(uri="t/k/a", append=True, digest="foxtrot")
    for _ in range(2):
        words = ("alpha", "bravo", "charlie", "delta", "echo", "foxtrot")
        assert [word for word in words if await search(lead, word)] == ["delta", "echo", "foxtrot"]
        assert "partial" not in await lead.search_keys(q="delta echo")
        with world.kernel.store.writing(10, bulk=True) as db:
            schema.rebuild(db, world.kernel.rules.catalog)


async def test_results_come_ten_at_a_time_and_hidden_entries_crowd_none_out(world, monkeypatch):
    monkeypatch.setattr(ranking, "_COMMON", 20)
    for topic, count in (("web", 12), ("hr", 25)):
        for number in range(count):
            await world.lead.update_state(uri=f"{topic}/k/n{number}", digest="shared word")
    ann = await world.granted("ann", topics=["web"])
    first = await ann.search_keys(q="shared")
    assert (first["found"], first["omitted"]) == (12, 2)
    assert len(await search(ann, "shared", page=first["next_page"])) == 2


async def test_erased_text_leaves_the_index_and_the_files(local_world):
    lead = local_world.lead
    seqs = []
    for number in range(60):
        secret = "zqxjkvbw" if number in (7, 30) else "plain"
        reply = await lead.update_state(
            uri=f"t/k/n{number}", digest=f"{secret} d", body=f"{secret} {'word ' * number * 9}"
        )
        seqs += [int(reply["cursor"].partition(".")[0])] * (secret != "plain")
    await lead.update_state(uri="t/k/n7", digest="overwritten")
    assert (await local_world.operator.erase(seqs=seqs, reason="leak"))["ok"]
    assert (await search(lead, "zqxjkvbw"), (await lead.search_keys(q="plain"))["found"]) == ([], 58)
    assert (await lead.get_state(uris="t/k/n30", mode="full"))["entries"][0]["body"] == "[erased]"
    assert not any(
        b"qxjkvbw" in file.read_bytes() for file in Path(local_world.location).rglob("*") if file.is_file()
    )
    local_world.verify()


@given(st.text(max_size=12), st.text(max_size=12))
def test_a_document_has_every_term_of_a_query_that_is_one_of_its_lines(line, other):
    assert set(terms.of_query(line).required) <= set(terms.of_document(f"{other}\n{line}"))
