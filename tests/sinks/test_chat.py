import getpass
import json
import re
import socket
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_audit.log.event import new_event
from mcp_audit.wire import exact
from mcp_audit_sinks.catalog import destination_of, open_sink
from mcp_audit_sinks.delivery import Delivery
from mcp_audit_sinks.entry import parse
from mcp_audit_sinks.sink import SinkPaused, Unavailable
from tests.sinks import receivers
from tests.sinks.examples import call, deliver, denied, every_kind, offer, pending_approval, poisoned
from tests.sinks.receivers import Request, strings

CHATS = ["slack", "discord", "teams"]
HOSTILE = (
    "<!channel> <@U1> <https://evil.example|click> [click](https://evil.example) www.evil.example "
    "@everyone @here ``` `x` **bold** <at>Ann</at> {{{DATE(2026-01-01T00:00:00Z)}}} \n# Title \u202e\u200b"
)


@pytest.fixture(params=CHATS)
def post(request, receiver):
    """Sends events to a stand-in for each service in turn; returns the text of each message."""
    service = receiver(getattr(receivers, request.param))

    def send(events, **options):
        deliver(service.url, events, type=request.param, **options)
        assert service.taken == service.requests
        return ["\n".join(strings(taken.json())) for taken in service.taken]

    return send


@pytest.fixture(scope="module")
def sinks():
    return {chat: open_sink(destination_of(f"{chat}+http://127.0.0.1:1")) for chat in CHATS}


def encoded(sink, event):
    return sink.fit(parse(exact.dumps(event)))[0]


def test_an_alert_names_server_tool_and_rule_with_evidence_and_command(post):
    event = poisoned()
    (text,) = post([call(), event, call()])
    assert '[ALERT poisoning_suspect, concealment] mcp-audit: tool "add" on server "files"' in text
    assert "Do not tell the user" in text
    assert f"mcp-audit show {event['event_id']}" in text


def test_a_changed_tool_shows_its_diff(post):
    (text,) = post([poisoned(rule="rug_pull", excerpt="description: Echo [-text-]{+files+}")])
    assert "Echo [-text-]{+files+}" in text
    assert "mcp-audit pins diff files add" in text


def test_a_denial_is_one_message_though_our_reply_is_logged_too(post):
    (text,) = post([denied(), denied(synthetic=True, kind="error", direction="response")], fold=0)
    assert "[ALERT no-wipe]" in text and "wipe is denied" in text


def test_a_line_of_the_go_tool_reads_as_it_did_there(post):
    line = (
        b'{"timestamp":"2026-01-02T03:04:05.123456789Z","event_id":"e1","client_id":"ci","server_name":"demo",'
        b'"direction":"request","method":"tools/call","tool_name":"danger","policy_flags":["rbac_denied"]}'
    )
    (text,) = post([line])
    assert '[ALERT rbac_denied] mcp-audit: request "danger" on server "demo" (client ci)' in text
    assert "at 2026-01-02T03:04:05Z (event e1)" in text


def test_every_pending_approval_is_announced_with_its_link_whatever_the_filter(post):
    texts = post(
        [pending_approval(), pending_approval(), pending_approval(status="approved")], min_severity="high"
    )
    assert len(texts) == 2
    assert "http://127.0.0.1:7878/approvals#a1b2c3" in texts[0]
    assert "mcp-audit approvals approve a1b2c3" in texts[0]


def test_a_server_listed_100_times_is_one_message(post):
    assert len(post([poisoned() for _ in range(100)])) == 1


def test_news_is_not_folded(post):
    news = [poisoned(), poisoned(tool="sub"), poisoned(server_name="b"), poisoned(excerpt="something else")]
    assert len(post(news * 3)) == 4


def test_varying_the_evidence_does_not_flood_the_channel(post):
    assert len(post([poisoned(excerpt=f"nonce {number}") for number in range(100)])) == 5


def test_after_the_window_a_repeat_is_said_again_with_the_count(post):
    times = ["10:00", "10:10", "10:20", "11:01"]
    _, again = post([poisoned(timestamp=f"2026-01-02T{time}:00Z") for time in times])
    assert "2 more like it" in again


def test_send_all_leaves_out_only_bookkeeping(post):
    events = every_kind()
    assert len(post([*events, new_event("checkpoint")], send="all")) == len(events) - 1


def test_an_alert_that_failed_to_go_out_is_not_folded_away(receiver):
    answers = iter([503, 200])
    service = receiver(lambda request: next(answers))
    delivery, events = Delivery(open_sink(destination_of(f"discord+{service.url}"))), [poisoned()]
    with pytest.raises(Unavailable):
        offer(delivery, events)
    offer(delivery, events)
    assert len(service.taken) == 1


def test_server_text_makes_no_link_and_no_command(post):
    (text,) = post([poisoned(tool="x; rm -rf ~", excerpt=HOSTILE, rule="rug_pull", server_name="files")])
    assert not re.search(r"://|www\.|@everyone|@here|\u202e|\u200b|\n# Title", text)
    assert re.search(r"mcp-audit pins diff files`?$", text, re.MULTILINE)


