"""The team's pages in Chromium."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from mcp_audit.approvals.request import new_request
from mcp_audit.team.db import tokens
from mcp_audit.team.db.migrations import open_database
from tests.support.browser import browser, page  # noqa: F401
from tests.team.examples import call, calls, chained, listing, serving, tool

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def team(tmp_path):
    with closing(open_database(str(tmp_path / "team.db"))) as database, serving(database) as served:
        yield served


def sign_in(page, token):  # noqa: F811
    page.get_by_label("Admin token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_a_link_from_chat_leads_through_signing_in_to_its_request(team, page):  # noqa: F811
    request = new_request("deploy", "Ship it", {"to": "production"}, risk="high", timeout=600)
    team.request("laptop", "POST", "/v1/approvals", json=request.as_json())
    page.goto(f"{team.url}/#/approvals/{request.id}")
    sign_in(page, team.token("laptop"))
    expect(page.get_by_role("alert")).to_contain_text("needs an admin token")
    sign_in(page, team.token("admin-ana"))
    expect(page.locator(".request")).to_contain_text("laptop")
    assert page.url.endswith(request.id)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".request button")).to_have_count(0)
    assert team.read(f"/v1/approvals/{request.id}")["decided_by"] == "admin-ana"
    tokens.revoke(team.database, "admin-ana")
    expect(page.get_by_label("Admin token")).to_be_visible()


def test_the_machine_filter_the_fleet_and_a_broken_chain(team, page):  # noqa: F811
    for name in ("ana", "ben"):
        team.send(name, chained([listing(tool(MARKUP)), *call(f"tool-of-{name}")]))
    log = chained([listing(tool(MARKUP, f"Reads a file.\u200b {MARKUP}")), *calls(3)])
    team.send("odd", [*log[:3], *log[5:]])
    page.goto(f"{team.url}/#/calls")
    sign_in(page, team.token("admin"))
    main = page.locator("main")
    expect(main).to_contain_text("tool-of-ben")
    page.get_by_label("Machine", exact=True).select_option("ana")
    expect(main).not_to_contain_text("tool-of-ben")
    expect(main).to_contain_text("tool-of-ana")
    page.get_by_label("Machine", exact=True).select_option("")

    page.get_by_role("link", name="Fleet").click()
    expect(main).to_contain_text("1 definition differs")
    page.get_by_role("link", name="files").click()
    expect(page.locator(".diff .heading")).to_contain_text(["ana, ben", "odd"])
    expect(page.locator(".diff .side.added")).to_contain_text(f"<U+200B> {MARKUP}")
    expect(main.locator("img")).to_have_count(0)

    page.get_by_role("link", name="Machines").click()
    expect(main).to_contain_text("Lines 4 to 5 of the log never arrived.")
    page.get_by_label("Reason for odd").fill(f"Pruned {MARKUP}")
    page.get_by_role("button", name="Acknowledge").click()
    expect(main).not_to_contain_text("never arrived")
    page.get_by_role("link", name="odd").click()
    for text in (
        "4–5",
        "Acknowledged by admin",
        f"Pruned {MARKUP}",
        "has enrolled no key",
        "No result has arrived",
    ):
        expect(main).to_contain_text(text)
    page.get_by_role("link", name="Machines").first.click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Admin token")).to_be_visible()
