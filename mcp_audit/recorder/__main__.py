from typing import TYPE_CHECKING

from mcp_audit.recorder.start import main

if TYPE_CHECKING:
    from mcp_audit.recorder.context import Context
    from mcp_audit.recorder.traffic import Traffic


def traffic_for(context: "Context") -> "Traffic":
    if context.setup.source == "stdio":
        from mcp_audit.recorder.stdio import StdioTraffic

        return StdioTraffic(context)
    from mcp_audit.recorder.http_mcp import McpTraffic

    return McpTraffic(context)


main(traffic_for)
