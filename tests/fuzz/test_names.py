"""Addresses, topics, paths, cursors and URLs. What patterns cover is in tests/kernel/test_scope.py."""

import os
import unicodedata
from pathlib import PurePosixPath
from urllib.parse import quote

import httpx2
from hypothesis import example, given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict

from tallyboard.board.workspace.locate import NOWHERE, Place, locate
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import chain
from tallyboard.kernel.artifacts.s3_url import S3Url
from tallyboard.kernel.scope import Pattern, parse_topic
from tallyboard.kernel.stores.postgres.url import PostgresUrl
from tallyboard.projections.entries import address
from tallyboard.projections.paths import keys
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, made_of, unless_refused

WORDS = st.text("aZ9_-é权", min_size=1, max_size=3)
TOPICS = st.lists(WORDS, min_size=1, max_size=3).map(".".join)
ADDRESSES = st.builds(
    address.Address,
    TOPICS,
    WORDS,
    st.sampled_from(["n", "a/b.md", "a b", "x@y", "@", "1@2x", "bb://", "/"]),
    st.none() | st.integers(1, 10**14),
)
PATHS = made_of(
    "a", "b", "a.py", "/", "/", "\\", ".", "..", "./", "../", "@", "~", "**", "/**", "C:", "{a,b}"
)


@examples(25)
@given(ADDRESSES, st.sampled_from(["", "bb://team/"]), st.sampled_from(["NFC", "NFD"]))
def test_an_address_is_read_as_it_was_written(meant, scheme, form):
    parsed = address.parse(unicodedata.normalize(form, f" {scheme}{meant}\n"))
    assert parsed == meant._replace(board="team" if scheme else None)


@examples(50)
@given(damaged(ADDRESSES.map(str), ["/", "@", "@1", "@0", ".", "*", "bb://"]))
def test_an_accepted_address_has_one_spelling_on_one_line(text):
    if parsed := unless_refused(address.parse, text):
        assert address.parse(str(parsed)) == parsed._replace(board=None)
        assert address.parse(parsed.uri).version is None
        assert str(parsed).encode().decode().splitlines() == [str(parsed)]


@examples(50)
@given(made_of("a", "b", ".", ".", "*", ".*", ".**", "-", "/", most=5))
def test_an_accepted_pattern_has_one_spelling_and_wildcards_only_at_its_end(text):
    if pattern := unless_refused(Pattern.parse, text):
        assert str(pattern) == unicodedata.normalize("NFC", text)
        assert Pattern.parse(str(pattern)) == pattern
        assert not set(pattern.root) & set("*/%'\\ \0\n")
        assert (unless_refused(parse_topic, text) is None) == bool(pattern.reach)


@examples(80)
@given(PATHS, st.booleans())
@example("a/../~", False)
@example("./~/a.py", False)
@example("./C:/a", False)
@example("./C:/", True)
def test_a_path_has_one_spelling_which_stays_in_the_repository(tmp_path, given, is_remote):
    speller = Speller(NOWHERE if is_remote else Place(tmp_path.resolve(), None))
    # The arguments' own check comes first.
    if given.strip() != given or not given.isprintable() or not given:
        return
    if (path := unless_refused(speller.one, given)) is not None:
        assert speller.one(path) == path
        assert keys.is_named(path) or not {"..", ""} & {*path.removesuffix("/").split("/")}


@examples(40)
@given(*[st.lists(st.sampled_from(["a", "a", "ab", "a-", "a.b", "a0", "@a", ".", "é"]), max_size=3)] * 2)
def test_paths_overlap_exactly_when_one_lies_within_the_other(one, other):
    spelled = [
        keys.Rule(ignores_case=True).key(Speller(NOWHERE).one("/".join((".", *parts))))
        for parts in (one, other)
    ]
    is_within = PurePosixPath(*one).is_relative_to(PurePosixPath(*other))
    assert keys.overlap(*spelled) == (is_within or PurePosixPath(*other).is_relative_to(PurePosixPath(*one)))
    assert (spelled[1] <= spelled[0] < keys.end(spelled[1])) == is_within
    assert (spelled[1] in (*keys.above(spelled[0]), spelled[0])) == is_within


CURSORS = st.builds(chain.cursor, st.integers(0, 2**53 - 1), st.binary(min_size=32, max_size=32))


@examples(40)
@given(CURSORS, damaged(CURSORS, [".", "A", "+", "_"]))
def test_a_cursor_is_accepted_only_as_it_would_be_written(good, text):
    assert chain.cursor_seq(good) == int(good.partition(".")[0])
    if (seq := unless_refused(chain.cursor_seq, text)) is not None:
        assert chain.cursor(seq, bytes.fromhex(text[-12:])) == text


# No URL here is connected to.
BUCKETS = [
    "s3://bucket",
    "s3://bucket/a/b/",
    "s3://b.c/p?endpoint=http://127.0.0.1:1/x&region=r&addressing=path",
]


@examples(40)
@given(
    damaged(st.sampled_from(BUCKETS), ["/", "..", "?", "&", "=", "+", "%2F", "me:hunter2@", "&key=hunter2"])
)
def test_a_buckets_url_is_stored_as_it_was_understood_and_without_credentials(text):
    if url := unless_refused(S3Url.parse, text):
        assert S3Url.parse(str(url)) == url
        assert "@" not in str(url)
        assert ".." not in url.prefix.split("/")


@examples(40)
@given(made_of("a", ":", "/", "?", "@", "#", "&", "=", "password=", "board=x"), st.booleans(), st.booleans())
@example("\n", False, False)
@example("?password=", False, False)
@example("&password=&", False, False)
def test_a_postgres_password_reaches_the_driver_and_is_never_shown(middle, is_escaped, is_option):
    password = f"hunter{middle}hunter".encode(errors="replace").decode().replace("\0", "")
    written = quote(password, safe="") if is_escaped else password
    # An option ends at its &, and what follows is no longer the password.
    text = (
        f"postgresql://me@127.0.0.1/db?board=b&password={written.replace('&', '')}"
        if is_option
        else f"postgresql://me:{written}@127.0.0.1/db?board=b"
    )
    url = PostgresUrl.parse(text) if is_escaped else unless_refused(PostgresUrl.parse, text)
    # With both of these, it is a sound URL of another host.
    if url and not ("@" in written and "password=" in written):
        assert (url.shown, url.board) == ("postgresql://127.0.0.1/db?board=b", "b")
        assert "hunter" not in url.explain(ValueError(url.for_libpq))
    if is_escaped:
        assert conninfo_to_dict(url.for_libpq)["password"] == password


SERVERS = ["http://127.0.0.1:1/mcp", "https://[::1]:1/a/", "http://localhost:1,http://127.0.0.1:2"]


@examples(40)
@given(damaged(st.sampled_from(SERVERS), ["/", ":", "@", "[", "]", ",", "?", "#", "/mcp", ".", "xn--"]))
@example(text="https://[::1]\\/a/")
@example(text="http://127.0.\\é/mcp")
@example(text="a\0")
@example(text="a" * 5000 + "://")
def test_a_location_is_a_folder_or_urls_that_the_client_can_use(tmp_path, text):
    if location := unless_refused(locate, text, Place(tmp_path, None), "always"):
        if not os.path.isabs(location):
            for url in map(httpx2.URL, location.split(",")):
                assert (bool(url.host), url.userinfo, url.query) == (True, b"", b"")
        else:
            assert "\0" not in location
