# ruff: noqa: F811
"""In the team's dashboard, only the user chooses a machine, and trouble elsewhere still shows."""

from playwright.sync_api import expect

from mcp_audit.approvals.request import new_request
from mcp_audit.team.db import periodic_findings
from tests.support.browser import browser, page  # noqa: F401
from tests.team.examples import calls, chained, injected
from tests.team.test_pages import team  # noqa: F401
from tests.team.test_working_pages import open_page

LONG_NAME = "a-build-machine-in-the-second-rack-of-the-east-cellar"


def with_a_gap():
    log = chained(calls(3))
    return [*log[:2], *log[4:]]


def test_a_link_leaves_the_menu_alone_and_the_menu_hides_no_trouble(team, page):
    for name in "ann", "bob":
        team.send(name, chained(injected()))
    team.send("cy", with_a_gap())
    request = new_request("deploy", "Ship it", {}, risk="high", timeout=600)
    team.request("bob", "POST", "/v1/approvals", json=request.as_json())
    main, menu = open_page(page, team, "findings"), page.get_by_label("Machine", exact=True)
    expect(main.locator("tr", has_text="cy")).to_contain_text("never arrived")
    main.locator("tr", has_text="ann /").get_by_role("link").click()
    expect(main.locator(".facts")).to_contain_text("ann")
    expect(menu).to_have_value("")
    menu.select_option("bob")
    expect(main.locator(".facts")).to_contain_text("bob")
    menu.select_option("")
    expect(main.locator("tbody tr")).to_have_count(2)

    menu.select_option("ann")
    expect(main.locator(".facts")).to_contain_text("ann")
    expect(page.locator("nav a", has_text="Approvals")).to_have_text("Approvals1")
    page.get_by_role("link", name="Approvals").click()
    expect(main.locator(".request")).to_contain_text("bob")
    page.get_by_role("link", name="Machines").click()
    expect(main).to_contain_text("The chain of cy is broken")


def test_an_acknowledged_silence_is_still_a_silence_and_long_names_fit(team, page):
    main = open_page(page, team, "")
    expect(main).to_contain_text(f"mcp-audit join {team.url}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    team.send(LONG_NAME, chained(calls(1)))
    periodic_findings.find_overdue(team.database, 1e-6)
    page.get_by_role("link", name="Machines").click()
    page.get_by_label("Reason for").fill("On leave")
    page.keyboard.press("Enter")
    expect(main.locator("tbody")).to_contain_text("silent, acknowledged")
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(main.locator("tbody td").last).to_be_in_viewport(ratio=1)

    page.set_viewport_size({"width": 390, "height": 800})
    expect(main.locator("tbody td").last).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    main.get_by_role("link", name=LONG_NAME).click()
    page.get_by_role("button", name="Retire").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("reason")


def test_a_server_that_the_fleet_does_not_compare_leads_to_its_calls(team, page):
    team.send("ann", chained([line | {"source": "sdk", "server_name": "builtin"} for line in calls(1)]))
    main = open_page(page, team, "")
    main.get_by_role("link", name="builtin").click()
    expect(main).to_contain_text("Nothing to compare")
    main.get_by_role("link", name="Open in the timeline").click()
    expect(main.locator(".calls .row-link")).to_have_count(1)
