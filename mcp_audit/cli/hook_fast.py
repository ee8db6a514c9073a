"""`hook run` without click: it starts on every tool call, and a usage error's exit 2 would block that call."""

from typing import NoReturn

from mcp_audit.hooks.options import parse
from mcp_audit.hooks.run import HookRun


def main(words: list[str]) -> NoReturn:
    if words in (["-h"], ["--help"]):
        from mcp_audit.cli.root import main as show_help

        show_help(["hook", "run", "--help"])
    options, mistake = parse(words)
    HookRun(options).run(mistake)
