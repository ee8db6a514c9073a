"""How the sources differ, so that a reader of the log can ask for the trait that it depends on.

Each trait lists the values of `source` that have it.
"""

from mcp_audit.wire.jsonrpc import TOOL_CALL

# They see every message of an MCP connection. So did the Go tool, whose lines name no source.
TAPS = ("stdio", "http")
TAPS_AND_GO_TOOL = (*TAPS, "")
# They run beside the agent and report its calls, each with the name of its server.
REPORTERS = ("hook", "import", "sdk")
# They have the agent's own account of its calls, to MCP servers and to its built-in tools alike.
FROM_AGENTS = ("hook", "import")
# No agent starts them, so their running does not show that an agent is at work.
PROXIES = ("http", "model")
# One `session_id` covers the traffic of any number of agents.
MIXING_AGENTS = ("model",)
# They know a tool only by the name that the model was given, which has its server's name in front.
PREFIXING_TOOLS = ("model",)
# They say once that a call has ended, and report no more of it even if it goes on.
REPORTING_END_ONCE = ("hook", "import", "model")
# They log a call when it is over, with its outcome or without.
LOGGING_AFTERWARDS = ("sdk",)


def is_model_request(source: object, method: object) -> bool:
    """Whether a message is a request to a model or its reply, and not a tool call that the model proxy found in one."""
    return source == "model" and method != TOOL_CALL
