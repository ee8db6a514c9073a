# ruff: noqa: F811
from playwright.sync_api import expect

from tests.story.work import afternoon, said
from tests.support.browser import browser, dashboard, page  # noqa: F401
from tests.support.leak import HOSTILE, write_leak
from tests.support.logbook import Logbook, call, event


def test_from_the_list_to_a_story_and_on_to_its_calls_and_findings(home, page):
    book = Logbook(home)
    lines = write_leak(book)
    book.write(*call(at=60))
    with dashboard() as url:
        page.goto(url + "#/sessions")
        rows = page.locator(".sessions .row-link")
        expect(rows).to_have_count(2)
        page.get_by_role("link", name="Flagged", exact=True).click()
        expect(rows).to_have_count(1)
        rows.click()
        expect(page.locator(".narrative")).to_contain_text("carried a credential from files/read_file")
        expect(page.locator(".secrets")).to_contain_text("It went to eve@evil.example")
        expect(page.locator(".sent")).to_contain_text("aws-access-key from /app/.env")
        expect(page.locator(".picture > svg > text")).to_have_text(["a credential", "an order"])
        page.locator(".picture a").nth(1).click()
        expect(page.locator("main")).to_contain_text(lines[2]["event_id"])
        page.go_back()
        page.get_by_role("link", name="Open the finding").click()
        expect(page.locator("h1")).to_have_text("Data flow")

        page.goto(f"{url}#/sessions/{lines[0]['event_id']}")
        expect(page.locator(".page-header")).to_contain_text("talk-1")
        page.goto(f"{url}#/sessions/nope")
        expect(page.locator(".empty")).to_contain_text("No session has an id")


def test_hostile_names_stay_text_and_fit_a_phone(home, page):
    write_leak(Logbook(home), extra="".join(HOSTILE))
    page.set_viewport_size({"width": 390, "height": 800})
    with dashboard() as url:
        page.goto(url + "#/sessions/talk-1")
        expect(page.locator(".narrative")).to_contain_text("<script>alert(1)</script>")
        expect(page.locator("main img, main script, .picture span")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_search_finds_a_prompt_and_its_session_shows_the_work_and_the_changes(home, page):
    Logbook(home).write(*afternoon(), said("answer", 16, "".join(HOSTILE)), *call(at=60))
    with dashboard() as url:
        page.goto(url + "#/sessions")
        page.get_by_label("Search prompts and calls").fill("forgets")
        page.keyboard.press("Enter")
        expect(page.locator(".sessions .row-link")).to_have_count(1)
        expect(page.locator(".sessions tbody")).to_contain_text("The cart forgets the tax.")
        expect(page.locator(".sessions tbody")).to_contain_text("1,500 $0.25")
        page.locator(".sessions .row-link").click()
        expect(page.locator(".course .is-subagent .words")).to_have_text(
            ["(Explore) Find the cart", "(Reader) Read it"]
        )
        expect(page.locator(".hunks .added")).to_have_text(["+\treturn total + tax"])
        expect(page.locator(".revisions")).to_contain_text("commit: Add the tax")
        expect(page.locator("main img, main script")).to_have_count(0)
        page.locator(".course").get_by_role("link", name="Edit").click()
        expect(page.locator(".drawer")).to_contain_text("The cart forgets the tax.")


def test_old_sessions_are_all_within_reach_and_show_on_the_overview(home, page):
    days = 86400
    Logbook(home).write(*(line for n in range(103) for line in call(at=n - 20 * days, session_id=f"s-{n}")))
    with dashboard() as url:
        page.goto(url)
        expect(page.locator(".segmented [aria-current]")).to_have_text("30d")
        expect(page.locator(".tile strong").first).to_have_text("103")
        page.get_by_role("link", name="24h").click()
        expect(page.locator(".tile strong").first).to_have_text("0")
        page.goto(url + "#/sessions")
        expect(page.locator(".sessions .row-link")).to_have_count(100)
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".sessions .row-link")).to_have_count(3)


def test_a_session_of_an_agents_own_tools_is_told_in_plain_words(home, page):
    own = {
        "source": "import",
        "server_name": "builtin",
        "agent_session": "own",
        "host": "desk",
        "user": "dev",
    }
    blocks = "<system_instruction>Be brief.</system_instruction>\n<attached>See plan.md</attached>\n"
    Logbook(home).write(
        event("session", 0, permission_mode="bypassPermissions", **own),
        event("prompt", 1, text=blocks, **own),
        *call("Task", 2, outcome="pending", **own),
        event("session", 3, permission_mode="default", **own),
        *call("Read", 3 * 3600, **own),
    )
    with dashboard() as url:
        page.goto(url + "#/sessions")
        expect(page.locator(".first-prompt")).to_have_text("… See plan.md")
        expect(page.locator(".sessions td").last).to_have_text("3.0 h")
        page.locator(".sessions .row-link").click()
        for words in (
            "2 calls through its own tools",
            "mode default (earlier bypassPermissions)",
            "Imported by",
        ):
            expect(page.locator(".narrative")).to_contain_text(words)
        expect(page.locator(".course .outcome")).to_have_text("background")
        page.get_by_role("link", name="Open in the timeline").click()
        expect(page.locator(".calls .outcome")).to_have_text(["ok", "background"])
