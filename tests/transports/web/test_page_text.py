"""What agents write: its alignment, direction, Markdown and length, in a browser."""

import pytest

from tests.support.person import MARKUP, expect

pytestmark = pytest.mark.web

# Where each word begins on the screen.
PLACES = """(node, words) => words.map(word => {
    const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
    while (!texts.nextNode().data.includes(word));
    const range = new Range(), at = texts.currentNode.data.indexOf(word);
    range.setStart(texts.currentNode, at);
    range.setEnd(texts.currentNode, at + 1);
    return Math.round(range.getBoundingClientRect().left);
})"""
TRACEBACK = f"""It failed, {"and so on " * 30}

Traceback (most recent call last):
  File "/srv/{"deep/" * 30}__init__.py", line 12
    total = will * count
            ^^^^

iiii      rows
WWWWWWWW  1200
"""
MARKDOWN = f"""# The **plan**

Keep `a*b` in __init__.py, snake_case_name, src/**/*.py and 2 * 3 * 4. {MARKUP}
[docs](https://example.com/a) [bad](javascript:alert(1)) ![chart](https://example.com/c.png)

3. third
   - [x] nested
7. seventh

| Name | Rows |
|---|--:|
| a \\| b | 1,200 |

```
**as is**
```
"""


async def show(world, person, text):
    await world.add("a", body=text)
    await person.sign_in()
    await person.visit("tasks?open=task:a")
    return person.detail.locator(".body").first


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_tracebacks_and_columns_stay_lined_up_and_prose_wraps(world, person, newline):
    body = await show(world, person, TRACEBACK.replace("\n", newline))
    will, marks, rows, count = await body.evaluate(PLACES, ["will", "^^^^", "rows", "1200"])
    assert (will, rows) == (marks, count)
    assert await body.locator("pre").evaluate_all(
        "all => all.map(one => one.scrollWidth > one.clientWidth)"
    ) == [False, True]
    assert await person.detail.locator(".content").evaluate("node => node.scrollWidth <= node.clientWidth")


async def test_markdown_is_formatted_with_no_html_or_images_and_can_be_shown_as_written(world, person):
    body = await show(world, person, MARKDOWN)
    await expect(body.locator("strong, em, code")).to_have_text(["plan", "a*b"])
    for kept in (
        "__init__.py, snake_case_name, src/**/*.py and 2 * 3 * 4",
        MARKUP,
        "javascript:",
        "**as is**",
    ):
        await expect(body).to_contain_text(kept)
    await expect(body.get_by_role("link")).to_have_text(["docs (example.com)", "Image: chart (example.com)"])
    await expect(body.locator("img, script")).to_have_count(0)
    await expect(body.get_by_role("cell")).to_have_text(["a | b", "1,200"])
    assert await body.locator("li").evaluate_all("all => all.map(one => one.dataset.sign)") == [
        "3.",
        "–",
        "7.",
    ]
    await person.press("Show as written", body)
    await person.page.reload()
    await expect(body).to_contain_text("# The **plan**")


async def test_no_text_breaks_the_layout_or_loses_a_word(person):
    await person.sign_in()
    lost = """async () => {
        const [{body}, {patch}] = await Promise.all([import("/static/body.js"), import("/static/dom.js")]);
        const pieces = ["\\n", "\\n", "\\n\\n", " ", "  ", "\\t", "- ", "1. ", "> ", "# ",
            "*", "**", "_", "`", "\\n```\\n", "|", "\\n|-|-|\\n", "[", "](", ")", "~~", "\\\\",
            "שלום", "\\r", "\\u2028"];
        let seed = 1;
        const pick = count => (seed = seed * 48271 % 2147483647) % count;
        const texts = Array.from({length: 1500}, () =>
            Array.from({length: 40}, (_, n) => pick(4) ? pieces[pick(pieces.length)] : `w${n}w`).join(""));
        for (const one of ["> ", "- ", "[", "**a ", "`", " ", "|-", "[a](http://"])
            texts.push(`# w0w\\n${one.repeat(8000)}w1w`);
        return texts.filter(text => {
            const node = document.createElement("div");
            patch(node, [body(text)]);
            return String(text.match(/w\\d+w/g)) !== String(node.textContent.match(/w\\d+w/g));
        }).slice(0, 3);
    }"""
    assert await person.page.evaluate(lost) == []


@pytest.mark.parametrize(
    ("text", "is_right_to_left"),
    [
        ("نستخدم Redis بدلاً من Postgres", True),
        ("Redis במקום Postgres", True),
        ("محمد wants Redis instead of Postgres", False),
    ],
)
async def test_a_sentence_runs_in_the_direction_of_its_language(world, person, text, is_right_to_left):
    await world.lead.add_tasks(tasks=[{"id": "a", "title": text, "body": f"In English.\n{text}"}])
    await person.sign_in()
    await person.visit("tasks?open=task:a")
    for part in (person.region("Ready"), person.detail.locator("h2"), person.detail.locator(".body")):
        redis, postgres = await part.evaluate(PLACES, ["Redis", "Postgres"])
        assert (redis > postgres) == is_right_to_left
    await person.press("New task")
    await person.dialog.get_by_label("Title").fill(text)
    await expect(person.dialog.get_by_label("Title")).to_have_css(
        "direction", "rtl" if is_right_to_left else "ltr"
    )


async def test_a_long_body_keeps_its_heading_and_has_a_way_to_each_end(world, person):
    await show(world, person, "a line\n" * 500)
    await person.press("To the end")
    await expect(person.detail.locator(".content > *").last).to_be_in_viewport()
    await expect(person.detail.locator("header").first).to_contain_text("do a")
    await person.press("To the top")
    await expect(person.detail.get_by_role("heading", name="do a")).to_be_in_viewport()


async def test_a_body_too_long_for_an_agents_page_is_whole_under_its_heading(world, person):
    text = "".join(f"line {n} of a body with several words in it\n" for n in range(1200))
    await world.add("a", body=text)
    await world.add("part", parent="a")
    await person.sign_in()
    await person.visit("tasks?open=task:a")
    assert await person.detail.locator(".body").first.text_content() == text
    await person.visit("tasks?open=task:part")
    await expect(person.detail.get_by_role("link", name="Read on")).to_have_count(0)


async def test_questions_and_reasons_keep_their_alignment_and_direction(world, person):
    table = "iiii      rows\nWWWWWWWW  1200"
    await world.add("table", "hebrew")
    await world.agent("ann").do("table", "blocked", table)
    await world.agent("ann").do("hebrew", "blocked", "Redis במקום Postgres")
    await world.lead.update_state(uri="t/note/a", digest="It is small")
    await world.agent("ann").review(target="t/note/a", verdict="contest", reason=table)
    await person.sign_in()
    await person.visit("tasks?open=task:hebrew")
    for part in (person.main.locator("tr", has_text="hebrew"), person.detail.locator("dl")):
        redis, postgres = await part.evaluate(PLACES, ["Redis", "Postgres"])
        assert redis > postgres
    for route in ("entries?open=entry:t/note/a", "tasks?open=task:table"):
        await person.visit(route)
        rows, count = await person.detail.evaluate(PLACES, ["rows", "1200"])
        assert rows == count
    await person.press("Answer")
    rows, count = await person.dialog.evaluate(PLACES, ["rows", "1200"])
    assert rows == count