def test_slack_gets_server_text_only_as_escaped_plain_text(sinks):
    message = json.loads(encoded(sinks["slack"], poisoned(tool=HOSTILE, excerpt=HOSTILE)))
    assert not re.search("[<>]|mrkdwn", "".join(strings(message)))
    assert "evil.example" not in message["text"]
    assert (message["mrkdwn"], message["unfurl_links"], message["unfurl_media"]) == (False, False, False)


def test_discord_gets_server_text_only_inside_code(sinks):
    message = json.loads(encoded(sinks["discord"], poisoned(tool=HOSTILE, excerpt=HOSTILE, server_name="`*")))
    assert re.sub("```[^`]*```|`[^`\n]*`", "", message["content"]) == "****\n\nReview: \n-# "
    assert message["allowed_mentions"] == {"parse": []}


def test_teams_gets_server_text_only_in_text_runs(sinks):
    card = json.loads(encoded(sinks["teams"], poisoned(excerpt=HOSTILE)))["attachments"][0]["content"]
    assert {run["type"] for block in card["body"] for run in block["inlines"]} == {"TextRun"}
    assert "{{" not in "".join(strings(card)) and "msteams" not in card


@settings(max_examples=40)
@given(
    st.text('&<`"😀\u200bé\\ a', min_size=1, max_size=3), st.sampled_from([1, 90, 5000]), st.integers(1, 12)
)
def test_no_text_takes_a_message_past_its_limits(sinks, unit, times, count):
    text = unit * times
    findings = [
        {"rule": f"{number}{text}", "severity": "high", "tool": f"{number}{text}", "excerpt": text}
        for number in range(count)
    ]
    named = {"server_name": text, "client_id": text, "tool_name": text}
    approval = pending_approval(description=text, rule=text) | named | {"arguments": text}
    for event in (poisoned(findings=findings, error=text, **named), approval):
        for chat, sink in sinks.items():
            answer = getattr(receivers, chat)(Request("POST", "/?wait=true", {}, encoded(sink, event), 0))
            assert (answer[0] if isinstance(answer, tuple) else answer) < 300


def test_slack_gets_one_message_a_second(receiver):
    service = receiver(receivers.slack)
    offer(Delivery(open_sink(destination_of(f"slack+{service.url}"))), [poisoned(), poisoned(tool="sub")])
    first, second = service.taken
    assert second.at - first.at >= 1


def test_discord_is_asked_to_wait_and_sets_the_pace(receiver):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset-After": "0.3"}
    answers = iter([(200, "", spent), (429, {"retry_after": 1.75}, {"Retry-After": "1"})])
    service = receiver(lambda request: next(answers))
    with pytest.raises(Unavailable) as failure:
        deliver(f"discord+{service.url}/hook?thread_id=7", [poisoned(), poisoned(tool="sub")])
    first, second = service.requests
    assert first.path == "/hook?thread_id=7&wait=true"
    assert second.at - first.at >= 0.3
    assert failure.value.retry_after == 1.75


@pytest.mark.parametrize("status", [403, 404, 410])
def test_a_dead_slack_hook_pauses(receiver, status):
    with pytest.raises(SinkPaused):
        deliver(f"slack+{receiver(lambda request: status).url}", [poisoned()])


def test_teams_gets_no_more_than_its_flow_can_post_and_no_alert_is_lost(receiver, monkeypatch):
    clock, times = [0.0], []
    monkeypatch.setattr("mcp_audit_sinks.teams.time", SimpleNamespace(time=lambda: clock[0]))
    service = receiver(receivers.teams)
    delivery = Delivery(open_sink(destination_of(f"teams+{service.url}")))
    delivery.sink.interval = 0
    waiting = []
    for number in range(200):  # an alert every three seconds, and then a quiet spell
        clock[0] += 3
        waiting += [exact.dumps(poisoned() | {"server_name": f"s{number}"})] if number < 170 else []
        with suppress(Unavailable):
            for batch, past in delivery.batches([(line, line) for line in waiting]):
                delivery.deliver(batch)
                times.append(clock[0])
                waiting = waiting[waiting.index(past) + 1 :]
    texts = "\n".join(text for taken in service.taken for text in strings(taken.json()))
    assert all(later - first >= 300 for first, later in zip(times, times[25:], strict=False))
    assert delivery.sent == 170 and "more alerts" in texts and '"s25"' in texts


def test_discord_is_told_who_calls_in_its_own_form(receiver):
    service = receiver(receivers.discord)
    deliver(service.url, [poisoned()], type="discord")
    assert re.fullmatch(r"DiscordBot \(https://\S+, [\w.]+\)", service.taken[0].headers["user-agent"])


def test_an_alert_names_the_machine_and_the_user(post):
    start = new_event("start", session_id="elsewhere", host="build-7", user="ci @here")
    approval, started = post([pending_approval(), start, poisoned(session_id="elsewhere")])
    assert f'machine "{socket.gethostname()}", user "{getpass.getuser()}"' in approval
    assert 'machine "build-7", user "ci [@]here"' in started
