import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.errors import AuditError
from mcp_audit.team.db.batch import MAX_EVENTS, TooLarge, split
from tests.team.examples import body_of

NOT_STRICT = b'{"a":"\\ud800"}'
values = st.recursive(
    st.none() | st.integers() | st.text('[]{},"\\\n a'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('"{,'), inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(values, max_size=4), st.sampled_from([None, 2]), st.sampled_from([b",", b",\n", b" ,\r\n "]))
def test_events_keep_their_bytes_whether_or_not_the_batch_is_strict_json(events, indent, separator):
    lines = [json.dumps({"v": event}, indent=indent).encode() for event in events]
    for sent in (lines, [*lines, NOT_STRICT], [NOT_STRICT, *lines]):
        assert split(b'{"events":[' + separator.join(sent) + b"]}\n") == sent
        assert split(b'{"events":[\n' + separator.join(sent) + b"\n]}") == sent


@pytest.mark.parametrize("body", [b'{"events":[]}', b'{"events":null}', b'{"v":2,"events":[]}'])
def test_a_batch_may_be_empty(body):
    assert split(body) == []


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"{}", b'{"events":{}}', b'{"events":[{"a":1}', b'{"events":[{"a":1}]', b'{"events":["]}'],
)
def test_what_is_not_a_whole_batch_is_refused(body):
    with pytest.raises(AuditError, match="the body should be"):
        split(body)


@pytest.mark.parametrize("last", [b"{}", NOT_STRICT])
def test_the_number_of_events_is_capped(last):
    assert len(split(body_of([b"{}"] * (MAX_EVENTS - 1) + [last]))) == MAX_EVENTS
    with pytest.raises(TooLarge):
        split(body_of([b"{}"] * MAX_EVENTS + [last]))


def test_endless_nesting_is_given_up_on():
    with pytest.raises(TooLarge):
        split(b'{"events":[' + b"[" * 3_000_000)


@pytest.mark.parametrize("event", [b"{}", b"1"])
@pytest.mark.parametrize("first", [b"{}", NOT_STRICT])
def test_millions_of_events_are_refused_before_they_are_built(event, first):
    body = b'{"events":[' + first + (b"," + event) * 5_000_000 + b"]}"
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match="at most 10,000 events"):
            split(body)
        assert tracemalloc.get_traced_memory()[1] < len(body)
    finally:
        tracemalloc.stop()


def test_a_full_batch_of_events_with_many_commas_is_taken():
    event = json.dumps({"numbers": list(range(30))}).encode()
    assert split(body_of([event] * MAX_EVENTS)) == [event] * MAX_EVENTS
