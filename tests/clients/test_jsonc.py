import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_audit.clients import jsonc

WORDS = st.sampled_from(["a", "b", "c", "é", 'x"y', "// no comment", "/* nor this */", ","])
VALUES = st.recursive(
    WORDS | st.integers(2, 5) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
OBJECTS = st.dictionaries(WORDS, VALUES, max_size=4)
GAPS = st.sampled_from(["", "", " ", "\n", "\r\n  ", "/*@*/", " //@\n"])


@settings(max_examples=100)
@given(OBJECTS, OBJECTS, st.data())
def test_any_edit_gives_the_new_value_and_keeps_every_comment(old, new, data):
    tokens = re.findall(r'"(?:[^"\\]|\\.)*"|\w+|\S', json.dumps(old))
    text = "".join(data.draw(GAPS).replace("@", f"@{n};") + token for n, token in enumerate(tokens))
    assert jsonc.loads(text) == old
    edited = jsonc.update(text, {(): new})
    assert jsonc.loads(edited) == new
    assert sorted(re.findall(r"@\d+;", edited)) == sorted(re.findall(r"@\d+;", text))


@settings(max_examples=50)
@given(OBJECTS, OBJECTS, st.sampled_from([None, 2, "\t"]))
def test_strict_json_stays_strict(old, new, indent):
    assert json.loads(jsonc.update(json.dumps(old, indent=indent), {(): new})) == new


def test_a_new_member_takes_the_files_indentation_and_leaves_comments_with_their_lines():
    text = '{\r\n\t"a": 1 // one\r\n}\r\n'
    edited = jsonc.update(text, {(): {"a": 1, "b": {"c": ["x", "y"]}}})
    assert edited.startswith('{\r\n\t"a": 1, // one\r\n\t"b": {\r\n\t\t"c": [')
    assert jsonc.update(edited, {(): {"a": 1}}) == text


def test_of_two_equal_names_the_last_is_read_and_edited():
    assert jsonc.update('{"a": [1], "a": [2],}', {("a",): [3, 2]}) == '{"a": [1], "a": [3, 2],}'


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('{\n"a": 1\n"b": 2}', 3, "expected ',' or '}'"),
        ('{"a": "C:\\Users"}', 1, "write each backslash twice"),
        ('{"a": "open\n}', 1, "not closed"),
        ("{\n“a”: 1}", 2, "a name in double quotes"),
        ('{"a": NaN}', 1, "expected a value"),
        ('{"a": 1} }', 1, "the end of the file"),
        ('{"a": [1,', 1, "but the file ends"),
        ('{"a": 1 /* never closed', 1, "found '/'"),
        ("[" * 100_000, 1, "levels of nesting"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_has_line_and_cause(text, line, cause):
    with pytest.raises(json.JSONDecodeError) as raised:
        jsonc.loads(text)
    assert raised.value.lineno == line
    assert cause in raised.value.msg
