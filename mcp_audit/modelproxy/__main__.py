from mcp_audit.recorder.frames import report_failure

try:
    from mcp_audit.modelproxy.traffic import ModelTraffic
    from mcp_audit.recorder.process import main
except Exception as error:
    report_failure(f"{type(error).__name__}: {error}")
    raise SystemExit(1) from None

main(ModelTraffic)
