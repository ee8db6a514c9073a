# ruff: noqa: F811
from playwright.sync_api import expect

from tests.judge.conftest import model  # noqa: F401
from tests.judge.model import ORDER
from tests.judge.test_recorded import POISON, settle
from tests.support.browser import browser, dashboard, page  # noqa: F401
from tests.support.definitions import Connection, tool
from tests.support.logbook import Logbook


def test_verdicts_show_beside_definitions_and_a_bad_change_asks(model, home, page):
    for description in "Echo text.", f"Echo text. {ORDER}":
        listed = Connection().lists(tool(description=description), tool("add", POISON))
        Logbook(home).write(listed | {"server_name": "demo"})
        settle()
    with dashboard() as url:
        page.goto(url + "#/servers/demo")
        verdicts = page.locator(".definition .remark strong")
        expect(verdicts).to_have_text(["Second opinion of tiny: bad.", "Second opinion of tiny: fine."])
        page.locator(".concern", has_text="demo / add").first.click()
        expect(page.locator(".finding-page .remark")).to_contain_text("Second opinion of tiny: fine.")
        page.goto(url + "#/changes")
        expect(page.locator(".change .remark")).to_contain_text("tiny: bad.")
        expect(page.locator(".change button")).to_have_text(["Accept anyway…"])
