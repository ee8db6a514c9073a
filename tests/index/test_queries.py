import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_audit.errors import AuditError
from mcp_audit.index import listing, overview
from mcp_audit.index.detail import detail, sections
from mcp_audit.index.envelope import Envelope, read_envelope
from mcp_audit.index.filters import Filter, parse_filter, parse_moment
from mcp_audit.index.outline import outline
from mcp_audit.index.search import Search
from mcp_audit.index.stats import stats
from mcp_audit.index.tables import HOUR
from mcp_audit.wire import exact
from tests.support import traffic
from tests.support.logbook import START, call

FINDING = {"rule": "concealment", "severity": "high", "tool": "send", "excerpt": "do not tell"}


@pytest.fixture
def day(book):
    book.write(
        *call("read", 0, {"path": "/srv/Über uns.txt"}),
        *call("read", 10, ms=250, session_id="s-22", client_id="ide"),
        *call("send", 20, ms=3000, server_name="mail", outcome="tool_error", text='He said "no".'),
        *call(None, 30, method="tools/list", server_name="mail", reply={"findings": [FINDING]}),
        *call(None, 40, method="ping", outcome="error"),
    )
    return book


@pytest.mark.parametrize(
    ("wanted", "seconds"),
    [
        ({}, [0, 10, 20, 30]),
        ({"everything": True}, [0, 10, 20, 30, 40]),
        ({"since": START // 1000 + 10**7, "until": START // 1000 + 3 * 10**7}, [10, 20]),
        ({"server": "mail"}, [20, 30]),
        ({"server": "mail", "tool": "read"}, []),
        ({"tool": "read", "client": "ide"}, [10]),
        ({"session": "s-2"}, [10]),
        ({"method": "ping"}, [40]),
        ({"flagged": True}, [30]),
        ({"errors": True}, [20, 40]),
        ({"errors": True, "server": "files"}, [40]),
        ({"outcome": "tool_error"}, [20]),
        ({"slower_than": 249.9}, [10, 20]),
        ({"slower_than": 250}, [20]),
        ({"slower_than": 1000, "server": "mail"}, [20]),
        ({"text": "ÜBER UNS"}, [0]),
        ({"text": 'said "no"'}, [20]),
        ({"text": "do not tell"}, [30]),
        ({"text": "schema_version"}, []),
        ({"text": ".*"}, []),
        ({"server": "' OR 1=1 --"}, []),
        ({"machine": "elsewhere"}, []),
    ],
)
def test_filters(day, wanted, seconds):
    found = [parse_moment(stamp) for stamp in day.rows("timestamp", **wanted)]
    assert [(at - START // 1000) / 1e6 for at in found] == seconds


@pytest.mark.parametrize("wanted", [Filter(), Filter(text=("fine",))])
@pytest.mark.parametrize("patience", [None, 0])
def test_pages_hold_each_call_once_though_times_are_equal(book, wanted, patience):
    book.write(*(line for n in range(23) for line in call(f"t{n}", n // 10)))
    tools, after = [], None
    while True:
        rows, after = book.ask(listing.page, wanted, 4, after, patience=patience)
        tools += [row["tool_name"] for row in rows]
        if after is None:
            break
    assert tools == [f"t{n}" for n in reversed(range(23))]


@pytest.mark.parametrize(
    "wanted",
    [
        Filter(),
        Filter(server=("filesystem",)),
        Filter(tool=("send_email",)),
        Filter(flagged=True),
        Filter(errors=True),
        Filter(slower_than=0.5),
        Filter(slower_than=20_000),
        Filter(until=START // 1000 + 10**8),
    ],
)
def test_a_page_does_no_more_work_in_a_longer_log(book, wanted):
    def steps(view):
        taken = []
        view.store.connection.set_progress_handler(lambda: taken.append(1) and 0, 100)
        listing.page(view, wanted, 5)
        return len(taken)

    counts = []
    for seconds in range(500), range(500, 5000):
        book.write(*(line for pair in traffic.calls(START + n * 10**9 for n in seconds) for line in pair))
        counts.append(book.index.ask(steps))
    assert counts[1] <= 2 * counts[0] + 10


def test_stats_are_exact(book):
    for n in range(1, 201):
        book.write(*call("read", n, ms=n, outcome="ok" if n % 10 else "tool_error"))
    book.write(call("read", 300)[0], *call("send", 301, server_name="mail"))
    found = book.ask(stats, Filter())
    assert found["tools"][0] == {
        "server_name": "files",
        "tool_name": "read",
        "calls": 201,
        "errors": 20,
        "error_rate": 0.0995,
        "denied": 0,
        "unknown": 1,
        "flagged": 0,
        "p50_ms": 100,
        "p99_ms": 198,
        "bytes": 200 * 150 + 100,
    }
    assert [(server["server_name"], server["calls"]) for server in found["servers"]] == [
        ("files", 201),
        ("mail", 1),
    ]
    assert book.ask(stats, Filter(server=("mail",)))["total"]["calls"] == 1


def test_a_tools_arguments_are_never_taken_for_tokens_or_cost(book):
    claimed = {"model": "big", "input_tokens": 10**9, "cost_usd": 999.0}
    book.write(*call("estimate", arguments=claimed, source="model"))
    used = {"usage": {"input_tokens": 7, "output_tokens": 2}}
    book.write(*call("small", 1, source="model", method="messages", reply=used))
    models = book.ask(stats, Filter())["models"]
    assert [(one["model"], one["input_tokens"], one["cost_usd"]) for one in models] == [("small", 7, None)]


def test_activity_is_counted_by_the_hour(book):
    book.write(*call(at=0), *call(at=7200, outcome="error"), *call(at=7200, server_name="mail"))
    found = book.ask(overview.activity, [(START // 1000 // HOUR + n) * HOUR for n in range(4)])
    assert [(span["calls"], span["errors"]) for span in found["spans"]] == [(1, 0), (0, 0), (2, 1)]
    assert found["servers"]["files"]["trend"] == [1, 0, 1]


def test_an_id_may_be_a_prefix_of_the_request_or_the_reply(book):
    for ids in ("ab12", "cd34"), ("ab123", "ef56"), ("ab99", "ef78"):
        book.write(*call(ids[0], event_id=ids[0], reply={"event_id": ids[1]}))
    assert [book.ask(detail, id)["tool_name"] for id in ("ab12", "AB9", "cd")] == ["ab12", "ab99", "ab12"]
    for id, cause in ("ab", "several ids"), ("ef", "several ids"), ("%", "no call"), (" ", "empty"):
        with pytest.raises(AuditError, match=cause):
            book.ask(detail, id)


ODD = [
    None,
    True,
    -1,
    10**400,
    1e300,
    "",
    "\0\ud800",
    "x" * 5000,
    [],
    [None, 5, {"severity": 3}],
    {"verdict": []},
]


@pytest.mark.parametrize("value", ODD, ids=range(len(ODD)))
def test_any_member_may_hold_anything(book, value):
    for name in Envelope.__struct_fields__:
        request, reply = call(name)
        book.write(request | {name: value}, reply | {name: value})
    ids = book.rows("event_id", everything=True)
    assert len(ids) >= len(Envelope.__struct_fields__)
    assert all(sections(book.ask(detail, id)) for id in ids)
    assert book.ask(stats, Filter())["total"]["calls"] >= len(Envelope.__struct_fields__) - 2


def test_odd_values_come_back_exactly(book):
    arguments = {"big": 2**200, "text": "\0\udc00", "deep": exact.loads(b"[" * 200 + b"]" * 200)}
    request, _ = book.write(*call("a\0b\ud800", arguments=arguments))
    assert book.ask(detail, request["event_id"])["request"]["arguments"] == arguments
    assert book.rows("tool_name", **parse_filter({"tool": "a\0b\ud800"})._asdict()) == ["a\\u0000b\\ud800"]


@settings(max_examples=200)
@given(st.text(st.characters(), min_size=1, max_size=8), st.sampled_from([exact.dumps, exact.dumps_ascii]))
def test_any_text_is_found_however_it_was_escaped(text, dump):
    line = dump({"result": f"1 {text} 2"})
    assert Search(text).matches(line if isinstance(line, bytes) else line.encode())


@given(st.binary(max_size=40))
def test_any_bytes_make_an_envelope(line):
    assert read_envelope(b"\xff" + line).kind == "unreadable"


def test_an_outline_is_bounded_and_says_so():
    fields = outline({"long": "x" * 10**6, "many": list(range(10**5))})
    assert len(fields) < 2000 and sum(len(field.text) for field in fields) < 200_000
    assert [field.text for field in fields if field.type == "omitted"] == [
        "950,000 more characters",
        "more fields",
    ]


def test_times_as_people_write_them():
    assert parse_moment("2026-01-31T14:30:00+02:00") == parse_moment("2026-01-31 12:30z")
    assert parse_moment("1h") - parse_moment("3H ago") == pytest.approx(2 * HOUR, abs=HOUR / 60)
    whole_day = parse_filter({"since": "2026-01-31", "until": "2026-01-31"})
    assert whole_day.until - whole_day.since == 24 * HOUR
    assert parse_moment("yesterday", end_of_day=True) == parse_moment("today")


@pytest.mark.parametrize(
    "given",
    [
        {"since": "01/02/2026"},
        {"since": "2"},
        {"since": "1h", "until": "2h"},
        {"slower_than": "x"},
        {"text": "x" * 201},
    ],
)
def test_a_filter_that_makes_no_sense_is_refused(given):
    with pytest.raises(AuditError):
        parse_filter(given)


@pytest.mark.parametrize(
    ("text", "is_found"),
    [
        ('"path": "a"', True),
        ('{"path":"a","deep":{"on":true', True),
        ('{ "PATH" : "a", "deep": {', True),
        ("path: a", True),
        ("none: null", True),
        ('"list": [1, 2]', True),
        ("one two", True),
        (r"one\r\ntwo", True),
        ('"inner":"b"', True),
        ("in<U+200B>put <hidden: hi>", True),
        ('"path": "b"', False),
        ("path: deep", False),
        ('"n": 1', False),
    ],
)
def test_text_is_found_as_it_is_shown(book, text, is_found):
    arguments = {"path": "a", "deep": {"on": True, "none": None}, "list": [1, 2]}
    book.write(
        *call(arguments=arguments, text='one\r\ntwo {\n  "inner": "b"\n} in\u200bput \U000e0068\U000e0069')
    )
    assert book.rows("tool_name", text=text) == ["read"] * is_found


@pytest.mark.parametrize("minutes", [0, 30, 45])
def test_activity_is_exact_for_edges_within_an_hour(book, minutes):
    for n in range(36):
        book.write(*call(at=n * 300, outcome="tool_error" if n % 3 else "ok"))
    edges = [(START // 1000 // HOUR + n) * HOUR + minutes * 60_000_000 for n in range(1, 4)]
    spans = book.ask(overview.activity, edges)["spans"]
    for span, since, until in zip(spans, edges, edges[1:], strict=False):
        outcomes = book.rows("outcome", since=since, until=until)
        assert (span["calls"], span["errors"]) == (len(outcomes), outcomes.count("tool_error"))


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": [{"type": "image"}, {"type": "text", "text": "No such\nfile"}]}, "No such file"),
        ("Exit code 1", "Exit code 1"),
        ({"content": 7}, ""),
    ],
)
def test_a_tool_error_has_its_text(book, result, text):
    book.write(*call(outcome="tool_error", reply={"result": result}))
    assert book.rows("error") == [text]
