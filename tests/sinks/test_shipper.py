"""Cursors, pauses and records, with the shipper's parts in this process."""

import json
import os
import shutil
import threading
import time
from pathlib import Path

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.journal.feed import feeds_of
from mcp_audit.journal.waking import Waker
from mcp_audit.shipper import resident
from mcp_audit.shipper.follower import Follower, backoff
from mcp_audit.shipper.status import sink_statuses
from mcp_audit.units import format_time
from tests.sinks.examples import append, call, configure, poisoned, ship
from tests.support.product import ROOT, events, free_port, wait_for, write_config


def follower_of(settings):
    (feed,) = feeds_of(settings)
    feed.begin()
    return Follower(settings, feed)


def records(home):
    return [event for event in events(home) if event["kind"] == "sink"]


def test_a_new_sink_starts_with_what_was_written_after_it_was_configured(home, receiver):
    new, historic = receiver(), receiver()
    before = append(load_settings(), [call(timestamp=format_time(time.time_ns() - 10**9))])
    settings = configure(home, {"url": new.url}, {"name": "all", "url": historic.url, "history": True})
    after = append(settings, [call(), call()])  # as by a tap that started before the config changed
    ship(settings)
    assert (new.ids(), historic.ids()) == (after, before + after)


def test_what_the_go_tool_logged_under_an_old_config_is_not_sent_again(home, receiver):
    service = receiver()
    settings = configure(home, webhook={"enabled": True, "url": service.url})
    os.utime(settings.config_path, (0, 0))
    (home / "logs").mkdir()
    Path(settings.log_path).write_text(
        '{"timestamp":"2026-01-02T03:04:05.1Z","event_id":"go","method":"ping"}\n'
    )
    ship(settings)
    ours = append(settings, [call()])
    ship(settings)
    assert service.ids() == ours


def test_an_old_config_named_by_flag_does_not_get_the_past_of_a_shared_log(tmp_path, receiver):
    service = receiver()
    write_config(tmp_path, f"sinks: {{destinations: [{{url: '{service.url}'}}]}}")
    append(load_settings(), [call()])
    assert ship(load_settings(str(tmp_path / "config.yaml")))["webhook"].ok
    assert not service.requests


def test_a_cursor_survives_rotation_and_compression(home, receiver):
    service = receiver()
    settings = configure(
        home, {"type": "hosted", "url": service.url, "history": True}, jsonl={"max_size": "4KB"}
    )
    written = []
    for count in (3, 40, 1, 25):
        written += append(settings, [call() for _ in range(count)])
        ship(settings)
    assert len(list((home / "logs").glob("*.gz"))) > 3
    assert service.ids() == written


def test_pruning_says_which_sink_never_got_the_events(home, receiver):
    service = receiver()
    sinks = [
        {"name": "dead", "url": f"http://127.0.0.1:{free_port()}"},
        {"url": service.url, "send": "flagged"},
    ]
    settings = configure(home, *sinks, jsonl={"max_size": "4KB", "keep": 2})
    for _ in range(8):
        ship(settings)
        append(settings, [call() for _ in range(5)])
    assert (service.events()[0]["kind"], service.events()[0]["unshipped"]) == ("prune", ["dead"])


def test_wrong_credentials_pause_with_one_alarm_and_lose_nothing(home, receiver, monkeypatch):
    service = receiver(lambda request: 200 if request.headers["authorization"] == "Bearer right" else 401)
    chat = receiver()
    monkeypatch.setenv("KEY", "wrong")
    hosted = {"enabled": True, "endpoint": service.url, "api_key_env": "KEY", "history": True}
    settings = configure(home, {"type": "discord", "url": chat.url, "history": True}, hosted=hosted)
    append(settings, [call(), call()])
    for _ in range(2):
        assert ship(settings)["hosted"].status.state == "paused"
    feed, tries = feeds_of(settings)[0], len(service.requests)
    assert Follower(settings, feed).step().state == "paused" and len(service.requests) == tries
    (alarm,) = chat.events()
    assert 'sink "hosted": paused' in alarm["content"] and "check the credentials" in alarm["content"]

    monkeypatch.setenv("KEY", "right")
    assert Follower(settings, feed).step().state == "ok"
    assert [record["state"] for record in records(home)] == ["paused", "resumed"]
    assert service.events()[:3] == events(home)[:3]


def test_a_missing_secret_pauses_only_its_own_sink(home, receiver):
    service = receiver()
    settings = configure(home, {"name": "a", "url_env": "NOT_SET"}, {"url": service.url, "history": True})
    (written,) = append(settings, [call()])
    assert "$NOT_SET is not set" in ship(settings)["a"].status.last_error
    assert service.ids()[0] == written


def test_a_deleted_discord_webhook_is_not_asked_again_until_the_url_changes(home, receiver):
    service = receiver(lambda request: 200 if "new" in request.path else 404)
    settings = configure(home, {"type": "discord", "url": f"{service.url}/old", "history": True})
    append(settings, [poisoned()])
    ship(settings), ship(settings)
    assert len(service.requests) == 1
    assert ship(configure(home, {"type": "discord", "url": f"{service.url}/new"}))["discord"].ok
    assert "concealment" in service.events()[0]["content"]


def test_repeats_stay_folded_across_restarts(home, receiver):
    service = receiver()
    settings = configure(home, {"type": "discord", "url": service.url, "history": True})
    for _ in range(5):
        append(settings, [poisoned()])
        ship(settings)
    assert len(service.requests) == 1


def test_backoff_doubles_with_jitter_up_to_a_bound():
    waits = {failures: [backoff(failures) for _ in range(50)] for failures in (1, 2, 3, 10, 5000)}
    assert max(waits[1]) < min(waits[2]) and max(waits[2]) < min(waits[3])
    assert all(len(set(waits[failures])) > 1 and 18 <= max(waits[failures]) <= 30 for failures in (10, 5000))


