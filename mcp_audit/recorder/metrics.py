"""Prometheus metrics. They are served by the recorder, so a scrape never touches the byte path."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, start_http_server

from mcp_audit import diagnostics
from mcp_audit.log.event import Event
from mcp_audit.wire.address import parse_address

# Tool names come from the client, and each one costs a time series.
_MAX_TOOLS = 200


class Metrics:
    def __init__(self, server_name: str) -> None:
        self.registry = CollectorRegistry()
        self._server = server_name
        self._tools: set[str] = set()

        def counter(name: str, summary: str, *labels: str) -> Counter:
            return Counter(f"mcp_audit_{name}", summary, ("server", *labels), registry=self.registry)

        def gauge(name: str, summary: str) -> Gauge:
            return Gauge(f"mcp_audit_{name}", summary, ("server",), registry=self.registry).labels(
                server_name
            )

        self._messages = counter("messages", "Messages recorded.", "direction", "kind")
        self._decisions = counter("decisions", "Verdicts on calls.", "verdict")
        self._findings = counter("findings", "Detector findings.", "rule", "severity")
        self._latency = Histogram(
            "mcp_audit_call_duration_seconds",
            "Time from a tool call to its reply.",
            ("server", "tool", "outcome"),
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 1, 5, 30, 120),
            registry=self.registry,
        )
        self._lag = gauge("recorder_lag_seconds", "How long the last batch took from the tap to the log.")
        self._healthy = gauge("log_writable", "1 while the log can be written.")

    def count(self, event: Event) -> None:
        self._messages.labels(self._server, event.get("direction", ""), event["kind"]).inc()
        if (decision := event.get("decision")) and not event.get("synthetic"):
            self._decisions.labels(self._server, decision["verdict"]).inc()
        for finding in event.get("findings", ()):
            self._findings.labels(self._server, finding["rule"], finding["severity"]).inc()
        tool, duration = event.get("tool_name"), event.get("duration_ms")
        if tool is not None and duration is not None:
            tool = tool[:100].encode(errors="replace").decode()
            if len(self._tools) < _MAX_TOOLS:
                self._tools.add(tool)
            labels = (self._server, tool if tool in self._tools else "other", event.get("outcome", ""))
            self._latency.labels(*labels).observe(duration / 1000)

    def flushed(self, oldest_ns: int, healthy: bool) -> None:
        self._lag.set(max(0, time.time_ns() - oldest_ns) / 1e9)
        self._healthy.set(healthy)


def serve(address: str, server_name: str) -> Metrics | None:
    """Start the metrics server. If its port is taken, the connection goes on without metrics."""
    metrics = Metrics(server_name)
    host, port = parse_address(address)
    try:
        start_http_server(port, host, metrics.registry)
    except OSError as error:
        diagnostics.say(
            "warning", f"no metrics: cannot listen on {address} ({error.strerror}); choose another port"
        )
        return None
    return metrics
