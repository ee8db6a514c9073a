import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.wire import exact, lenient

texts = st.text(st.characters(exclude_categories=()), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
)


@given(values)
def test_any_value_survives(value):
    sent = json.dumps(value).encode()
    parsed = exact.parse(sent)
    for written in (parsed.compact, exact.dumps(exact.loads(sent)), exact.dumps_ascii(parsed.value, 2)):
        assert json.loads(written) == json.loads(sent)


@pytest.mark.parametrize(
    "number",
    [
        "9007199254740993",
        "-18446744073709551616",
        "0.1234567890123456789012",
        "1e999",
        "1E-999",
        "-0",
        "7" * 5000,
    ],
)
@pytest.mark.parametrize("padding", [0, 50_000])
def test_numbers_are_exact(number, padding):
    written = exact.parse(f'["{"x" * padding}", {number}]'.encode()).compact.decode()[padding + 4 : -1]
    assert Decimal(written).as_tuple() == Decimal(number).as_tuple()


@pytest.mark.parametrize(
    "text", [b'{"a":1,"a":2}', b'[{"a":1,"\\u0061":2}]', b'{"a":1,"a":"\\u0022\\u0022"}']
)
def test_duplicate_keys_are_noticed(text):
    assert exact.parse(text).duplicates
    assert exact.parse(b'[%b, "%b"]' % (text, b"x" * 50_000)).duplicates


@pytest.mark.parametrize("text", [b"NaN", b"\xef\xbb\xbf{}", b'"\xff"', "{}".encode("utf-16"), b"", b"[1,]"])
def test_only_strict_json_parses(text):
    with pytest.raises(ValueError):
        exact.parse(text)


@pytest.mark.parametrize(
    "text", [b"[" * 300 + b"]" * 300, b"[" * 100_000, b"[" + b"{}," * 3_000_000 + b"0]"], ids=len
)
def test_limits(text):
    with pytest.raises(exact.TooComplex):
        exact.parse(text)


@pytest.mark.parametrize("depth", [250, 255, 260, 300, 600, 1000])
def test_what_loads_can_be_written_again(depth):
    text = b'{"a":' * depth + b"1" + b"}" * depth
    if depth <= 260:
        assert exact.dumps(exact.loads(text)) == text
    else:
        with pytest.raises(exact.TooComplex):
            exact.loads(text)


@pytest.mark.parametrize(
    "value",
    [b"-0", b"1.10", b"1e400", b"9" * 30, b"9" * 5000, b'"\\ud800"', '"\U0001f600"'.encode()],
    ids=len,
)
def test_a_large_line_is_as_exact_as_a_small_one(value):
    text = b'["%b",%b]' % (b"a" * 9_000_000, value)
    assert exact.dumps(exact.loads(text)[1]) == value


def test_commas_in_text_are_not_values():
    assert len(exact.parse(b'["\\"' + b"a," * 5_000_000 + b'"]').value[0]) == 10_000_001


def test_printed_json_cannot_steer_a_terminal():
    assert exact.dumps_ascii("\x1b\x7f\x9b\u202e") == '"\\u001b\\u007f\\u009b\\u202e"'


def test_a_lenient_reading_sees_past_bottomless_nesting():
    text = b'{"deep":' + b"[" * 100_000 + b'"]"' + b"]" * 100_000 + b',"after":NaN,"text":"\xff"}'
    assert list(lenient.read(text)) == ["deep", "after", "text"]
