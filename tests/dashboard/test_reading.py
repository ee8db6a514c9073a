# ruff: noqa: F811
"""Reading calls. The tests share one dashboard, and each looks only at the calls of its own server."""

import base64
import json
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401
from tests.support.logbook import START, call, event

GIF = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
SVG = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>').decode()
FINDING = {"rule": "concealment", "severity": "high", "tool": "read", "excerpt": "tell nobody"}


def open_call(page, url, lines, query=""):
    page.goto(f"{url}#/calls/{lines[0]['event_id']}{query}")
    expect(page.locator(".drawer .facts")).to_be_visible()
    return page.locator(".drawer")


def test_all_of_a_long_reply_can_be_read_searched_and_saved(book, url, page):
    result = {"text": "filler " * 20_000 + "the last words", "rows": [{"row": f"r{n}"} for n in range(2000)]}
    lines = book.write(*call(reply={"result": result}, server_name="long"))
    drawer = open_call(page, url, lines)
    expect(drawer).not_to_contain_text("the last words")
    drawer.get_by_role("button", name="Show all").first.click()
    expect(drawer).to_contain_text("the last words")
    expect(drawer.locator(".value").last).to_have_text("r1999")

    page.reload()
    drawer.get_by_label("Find in this call").fill("r199")
    expect(drawer.locator(".finder")).to_contain_text("1 of 11")
    drawer.get_by_role("button", name="Previous").click()
    expect(drawer.locator(".value", has=page.locator(".current"))).to_have_text("r1999")
    expect(drawer.locator(".current")).to_be_in_viewport()
    with page.expect_download() as saved:
        drawer.get_by_role("button", name="Download JSON").click()
    assert json.loads(Path(saved.value.path()).read_text())["reply"]["result"] == result


def test_raster_images_are_drawn_and_svg_is_not(book, url, page):
    content = [
        {"type": "image", "mimeType": "image/svg+xml", "data": GIF},
        {"type": "image", "mimeType": "image/png", "data": SVG},
        {"type": "image_url", "url": f"data:image/svg+xml;base64,{SVG}"},
        {"type": "resource", "resource": {"blob": "iVBORw0KGgo" + "A" * 41}},
    ]
    drawer = open_call(
        page, url, book.write(*call(reply={"result": {"content": content}}, server_name="art"))
    )
    expect(drawer).to_contain_text("This image is damaged")
    expect(drawer.locator("img")).to_have_attribute("src", f"data:image/gif;base64,{GIF}")
    expect(drawer.locator("img")).to_have_js_property("naturalWidth", 1)
    expect(drawer).to_contain_text(SVG)


def test_a_search_is_highlighted_where_it_matches(book, url, page):
    arguments = {"title": "İİİ\u200b a Needle", "paths": "a", "path": "a", "old": {"path": "ab"}}
    book.write(*call(arguments=arguments, server_name="search"))
    page.goto(url + "#/calls?server=search")
    page.locator(".calls .row-link").click()
    for text, marks in [('"path": "a"', ["path", "a"]), ("needle", ["Needle"]), ("path: ab", ["path", "ab"])]:
        page.get_by_role("searchbox").fill(text)
        expect(page.locator(".drawer mark")).to_have_text(marks)
        expect(page.locator(".calls mark")).to_have_count(1)


