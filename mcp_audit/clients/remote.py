"""A remote server's entry, turned into a stdio entry that runs `connect`, and back.

Whatever may be secret moves into the entry's `env`, since anyone on the machine can read a command line.
Clients expand their placeholders there as they did in the headers.
"""

import re
from collections.abc import Sequence
from typing import Any

from mcp_audit.clients.catalog import Client
from mcp_audit.clients.entries import Entry, argv_of, env_of, with_command
from mcp_audit.clients.launcher import launcher_length

_URL_KEYS = ("httpUrl", "serverUrl", "url")
_URL_VARIABLE = "MCP_AUDIT_URL"
_TRANSPORTS = ("http", "streamable-http", "sse")
# Only the client can do these logins: they are registered for its redirect address, or use its helpers.
_CLIENT_LOGINS = ("auth", "oauth", "oauth_resource", "headersHelper", "authProviderType", "bearer_token")
_SHAPES: dict[str, type[Any]] = {
    "headers": dict,
    "http_headers": dict,
    "env_http_headers": dict,
    "bearer_token_env_var": str,
    "scopes": list,
}


def url_of(entry: Entry) -> str | None:
    urls = [entry[key] for key in _URL_KEYS if entry.get(key) and isinstance(entry[key], str)]
    return urls[0] if urls and not entry.get("command") else None


def headers_of(entry: Entry, client: Client) -> dict[str, Any]:
    headers = entry.get(client.headers_key)
    return headers if isinstance(headers, dict) else {}


def obstacle(entry: Entry) -> str | None:
    """Why `connect` cannot replace the client's own connection."""
    if entry.get("type", "http") not in _TRANSPORTS or (url_of(entry) or "").startswith("ws"):
        return "only Streamable HTTP and SSE servers can be bridged"
    for key in _CLIENT_LOGINS:
        if entry.get(key) and entry[key] != {"enabled": True}:
            return f"its `{key}` sets up a login that only the client can do"
    for key, kind in _SHAPES.items():
        value = entry.get(key) or kind()
        words = value.values() if isinstance(value, dict) else value
        if not isinstance(value, kind) or not all(isinstance(word, str) for word in words):
            return f"its `{key}` is not in the form that clients document"
    return None


def add_bridge(entry: Entry, client: Client, launcher: Sequence[str]) -> Entry:
    url, env, passed = url_of(entry) or "", dict(env_of(entry)), []
    if re.search(r"[?@$]", url):
        env[_URL_VARIABLE], url = url, f"env:{_URL_VARIABLE}"
    argv = [*launcher, "connect", url]
    if transport := entry.get("type", "http" if "httpUrl" in entry else None):
        argv += ["--transport", transport]
    for name, value in headers_of(entry, client).items():
        variable = "MCP_AUDIT_HEADER_" + re.sub(r"\W", "_", name.upper(), flags=re.ASCII)
        while variable in env:
            variable += "_"
        env[variable] = value
        argv += ["--header", f"{name}={variable}"]
    # Codex names variables of its own environment, and hands a stdio server only those in `env_vars`.
    if variable := entry.get("bearer_token_env_var", ""):
        argv += ["--bearer", variable]
        passed.append(variable)
    for name, variable in (entry.get("env_http_headers") or {}).items():
        argv += ["--header-if-set", f"{name}={variable}"]
        passed.append(variable)
    for scope in entry.get("scopes") or ():
        argv += ["--scope", scope]

    moved = (client.headers_key, "bearer_token_env_var", "env_http_headers", "scopes")
    bridged = {
        "command" if key in _URL_KEYS else key: value for key, value in entry.items() if key not in moved
    }
    bridged |= {"type": "stdio"} if "type" in entry else {}
    bridged |= {"env_vars": passed} if passed else {}
    return with_command(bridged, argv, env)


def remove_bridge(entry: Entry, client: Client) -> Entry | None:
    """The remote entry that this `connect` entry replaces; None if the client's format cannot express it."""
    argv, env = argv_of(entry), dict(env_of(entry))
    length = launcher_length(argv, "connect")
    words = argv[length + 1 :]
    if not length or client.url_key is None or len(words) % 2 == 0:
        return None
    url_key = client.url_key
    url = env.pop(words[0][4:], None) if words[0].startswith("env:") else words[0]
    added: Entry = {}
    for flag, value in zip(words[1::2], words[2::2], strict=True):
        name, _, variable = value.rpartition("=")
        if flag == "--transport" and value == "http" and "type" not in entry:
            url_key = "httpUrl" if client.id in ("gemini", "") else url_key
        elif flag == "--transport":
            added["type"] = value
        elif flag == "--header" and variable in env:
            added.setdefault(client.headers_key, {})[name] = env.pop(variable)
        elif flag == "--bearer" and "env_vars" in entry:
            added["bearer_token_env_var"] = value
        elif flag == "--header-if-set" and "env_vars" in entry:
            added.setdefault("env_http_headers", {})[name] = variable
        elif flag == "--scope" and client.headers_key == "http_headers":
            added.setdefault("scopes", []).append(value)
        else:
            return None
    if not url or (entry.get("type") == "stdio" and "type" not in added):
        return None
    kept = with_command(entry, [url], env).items()
    return {url_key if k == "command" else k: v for k, v in kept if k not in ("args", "env_vars")} | added
