"""Runs the commands of the README and the tutorial in bash, and compares what they print with what the pages show.

The lines that install mcp-audit or run the tests are left out. The checkout's own install stands in for them, and
`.ci/run` runs the README's test command and installs from a wheel and from git.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.docs.pages import steps
from tests.support.inprocess import put
from tests.support.product import MCP_AUDIT, ROOT

INSTALLS = re.compile(r"\b(pip|pipx|uv tool) install\b")
ID = r"\b[0-9a-f]{8}(?:[0-9a-f]{4})?\b"
# The parts of shown output that differ from run to run, and what the real output may have in their place.
VARYING = {
    "…": ".*",
    ID: "([0-9a-f]+)",
    r"\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?": r"[\d-]+ [\d:]+",
    r"\b[\d.]+m?s\b": r"\d[\w.]*(?: ?\d+s)?",
    " +": " +",
}


def pattern_of(shown):
    parts = re.split(f"({'|'.join(VARYING)})", shown.strip())
    return "".join(
        next((real for kind, real in VARYING.items() if re.fullmatch(kind, part)), re.escape(part))
        for part in parts
    )


class Reader:
    """Types a page's commands into one shell, answers `y`, and uses the ids that it was given, as a reader would."""

    def __init__(self, shell):
        self.shell = shell
        self.ids = {}

    def type(self, command):
        self.shell.stdin.write(f'{{ {command}\n}} <<< y 2>&1; echo "\nexit status $?"\n')
        self.shell.stdin.flush()
        lines = []
        while not (line := self.shell.stdout.readline()).startswith("exit status "):
            assert line, f"the shell ended at: {command}"
            lines.append(line)
        return int(line.split()[-1]), "".join(lines)

    def follow(self, step):
        status, output = self.type(re.sub(ID, lambda shown: self.ids.get(shown[0], shown[0]), step.command))
        # `pins diff` exits 1 when it has something to show.
        assert status == int(step.command.startswith("mcp-audit pins diff")), f"{step.command}\n{output}"
        remaining = iter(output.splitlines())
        for shown in step.shown:
            if shown != "…":
                matches = (re.fullmatch(pattern_of(shown), line.strip()) for line in remaining)
                match = next(filter(None, matches), None)
                assert match, f"{step.command} did not print: {shown}\n{output}"
                self.ids.update(zip(re.findall(ID, shown), match.groups(), strict=True))
        return output


@pytest.fixture
def reader(monkeypatch):
    if os.name == "nt" or not shutil.which("bash"):
        pytest.skip("needs bash")
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.delenv("MCP_AUDIT_HOME")
    monkeypatch.setenv("PATH", str(Path(MCP_AUDIT).parent), prepend=os.pathsep)
    with subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as shell:
        yield Reader(shell)


def commands_of(page):
    return [step for step in steps(ROOT / page) if not INSTALLS.search(step.command)]


def test_the_tutorial_goes_as_it_says(reader, home):
    outputs = [reader.follow(step) for step in commands_of("docs/tutorial.md")]
    assert sum("ALERT rug pull" in output for output in outputs) == 1
    assert os.listdir() == ["examples"] and not home.exists()


def test_the_readme_sets_up_a_client_and_reads_its_calls(reader):
    config = put(".mcp.json", '{"mcpServers": {"time": {"command": "mcp-server-time"}}}')
    original = config.read_bytes()
    outputs = {}
    for step in commands_of("README.md"):
        command = step.command.partition("#")[0].strip()
        outputs[command] = reader.follow(step)
        if command == "mcp-audit wrap":
            # The reader restarts the client, and uses it.
            assert reader.type("python examples/call.py time get_current_time timezone=UTC")[0] == 0
    assert "last heard" in outputs["mcp-audit doctor"]
    assert "get_current_time" in outputs["mcp-audit log"]
    assert "chain is intact" in outputs["mcp-audit verify"]
    assert reader.type("mcp-audit unwrap")[0] == 0 and config.read_bytes() == original
