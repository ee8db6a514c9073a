"""The command line: one small file per command, loaded when it is used, and `views` for what they print."""

import gc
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
        gc.disable()  # a hook handles one call, and nearly all that it allocates is imported code
        from mcp_audit.system.deferred import defer_imports, defer_platform

        # Hooks import these, the first two by way of orjson, and hardly ever use them.
        defer_imports("inspect", "copy", "base64", "ntpath", "shlex", "fnmatch")
        defer_platform()
        from mcp_audit.cli.hook_fast import main as hook

        hook(words[2:])
    else:
        # Imported code is never garbage, and the collector would walk it many times, and again at exit.
        gc.disable()
        from mcp_audit.cli.root import main as dispatch
        from mcp_audit.cli.root import root

        if words:
            root.get_command(root.context_class(root), words[0])
        gc.freeze()
        gc.enable()
        dispatch(words)
