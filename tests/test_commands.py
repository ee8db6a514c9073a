import pytest
from click.testing import CliRunner

from mcp_audit._version import __version__
from mcp_audit.cli.root import COMMANDS, root
from tests.support.product import ROOT, cli


def test_the_demo_tells_the_whole_story_in_a_home_of_its_own(home):
    done = cli("demo")
    story = [
        'ALERT possible hijacked call on server "mail"',
        "[data_flow] web/fetch",
        "read from files/read_file, sent to mail/send_email",
        "leak.html: The agent followed an order",
        '"code": -32001',
        "ALERT possible tool poisoning",
        "ALERT rug pull",
        "chain is intact",
    ]
    places = [done.stdout.index(words) for words in story]
    assert (done.returncode, done.stderr, places) == (0, "", sorted(places))
    assert not home.exists() and "made-up-" not in done.stdout


@pytest.mark.parametrize("word", ["version", "--version", "-v"])
def test_version(word):
    assert cli(word).stdout == f"mcp-audit {__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_a_place_in_the_docs(name):
    assert "Usage:" in CliRunner().invoke(root, [name, "--help"], catch_exceptions=False).output
    assert any(
        f"mcp-audit {name}" in page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md")
    )
