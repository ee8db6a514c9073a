"""Chromium for tests. Import both fixtures: `from tests.support.browser import browser, page`."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.product import MCP_AUDIT

CHROMIUM = os.environ.get("TESTS_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = 30_000
# Chromium calls its maker's servers whatever else is switched off. With this, no outside name resolves.
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[_LOOPBACK_ONLY])


# Playwright keeps an event loop running in this thread, which must not outlast the module that needs it.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed; set TESTS_CHROMIUM or install the chromium package")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, the content security policy is broken, or another host is asked."""
    context = browser.new_context(viewport={"width": 1440, "height": 900}, locale="en-US")
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    local = ("http://127.0.0.1:", "https://127.0.0.1:", "http://localhost:", "https://localhost:", "blob:")
    page.on("request", lambda sent: sent.url.startswith(local) or faults.append(f"asked {sent.url}"))
    yield page
    context.close()
    assert faults == []


@contextmanager
def dashboard(*args, env=None):
    """Runs `mcp-audit ui` on a free port and yields its launch URL; `url + "#/approvals"` opens a page."""
    command = [MCP_AUDIT, "ui", "--no-open", "--listen", "127.0.0.1:0", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://"), "the dashboard did not start"
            yield url
        finally:
            process.terminate()
