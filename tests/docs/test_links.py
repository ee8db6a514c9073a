import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, tokens
from tests.support.product import ROOT


def anchors(path):
    """The anchors that GitHub gives a page's headings. A repeated one gets a number."""
    found = []
    for before, token in zip(tokens(path), tokens(path)[1:], strict=False):
        if before.type == "heading_open":
            text = "".join(part.content for part in token.children)
            anchor = first = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{first}-{repeats}"
            found.append(anchor)
    return found


def links(path):
    """Each link or picture that stays in the project: its address, the file that it names, and its anchor."""
    for token in tokens(path):
        address = token.attrGet("href") or token.attrGet("src")
        if address and not (parts := urlsplit(address)).scheme:
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            yield address, target, unquote(parts.fragment)


def broken_links(path):
    return [
        address
        for address, target, anchor in links(path)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_and_anchor_leads_somewhere(page):
    assert broken_links(ROOT / page) == []


def test_a_missing_file_picture_or_anchor_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `a` flag\n# The `a` flag\n```\n# comment\n```\n"
        "[x](#the-a-flag) [x](page.md#the-a-flag-1) [x](#comment) ![x](gone.png)\n\n"
        "| a |\n|---|\n| [x](gone.md) |\n"
    )
    assert broken_links(page) == ["#comment", "gone.png", "gone.md"]


def test_the_readme_leads_to_every_page_and_every_picture_is_used():
    from_readme = {target for _, target, _ in links(ROOT / "README.md")}
    from_anywhere = {target for page in PAGES for _, target, _ in links(ROOT / page)}
    assert set(ROOT.resolve().glob("docs/*.md")) - from_readme == set()
    assert set(ROOT.resolve().glob("docs/*.png")) - from_anywhere == set()
