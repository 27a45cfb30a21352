import re
from typing import get_args

import pytest

from docs import reference
from tallyboard.kernel.refusal import Code
from tests.docs.pages import PAGES, ROOT, name, prose


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert {name(page) for page in ROOT.glob("docs/*.md")} <= set(links(ROOT / "README.md"))


def test_every_refusal_code_is_explained():
    explained = re.findall(r"^\| `(\w+)` \|", prose(ROOT / "docs/api.md"), re.MULTILINE)
    assert set(get_args(Code)) <= set(explained)
