# ruff: noqa: F811
import os
from pathlib import Path

from playwright.sync_api import expect

from mcp_audit.config.load import load_settings
from mcp_audit.scan.session_start import check_session
from tests.judge.conftest import model  # noqa: F401
from tests.judge.model import ORDER
from tests.judge.test_recorded import POISON, settle
from tests.support.browser import browser, dashboard, page  # noqa: F401
from tests.support.definitions import Connection, tool
from tests.support.inprocess import put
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


def test_a_changed_rules_file_is_not_shown_as_a_server(model, page):
    for text in "Use tabs.\n", f"Use tabs.\n{ORDER}\n":
        put(Path("CLAUDE.md"), text)
        check_session(load_settings(None), os.getcwd(), {"source": "hook", "client_id": "claude-code"})
        settle()
    with dashboard() as url:
        page.goto(url + "#/changes")
        expect(page.locator(".change .remark")).to_contain_text("tiny: bad.")
        assert "server" not in page.locator(".change").inner_text().replace(os.getcwd(), "")
        page.locator(".change h2 a").click()
        expect(page.locator(".page-header")).to_contain_text("that agents load from this folder")
        expect(page.locator(".concern", has_text="Second opinion")).to_contain_text("CLAUDE.md")