def test_retry_after_is_waited_for(home, receiver):
    answers = iter([(429, "", {"Retry-After": "1"}), 200])
    service = receiver(lambda request: next(answers))
    settings = configure(home, {"url": service.url, "history": True})
    append(settings, [call()])
    assert ship(settings, patience=30)["webhook"].ok
    assert service.requests[1].at - service.requests[0].at >= 1


def test_retry_after_binds_the_next_process_too(home, receiver):
    service = receiver(lambda request: (503, "", {"Retry-After": "600"}))
    settings = configure(home, {"url": service.url, "history": True})
    append(settings, [call()])
    assert not ship(settings, patience=30)["webhook"].ok and not ship(settings)["webhook"].ok
    assert follower_of(settings).step().state == "retrying"
    assert len(service.requests) == 1


def test_a_skipped_event_is_on_record_and_the_record_causes_no_other(home, receiver):
    service = receiver(lambda request: 200 if request.json()["kind"] == "test" else 400)
    settings = configure(home, {"url": service.url, "history": True})
    written = append(settings, [call()])
    status = ship(settings)["webhook"].status
    (record,) = records(home)
    assert (record["sink"], record["state"], record["event_ids"]) == ("webhook", "skipped", written)
    assert (status.state, status.skipped) == ("ok", 2)


def test_status_gives_lag_and_last_error(home, receiver):
    settings = configure(home, {"url": receiver(lambda request: (503, "busy")).url, "history": True})
    append(settings, [call(timestamp=format_time(time.time_ns() - 90 * 10**9)), call()])
    assert sink_statuses(settings)[0].state == "new"
    ship(settings)
    (status,) = sink_statuses(settings)
    assert (status.state, status.lag_events, status.last_error) == ("retrying", 2, "HTTP 503: busy")
    assert status.lag_bytes == os.path.getsize(settings.log_path) and status.lag_seconds >= 90
    assert sink_statuses(configure(home))[0].state == "unconfigured"


def test_damaged_state_files_mean_sending_again_not_losing(home, receiver):
    service = receiver()
    settings = configure(home, {"url": service.url, "history": True})
    written = append(settings, [call()])
    ship(settings)
    for path in (home / "logs" / "events.jsonl.sinks").iterdir():
        path.write_text("\0\0")
    assert ship(settings)["webhook"].ok and service.ids() == written * 2


def test_the_files_of_version_1_are_read(home):
    settings = configure(home, {"type": "slack", "url": "http://127.0.0.1:1"})
    shutil.copytree(ROOT / "tests" / "samples" / "v1" / "sinks", home / "logs")
    (status,) = sink_statuses(settings)
    assert (status.state, status.sent, status.lag_events) == ("paused", 1, 2)
    assert status.last_error.startswith("HTTP 403")
    assert json.dumps(feeds_of(settings)[0].load_state().memory).count("repeats") == 1


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(resident, "IDLE", 0.05)
    monkeypatch.setattr("mcp_audit.shipper.follower.POLL", 0.01)


def test_an_event_written_just_as_the_shipper_goes_idle_is_not_left_behind(
    home, receiver, hasty, monkeypatch
):
    service = receiver()
    settings = configure(home, {"url": service.url, "history": True})
    (feed,) = feeds_of(settings)
    written, until_idle = append(settings, [call()]), resident._until_idle

    def write_before_the_lock_is_released(*arguments):
        seen = until_idle(*arguments)
        if len(written) == 1:
            written.extend(append(settings, [call()]))
            assert feed.is_watched()  # so a writer starts nobody
        return seen

    monkeypatch.setattr(resident, "_until_idle", write_before_the_lock_is_released)
    resident.attend(settings, feed, 0)
    assert service.ids() == written and len(written) == 2


def test_a_shipper_retries_by_itself_and_notices_a_corrected_url(home, receiver, hasty):
    down, service = receiver(lambda request: 503), receiver()
    settings = configure(home, {"url": down.url, "history": True})
    written = append(settings, [call()])
    shipper = threading.Thread(target=resident.attend, args=(settings, feeds_of(settings)[0], 0), daemon=True)
    shipper.start()
    wait_for(lambda: len(down.requests) >= 2)
    (home / "next.yaml").write_text((home / "config.yaml").read_text().replace(down.url, service.url))
    (home / "next.yaml").replace(home / "config.yaml")
    shipper.join(60)
    assert service.ids() == written and not shipper.is_alive()


def test_a_waker_starts_one_shipper_however_often_it_is_poked(home, monkeypatch):
    started = []
    monkeypatch.setattr("mcp_audit.background.start", lambda module, *_, **orders: started.append(module))
    monkeypatch.setattr("mcp_audit.journal.waking.START_GRACE", 600)
    settings = configure(home, {"url": "http://127.0.0.1:1"})
    waker = Waker(settings)
    with feeds_of(settings)[0].watching(0):
        waker.poke()
    assert not started
    for _ in range(100):
        waker.poke()
    assert len(started) == 1


def test_a_waker_raises_nothing_when_it_has_nowhere_to_write(home, monkeypatch):
    said = []
    monkeypatch.setattr("mcp_audit.diagnostics.say", lambda level, message: said.append(message))
    settings = configure(home, {"url": "http://127.0.0.1:1"})
    (home / "logs").mkdir()
    (home / "logs" / "events.jsonl.sinks").touch()
    waker = Waker(settings)
    waker.prepare(), waker.poke(), waker.close()
    assert len(said) == 2 and "no shipper could be started" in said[1]
