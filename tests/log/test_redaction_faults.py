"""No text makes the redactor fail, whatever it has seen before."""

import base64
import itertools
import json
import random
import string
from urllib.parse import quote

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import defaults
from tests.log.test_redaction_rules import HITS

LINK = "https://files.example.test/a.pdf?sv=2024-11-04&sp=r&sig="


def test_a_signed_link_is_masked_each_time_that_it_comes():
    redactor, letters = Redactor(defaults()), random.Random(1)
    for _ in range(20):
        signature = "".join(letters.choices(string.ascii_letters + string.digits, k=43))
        for _ in range(2):
            assert redactor.masked({"result": f"{LINK}{signature}%3D"})["result"] == f"{LINK}[REDACTED:sig]"


def test_a_mask_never_ends_inside_a_character():
    masked = Redactor(defaults()).text("password=a1b" + "é" * 400)
    assert masked.startswith("password=[REDACTED:password]") and "\ufffd" not in masked


INSERTS = [*"\n\r\t \"'\\=:%&;|`<>,/é\ud800\0", "%3D", "%0A", "\x1b[0m", "é" * 160, "A" * 70, *HITS]
WRAPPERS = [
    lambda text: text,
    json.dumps,
    lambda text: quote(text, safe="=&?/:", errors="surrogatepass"),
    lambda text: base64.encodebytes(text.encode(errors="surrogatepass")).decode(),
]


@st.composite
def damaged_hits(draw):
    text = draw(st.sampled_from(HITS))
    for insert in draw(st.lists(st.sampled_from(INSERTS), max_size=3)):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + insert + text[start + draw(st.integers(0, 3)) :]
    return draw(st.sampled_from(WRAPPERS))(text)


@seed(1)
@settings(max_examples=150, deadline=None, database=None, phases=[Phase.generate])
@given(damaged_hits())
def test_any_text_is_masked_without_a_fault(tmp_path_factory, text):
    redactor = Redactor(defaults(str(tmp_path_factory.getbasetemp() / "faults")))
    for value in (text, {"password": text}, ["curl", "-u", text], text[:-2]):
        event = {"arguments": value}
        redactor.event(event)
        assert event["arguments"] == value or event["redacted"]


def test_a_text_box_on_a_very_long_line():
    assert (
        "Plum7"
        not in Redactor(defaults()).masked({"result": "textbox 'password' value=Plum7orchard " * 300})[
            "result"
        ]
    )


def test_a_fault_withholds_the_value(monkeypatch):
    redactor = Redactor(defaults())
    monkeypatch.setattr("mcp_audit.log.redaction.scanner.apply", None)
    masked = [redactor.text("a"), redactor.name("a"), redactor.data(b"a").decode(), *redactor.value(["a"])]
    assert masked == ["[REDACTED:withheld]"] * 4


@pytest.mark.parametrize("unit", ["pw:{", "a,token,", "%41 ", "vault login -x "])
def test_a_text_that_takes_too_long_is_withheld_and_the_rest_of_its_message_stays(unit, monkeypatch):
    ticks = itertools.count(step=0.001)
    monkeypatch.setattr("time.thread_time", lambda: next(ticks))
    hostile = f"{unit * 20_000} password=Plum7orchard"
    event = Redactor(defaults()).masked({"result": ["token=a1b2c3d4", hostile, "Some words."]})
    assert event["result"] == ["token=[REDACTED:token]", "[REDACTED:withheld]", "Some words."]
    assert event["redacted"] == ["result[0]", "result[1]"] and event["secrets_cut"]
    assert [secret["name"] for secret in event["secrets"]] == ["token"]
    assert next(ticks) < 2


def test_a_long_table_of_passwords_is_masked_to_its_end(monkeypatch):
    monkeypatch.setattr("time.thread_time", lambda: 0.0)  # a slow machine must not run out of its budget
    rows = [f"{number},user{number}@example.com,Plum{number:05}orchard,member" for number in range(4000)]
    rows[2000:2002] = ["1,ann@example.com,sunshine,member", "2,a row that is, cut short"]
    masked = Redactor(defaults()).text("\n".join(["id,email,password,role", *rows]))
    assert masked.count(",[REDACTED:password],member") == len(rows) - 1
