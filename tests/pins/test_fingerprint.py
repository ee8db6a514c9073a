import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.pins.fingerprint import by_name, fingerprint, go_hash
from mcp_audit.wire import exact
from tests.support.definitions import tool

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=12,
)


def read(text):
    return exact.parse(text.encode()).value


def shuffled(value, random):
    if isinstance(value, dict):
        return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}
    return [shuffled(item, random) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("sent", "hashed"),
    [
        ('{"b": 1, "a": [true, null]}', '{"a":[true,null],"b":1}'),
        ("null", "null"),
        ('{"k":1,"k":2}', '{"k":2}'),
        (r'"<&> \u2028 \/ \u007f \u00e9"', '"\\u003c\\u0026\\u003e \\u2028 / \x7f é"'),
        (r'"\b\f\n\r\t\u0002\"\\"', r'"\b\f\n\r\t\u0002\"\\"'),
        (r'{"\ud83d\ude80":1,"\uff21":2}', '{"Ａ":2,"🚀":1}'),
        (r'{"\udc01":"\ud801\ud801"}', '{"\ufffd":"\ufffd\ufffd"}'),
        ("[2.0, 3e2, -0, 1e-6, 2e-7, 2.5e-10, 1e-999]", "[2,300,-0,0.000001,2e-7,2.5e-10,0]"),
        ("[9007199254740993, 1e20, 1e21]", "[9007199254740992,100000000000000000000,1e+21]"),
        ('{"z":1e999,"a":1.0}', '{"z":1e999,"a":1.0}'),
    ],
)
def test_go_hash_writes_a_schema_as_go_does(sent, hashed):
    definition = read(f'{{"description": "a<b", "inputSchema": {sent}}}')
    assert go_hash(definition) == hashlib.sha256(f"a<b\0{hashed}".encode()).hexdigest()


def test_go_hash_of_missing_parts():
    assert go_hash({}) == go_hash({"description": None}) == hashlib.sha256(b"\0").hexdigest()


@given(VALUES, VALUES, st.randoms())
def test_key_order_is_no_change(schema, extra, random):
    definition = tool(inputSchema=schema, extra=extra)
    other = shuffled(definition, random)
    assert (fingerprint(other), go_hash(other)) == (fingerprint(definition), go_hash(definition))


@given(VALUES)
def test_a_trip_through_the_log_is_no_change(schema):
    definition = tool(inputSchema=schema)
    assert fingerprint(exact.loads(exact.dumps(definition))) == fingerprint(definition)


def test_spelling_is_no_change():
    assert fingerprint(read(r'{"a":[1.0,1e2,"\u0041"],"title":null}')) == fingerprint({"a": [1, 100, "A"]})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("9007199254740993", "9007199254740992"),
        ("0.10000000000000000001", "0.1"),
        ("1e99999999999999999999", "2e99999999999999999999"),
        (r'"\ud800"', r'"\ud801"'),
        ("1", "true"),
        ("1", '"1"'),
        ("[1,2]", "[2,1]"),
        ('{"default":null}', "{}"),
    ],
)
def test_the_whole_fingerprint_is_exact(one, other):
    assert fingerprint({"x": read(one)}) != fingerprint({"x": read(other)})


def test_both_entries_of_a_repeated_name_count():
    listings = [[tool()], [tool(), tool(description="Other.")], [tool(), tool(description="Third.")]]
    assert len({fingerprint(by_name(listing)["echo"]) for listing in listings}) == 3
