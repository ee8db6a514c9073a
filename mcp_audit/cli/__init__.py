"""The command line: one small file per command, loaded when it is used, and `views` for what they print."""

import sys

from mcp_audit.system.interpreter import isolate


def main() -> None:
    isolate()
    words = sys.argv[1:]
    # Clients start a dozen taps at once and a hook on every tool call, so neither waits for click to load.
    if words[:1] == ["run"]:
        from mcp_audit.cli.run_fast import main as run

        run(words[1:])
    elif words[:2] == ["hook", "run"]:
        from mcp_audit.cli.hook_fast import main as hook

        hook(words[2:])
    else:
        from mcp_audit.cli.root import main as dispatch

        dispatch(words)
