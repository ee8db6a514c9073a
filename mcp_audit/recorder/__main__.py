from mcp_audit.recorder.frames import report_failure

try:
    from mcp_audit.recorder.context import Context
    from mcp_audit.recorder.process import main
    from mcp_audit.recorder.traffic import Traffic
except Exception as error:
    report_failure(f"{type(error).__name__}: {error}")
    raise SystemExit(1) from None


def traffic_for(context: Context) -> Traffic:
    if context.hello.source == "stdio":
        from mcp_audit.recorder.stdio import StdioTraffic

        return StdioTraffic(context)
    from mcp_audit.recorder.http_mcp import McpTraffic

    return McpTraffic(context)


main(traffic_for)
