"""Where a model client's requests go."""

from mcp_audit.tap.http.target import Target


class ModelTarget(Target):
    """A model API's base URL, to which the client's paths are appended. An MCP target is a single endpoint."""

    declines_websockets = True

    def __init__(self, url: str) -> None:
        super().__init__(url, "--upstream")

    def upstream_path(self, requested: bytes) -> bytes:
        path, _, query = requested.partition(b"?")
        base = self.path.rstrip(b"/")
        if not (path + b"/").startswith(base + b"/"):
            # People put /v1 in the upstream, in the client's base URL, or in both.
            is_doubled = base.endswith(b"/v1") and path.startswith(b"/v1/")
            path = base + (path.removeprefix(b"/v1") if is_doubled else path)
        return path + super().upstream_path(b"/?" + query).removeprefix(self.path)
