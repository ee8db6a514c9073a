"""A remote server's entry, turned into a stdio entry that runs `connect`, and back.

Whatever may be secret moves into the entry's `env`, since anyone on the machine can read a command line.
Clients expand their placeholders there as they did in the headers.
"""

import re
from collections.abc import Sequence
from typing import Any

from mcp_audit.clients.catalog import OPENCODE, Client
from mcp_audit.clients.entries import Entry, argv_of, env_of, with_command
from mcp_audit.clients.launcher import launcher_length
from mcp_audit.log.redaction import looks_random

_URL_KEYS = ("httpUrl", "serverUrl", "url")
URL_VARIABLE = "MCP_AUDIT_URL"
_TRANSPORTS = ("http", "streamable-http", "streamableHttp", "streamable_http", "sse")
# Only the client can do these logins: they are registered for its redirect address, or use its helpers.
_CLIENT_LOGINS = ("auth", "oauth", "oauth_resource", "headersHelper", "authProviderType", "bearer_token")
# In any client, these are notes, or say whether and how its tools are used, whatever the transport.
_KEPT_KEYS = ("name", "description", "comment", "enabled", "disabled", "timeout")
_KEPT_KEYS_OF_TOOLS = ("alwaysAllow", "autoApprove", "disabledTools")
_NOTE_PREFIXES = ("_", "$", "//")
_CODEX_KEYS = ("bearer_token_env_var", "env_http_headers", "scopes")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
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


def has_url(entry: Entry) -> bool:
    return any(entry.get(key) for key in _URL_KEYS)


def obstacle(entry: Entry, client: Client) -> str | None:
    """Why `connect` cannot reach the server."""
    types = ("remote",) if client is OPENCODE else _TRANSPORTS
    if entry.get("type", "http") not in types or re.match(r"(?i)(?!https?:)[a-z+]+:", url_of(entry) or ""):
        return "only Streamable HTTP and SSE servers can be bridged"
    for key in _CLIENT_LOGINS:
        if entry.get(key) and entry[key] != {"enabled": True}:
            return f"its `{key}` sets up a login that only the client can do"
    for key, kind in _SHAPES.items():
        value = entry.get(key) or kind()
        words = value.values() if isinstance(value, dict) else value
        if not isinstance(value, kind) or not all(isinstance(word, str) for word in words):
            return f"its `{key}` is not in the form that clients document"
    if not all(map(_HEADER_NAME.fullmatch, headers_of(entry, client))):
        return "one of its headers has a name that HTTP does not allow"
    return None


def unknown_key(entry: Entry, client: Client) -> str | None:
    """A key that `add_bridge` neither translates nor may leave in place."""
    url_key = next(key for key in _URL_KEYS if entry.get(key))
    known = [url_key, "type", client.headers_key, *_KEPT_KEYS, *_KEPT_KEYS_OF_TOOLS, *client.kept_keys]
    known += _CODEX_KEYS if _is_codex(client) else ("env",)
    for key, value in entry.items():
        if key == "oauth" and not _is_codex(client):
            # `connect` offers a login unless it is given this header.
            logs_in = "authorization" not in map(str.lower, headers_of(entry, client))
            if value in ({}, {"enabled": True}) or not logs_in:
                continue
        if key not in known and not key.startswith(_NOTE_PREFIXES) and (key, value) != ("args", []):
            return key
    return None


def add_bridge(entry: Entry, client: Client, launcher: Sequence[str]) -> Entry:
    url, passed = url_of(entry) or "", []
    env = {} if client is OPENCODE else dict(env_of(entry))
    if re.search(r"[?@${#]", url) or any(map(looks_random, url.split("/")[3:])):
        env[URL_VARIABLE], url = url, f"env:{URL_VARIABLE}"
    argv = [*launcher, "connect", url]
    if transport := _transport(entry, client):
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

    moved = (client.headers_key, *_CODEX_KEYS)
    bridged = {
        "command" if key in _URL_KEYS else key: value for key, value in entry.items() if key not in moved
    }
    if client is OPENCODE:
        bridged |= {"type": "local", "command": []}
    elif "type" in entry:
        bridged["type"] = "stdio"
    bridged |= {"env_vars": passed} if passed else {}
    return with_command(bridged, argv, env)


def remove_bridge(entry: Entry, client: Client, earlier: Entry | None = None) -> Entry | None:
    """The remote entry that this `connect` entry replaces; None if the client's format cannot express it.

    `earlier` is the entry from before `wrap`, which tells under which key the URL stood.
    """
    argv, env = argv_of(entry), dict(env_of(entry))
    length = launcher_length(argv, "connect")
    words = argv[length + 1 :]
    if not length or client.url_key is None or len(words) % 2 == 0:
        return None
    url_key = client.url_key
    url = env.pop(words[0][4:], None) if words[0].startswith("env:") else words[0]
    added: Entry = {"type": "remote"} if client is OPENCODE else {}
    for flag, value in zip(words[1::2], words[2::2], strict=True):
        name, _, variable = value.rpartition("=")
        if flag == "--transport" and value == "http" and "type" not in entry:
            url_key = "httpUrl" if client.id in ("gemini", "") else url_key
        elif flag == "--transport" and client is not OPENCODE:
            added["type"] = "http" if value == "auto" else value
        elif flag == "--header" and variable in env:
            added.setdefault(client.headers_key, {})[name] = env.pop(variable)
        elif flag == "--bearer" and "env_vars" in entry:
            added["bearer_token_env_var"] = value
        elif flag == "--header-if-set" and "env_vars" in entry:
            added.setdefault("env_http_headers", {})[name] = variable
        elif flag == "--scope" and _is_codex(client):
            added.setdefault("scopes", []).append(value)
        else:
            return None
    if not url or (entry.get("type") == "stdio" and "type" not in added):
        return None
    if _is_codex(client) and _has_local_settings(entry, env, added):
        return None
    url_key = next((key for key in _URL_KEYS if key in (earlier or {})), url_key)
    kept = (with_command(entry, [url], env) | {"command": url}).items()
    return {url_key if k == "command" else k: v for k, v in kept if k not in ("args", "env_vars")} | added


def _transport(entry: Entry, client: Client) -> str | None:
    """What to give `connect --transport`. Without one it tries Streamable HTTP and then SSE, as OpenCode does."""
    if client is OPENCODE:
        return None
    transport: str | None = entry.get("type", "http" if "httpUrl" in entry else None)
    # VS Code falls back to SSE even where the type is `http`.
    return "auto" if (client.id, entry.get("type")) == ("vscode", "http") else transport


def _is_codex(client: Client) -> bool:
    return client.headers_key == "http_headers"


def _has_local_settings(entry: Entry, env: dict[str, Any], added: Entry) -> bool:
    """Whether the user has given the bridge settings of a process. Beside a `url`, Codex would refuse to start."""
    ours = [added.get("bearer_token_env_var"), *added.get("env_http_headers", {}).values()]
    return bool(env) or "cwd" in entry or any(name not in ours for name in entry.get("env_vars") or ())
