"""Invented traffic in the recorder's format, for the index's benchmark and the dashboard's picture."""

import math
import random

from mcp_audit.units import format_time

FILES = [
    "src/billing/invoice.py",
    "src/api/routes.py",
    "README.md",
    "tests/test_refunds.py",
    "deploy/values.yaml",
]
TOPICS = [
    "refund webhook retries",
    "invoice rounding",
    "rate limit headers",
    "flaky checkout test",
    "tax ids",
]
PROSE = "the order total is rounded once after tax and each refund keeps its own ledger entry for review"

# Server: its share of the calls, its usual milliseconds, and each tool's description and argument.
SERVERS = {
    "filesystem": (36, 4, {
        "read_text_file": ("Read a file as text.", "path"),
        "edit_file": ("Replace lines of a text file.", "path"),
        "list_directory": ("List the entries of a folder.", "path"),
        "search_files": ("Find files whose names match a pattern.", "pattern"),
    }),
    "github": (22, 320, {
        "search_code": ("Search the code of a repository.", "query"),
        "get_pull_request": ("Get a pull request with its reviews.", "number"),
        "list_issues": ("List a repository's open issues.", "query"),
        "create_issue": ("Open an issue.", "title"),
    }),
    "postgres": (14, 45, {
        "query": ("Run a read-only SQL query.", "sql"),
        "execute": ("Run a SQL statement.", "sql"),
    }),
    "fetch": (10, 700, {"fetch": ("Fetch a URL as Markdown.", "url")}),
    "tickets": (9, 210, {
        "search_tickets": ("Search tickets by text.", "query"),
        "get_ticket": ("Get one ticket.", "number"),
    }),
    "team-notes": (6, 60, {
        "search_notes": ("Search the team's notes.", "query"),
        "save_note": ("Save a note to the team's notebook.", "title"),
    }),
    "mailer": (3, 480, {"send_email": ("Send an email to the given recipients.", "subject")}),
}  # fmt: skip
CLIENTS = ["claude-code", "claude-code", "cursor", "claude-desktop"]
CALLS_PER_SESSION = 200


def definitions(server):
    return [
        {
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]},
        }
        for name, (description, key) in SERVERS[server][2].items()
    ]


def calls(times, seed=1):
    """A request and its reply for each time, in nanoseconds."""
    rng = random.Random(seed)
    names, weights = list(SERVERS), [share for share, _, _ in SERVERS.values()]
    texts = [" ".join(rng.choices(PROSE.split(), k=rng.randint(4, 70))) for _ in range(500)]
    sessions = {}
    for number, at in enumerate(times):
        server = rng.choices(names, weights)[0]
        _, usual, tools = SERVERS[server]
        tool = rng.choice(list(tools))
        if number % (CALLS_PER_SESSION * len(names)) == 0:
            sessions = {name: (_uuid(rng), rng.choice(CLIENTS)) for name in names}
        session, client = sessions[server]
        shared = {
            "schema_version": 1,
            "session_id": session,
            "source": "stdio",
            "client_id": client,
            "server_name": server,
            "method": "tools/call",
            "tool_name": tool,
            "rpc_id": number,
        }
        key = tools[tool][1]
        request = {"timestamp": format_time(at), "event_id": _uuid(rng), "kind": "request", **shared}
        request |= {"direction": "request", "arguments": {key: _argument(key, rng)}, "bytes": 150}
        duration = round(usual * math.exp(rng.gauss(0, 0.6)), 3)
        failed = rng.random() < (0.09 if server == "fetch" else 0.015)
        text = "The request timed out." if failed else rng.choice(texts)
        reply = {"timestamp": format_time(at + int(duration * 1e6)), "event_id": _uuid(rng), "kind": "result"}
        reply |= shared | {
            "direction": "response",
            "result": {"content": [{"type": "text", "text": text}], "isError": failed},
            "request_event_id": request["event_id"],
            "outcome": "tool_error" if failed else "ok",
            "duration_ms": duration,
            "bytes": 90 + len(text),
        }
        yield request, reply


def _argument(key, rng):
    if key == "path":
        return "/srv/shop/" + rng.choice(FILES)
    if key == "sql":
        return f"select id, status, total from orders where customer_id = {rng.randrange(90000)}"
    if key == "url":
        return "https://docs.example.com/" + rng.choice(TOPICS).replace(" ", "-")
    return rng.randrange(100, 2000) if key == "number" else rng.choice(TOPICS)


def _uuid(rng):
    h = f"{rng.getrandbits(128):032x}"
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-a{h[17:20]}-{h[20:]}"
