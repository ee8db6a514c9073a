"""A secret is found however it was escaped or encoded on its way into a line."""

import base64
import html
import json
import shlex
from itertools import product
from urllib.parse import quote, quote_plus

import pytest

from mcp_audit.index.secret_search import SecretSearch
from mcp_audit.settings import defaults
from mcp_audit.wire import exact
from tests.support.inprocess import audit
from tests.support.logbook import call
from tests.support.product import cli

SECRETS = [
    "plum-otter-42",
    'pl"um tr\\née/&<4+2>',
    "it's 100%41 \U0001f511?",
    "two\nlines\tof it",
    "\\\\\\a\\\\",
]


def in_json(text):
    return json.dumps({"password": text})


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


ESCAPES = [
    str,
    in_json,
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/").replace("&", "\\u0026"),
    lambda text: quote(text, safe=""),
    html.escape,
]
ENCODINGS = [
    quote_plus,
    shlex.quote,
    lambda text: "'" + text.replace("'", "''") + "'",
    lambda text: text.encode().hex().upper(),
    lambda text: in_base64(f"me:{text}"),
    lambda text: base64.urlsafe_b64encode(f"m{text}".encode()).decode(),
    lambda text: base64.encodebytes(f"{'x' * 54}{text}".encode()).decode(),
    lambda text: in_base64(json.dumps({"auth": in_base64(f"me:{text}")})),
    lambda text: in_base64(json.dumps({"password": text}, ensure_ascii=False)),
    lambda text: base64.b64encode(f"login {text}".encode("utf-16-le")).decode(),
]


def lines_with(text):
    for first, second in product(ESCAPES + ENCODINGS, ESCAPES):
        yield exact.dumps({"text": second(first(text))})
        yield exact.dumps({"text": in_json(in_json(second(first(text))))})


@pytest.mark.parametrize("secret", SECRETS)
def test_it_is_found_under_any_layers_and_nothing_else_is(home, secret):
    search = SecretSearch(secret, defaults(str(home)), masked=False)
    assert [line for line in lines_with(secret) if not search.is_in(line)] == []
    other = secret.replace("a", "b").replace("l", "k").replace("0", "1")
    assert [line for line in lines_with(other) if search.is_in(line)] == []


def test_a_backslash_in_the_secret_is_part_of_it(home):
    search = SecretSearch("pass\\word", defaults(str(home)), masked=False)
    assert search.is_in(exact.dumps(in_json("pass\\word"))) and not search.is_in(b'{"password":1}')


@pytest.mark.parametrize("other_text", ["nothing", "plum-otter-42"])
def test_each_line_that_could_not_be_searched_is_counted(book, other_text):
    erased = book.write(*call("read"))
    many = [{"name": "password", "fingerprint": f"{number:016x}"} for number in range(200)]
    book.write(
        *call("cut", reply={"secrets_cut": True, "secrets": many[:3]}),
        *call("cut_by_0.3.0", reply={"secrets": many}),
        *call("listed", reply={"secrets": many[:199]}),
        *call("other", text=other_text),
    )
    assert audit("erase", "--event", erased[0]["event_id"], "--reason", "test", "--yes")[0] == 0
    warnings = cli("log", "--secret", input="plum-otter-42").stderr
    assert "have no content left (2)" in warnings
    assert "too many secrets to list them all (2)" in warnings


def test_erase_lists_a_line_whose_time_is_no_text(book):
    request, _ = book.write(*call("read", timestamp=5))
    code, output = audit("erase", "--event", request["event_id"], "--reason", "test", "--yes")
    assert code == 0 and "Erased the content of 2 lines." in output
