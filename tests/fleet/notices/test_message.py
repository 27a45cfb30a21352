"""What a notice says."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tallyboard.board.render.inert import inert
from tallyboard.fleet.notices import message

ACTIVE = [
    *("@everyone", "<!channel>", "<@U1>", "@**all**", "<at>x</at>", "[CQ:at,qq=all]", "~town", "#1", "||x||"),
    *(
        "[a](b)",
        "![a](b)",
        "http://a.example",
        "<b>",
        "&lt;",
        "&#64;",
        "**a**",
        "_a_",
        "__a__",
        "`a`",
        "~~a~~",
    ),
    *(
        "\n# a",
        "\r\nBcc: a",
        "\n> a",
        "\n- a",
        "\n/kick",
        "\x1b[2J",
        "\u202e",
        " www.a.example",
        "\\",
        " ",
        "a",
    ),
]


def need(text="x", **more):
    return {"kind": "failed", "id": "a", "text": text, "command": "tallyboard task reopen a", **more}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(ACTIVE), max_size=8).map("".join))
def test_an_agents_words_are_never_markup_a_mention_or_a_line_of_their_own(words):
    ending = {"command": "work", "how": "halted", "ok": False, "text": words}
    notice = message.compose("shop", [need(words, id=words, command=f"tallyboard x {words}")], 1, [ending])
    assert notice["title"] == "shop: work has halted, and 1 thing needs you"
    assert [line.split(" ")[0] for line in notice["text"].splitlines()] == ["work", "", "failed", "Run:"]
    assert not re.search(r"[@<>~|\x1b\u202e]|://|www\.|#\w", notice["text"])
    blocks = MarkdownIt().parse(notice["text"])
    kinds = {token.type for block in blocks for token in (block, *(block.children or ()))}
    assert kinds == {"paragraph_open", "paragraph_close", "inline", "text", "softbreak"}
    assert notice["needs"][0]["text"] == words


def test_ordinary_words_are_left_as_they_are():
    words = "Should src/rate_limit.py (C#, R&D) allow 5/s? Ask Zoë: 日本語."
    assert inert(words) == words


def test_a_command_is_given_exactly_or_not_at_all():
    assert message.compose("b", [need()], 1, [])["text"] == "failed a: x\nRun: tallyboard task reopen a"
    assert message.compose("b", [need(command="tallyboard x @a")], 1, [])["text"].endswith(
        "tallyboard status"
    )


def test_a_flood_fits_a_chat_message_and_counts_the_rest():
    text = message.compose("b", [need("語" * 200)] * 50, 60, [])["text"]
    assert len(text.encode()) < 1800
    assert text.endswith(f"And {60 - text.count('Run:')} more: tallyboard status")