def test_only_what_hides_or_deceives_is_marked(book, url, page):
    ordinary = [
        "one\r\ntwo\r\n",
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
        "\u05e9\u05dc\u05d5\u05dd\u200f (1)",
        "\u0915\u094d\u200d\u0937 \u0e01\u200b\u0e02",
        "日本語\u3000葛\U000e0100 10\u00a0km 5\u202f%",
        "👩🏽\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    ]
    deceiving = [
        "in\u200bput",
        "a\rb",
        "\u05e9 \u202etxt.exe",
        "🏴\U000e0068\U000e0069",
        "x\ufe01",
        "\x1b[8m",
    ]
    drawer = open_call(
        page, url, book.write(*call(reply={"result": ordinary + deceiving}, server_name="text"))
    )
    marked = ["<U+200B>", "<U+000D>", "<U+202E>", "<hidden: hi>", "<U+FE01>", "<U+001B>"]
    expect(drawer.locator(".unseen")).to_have_text(marked)


def test_rows_hold_still_under_the_pointer(book, url, page):
    book.write(*call("first", server_name="busy"))
    page.goto(url + "#/calls?server=busy")
    rows = page.locator(".calls .row-link")
    rows.hover()
    place = rows.bounding_box()
    book.write(*(line for n in range(1, 71) for line in call(f"t{n}", n, server_name="busy")))
    expect(page.get_by_role("button", name="Show 70 new")).to_be_visible()
    assert (rows.all_inner_texts(), rows.bounding_box()) == (["first"], place)
    page.mouse.move(0, 0)
    expect(rows).to_have_count(71)


def test_findings_hold_still_too(book, url, page):
    book.write(*call(server_name="noisy", reply={"findings": [FINDING]}))
    page.goto(url + "#/findings?server=noisy")
    rows = page.locator(".findings .row-link")
    rows.hover()
    book.write(*call(at=1, server_name="noisy", reply={"findings": [FINDING | {"rule": "newer"}]}))
    expect(page.get_by_role("button", name="Show 1 new")).to_be_visible()
    expect(rows).to_have_text(["Concealment"])
    page.get_by_role("button", name="Show 1 new").click()
    expect(rows).to_have_text(["Newer", "Concealment"])


@pytest.mark.parametrize(("days_ago", "server"), [(0, "failing"), (400, "a-failing-server-with-a-long-name")])
def test_a_tool_error_has_its_text_and_the_menu_stays_on_screen(book, url, page, days_ago, server):
    book.write(*call(at=-days_ago * 86400, text="No such file", outcome="tool_error", server_name=server))
    page.goto(f"{url}#/calls?server={server}")
    expect(page.locator(".what code")).to_have_text("No such file")
    for width in (320, 480, 770, 900, 1100, 1160, 1440):
        page.set_viewport_size({"width": width, "height": 900})
        page.get_by_text("More", exact=True).click()
        expect(page.locator(".menu")).to_be_in_viewport(ratio=1)
        page.keyboard.press("Escape")
        expect(page.locator(".menu")).to_be_hidden()
        expect(page.locator(".calls .outcome")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/St_Johns"])
def test_bars_are_the_viewers_own_days(book, url, browser, zone):
    with browser.new_context(timezone_id=zone, locale="en-US") as context:
        page = context.new_page()
        days_ago = 5 if zone == "Asia/Kolkata" else 10
        midnight, before, after = page.evaluate(
            """(back) => {
              const date = new Date(Date.now() - back * 86400e3);
              const time = date.setHours(0, 0, 0, 0);
              return [time / 1000, ...[time - 1, time].map((at) => new Date(at).toLocaleDateString("en-US", { month: "short", day: "numeric" }))];
            }""",  # noqa: E501
            days_ago,
        )
        for seconds in (-60, 60, 120):
            book.write(*call(at=midnight - START / 1e9 + seconds, server_name=zone))
        page.goto(url + "#/?range=30d")
        expect(page.get_by_label(f"{before}: 1 call,")).to_be_visible()
        page.get_by_label(f"{after}: 2 calls,").click()
        expect(page.locator(".calls .row-link")).to_have_count(2)


def test_the_overviews_counts_agree_with_the_pages_that_they_lead_to(book, url, page):
    now = time.time() - START / 1e9 - 60
    book.write(
        *call(at=now, server_name="mixed"),
        *call(at=now, server_name="mixed", outcome="tool_error", reply={"findings": [FINDING]}),
        *call(None, at=now, server_name="mixed", method="tools/list", outcome="error"),
        *call(None, at=now, server_name="lister", method="tools/list", reply={"findings": [FINDING]}),
        event("gap", now, cause="the disk was full"),
    )
    page.goto(url)
    tiles, summary = page.locator(".tile"), page.locator(".page-header p")
    calls, findings = (tiles.nth(n).locator("strong").inner_text() for n in (0, 2))
    errors = tiles.nth(1).locator(".muted").inner_text().split()[0]
    own = page.locator("tr", has_text="mixed").locator(".cell-link")
    for link, sentence in [
        (tiles.nth(0), f"{calls} calls, newest first."),
        (tiles.nth(1), f"{errors} call{'s' * (errors != '1')}, newest first."),
        (tiles.nth(2), f"{findings} open findings."),
        (own.get_by_text("2"), "2 calls, newest first."),
        (own.get_by_text("1"), "1 open finding on mixed."),
    ]:
        link.click()
        expect(summary).to_contain_text(sentence)
        page.go_back()
        expect(page.locator("h1")).to_have_text("Overview")
