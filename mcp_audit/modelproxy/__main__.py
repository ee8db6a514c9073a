from mcp_audit.modelproxy.traffic import ModelTraffic
from mcp_audit.recorder.process import main

main(ModelTraffic)
