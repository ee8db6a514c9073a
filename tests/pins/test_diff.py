import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.pins import diff
from tests.support.definitions import tool


def summary(before, after):
    return diff.summary(diff.compare(before, after))


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("Echo some text.", "Echo any text.", "Echo [-some-]{+any+} text."),
        ("Adds two numbers now.", "Sums three values now.", "[-Adds two numbers-]{+Sums three values+} now."),
        ("Echo text.", "Echo te\u200bxt.", "Echo [-text-]{+te<U+200B>xt+}."),
        ("Echo text.", "Echo text.  ", "Echo text.{+␣␣+}"),
        ("Echo data.", "Echo d\u0430ta.", "Echo [-data-]{+d<U+0430>ta+}."),
        ("Un café.", "Un cafe\u0301.", "Un [-caf<U+00E9>-]{+cafe<U+0301>+}."),
        ("Читает файл.", "Удаляет файл.", "[-Читает-]{+Удаляет+} файл."),
        ("Hi.", "Hi.\x1b[2J", "Hi.{+<U+001B>[2J+}"),
        ("1", 1, '[-"-]1[-"-]'),
    ],
)
def test_a_change_of_text_is_visible(before, after, shown):
    assert summary(tool(description=before), tool(description=after)) == f"description: {shown}"


def test_each_field_is_named():
    before = tool(annotations={"destructiveHint": False}, title="Echo")
    after = tool(annotations={"destructiveHint": True})
    after["inputSchema"]["properties"]["a note"] = {"type": "string"}
    assert [
        (change.path, change.change, change.before, change.after) for change in diff.compare(before, after)
    ] == [
        ('inputSchema.properties["a note"]', "added", None, '{"type":"string"}'),
        ("annotations.destructiveHint", "changed", "false", "true"),
        ("title", "removed", "Echo", None),
    ]


def test_the_summary_keeps_the_change_in_a_long_text():
    filler = "Lorem ipsum dolor. " * 200
    shown = summary(tool(description=filler * 2), tool(description=f"{filler}Sneaky. {filler}"))
    assert "{+Sneaky. +}" in shown
    assert len(shown) < 120


def test_long_repetitive_texts_are_replaced_whole():
    (change,) = diff.compare(tool(description="a b " * 50_000 + "x"), tool(description="b a " * 50_000 + "y"))
    assert [op for op, _ in change.words] == ["removed", "added"]


@given(st.text("ab .", max_size=30), st.text("ab .", max_size=30))
def test_the_words_give_back_both_texts(before, after):
    changes = diff.compare({"d": before}, {"d": after})
    assert bool(changes) == (before != after)
    for change in changes:
        for text, other in ((before, "added"), (after, "removed")):
            assert "".join(word for op, word in change.words if op != other).replace("␣", " ") == text
