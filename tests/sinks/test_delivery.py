import email.utils
import ssl
import time

import pytest

from mcp_audit_sinks.catalog import destination_of, open_sink
from mcp_audit_sinks.delivery import CRASHES_BEFORE_DOUBT, Delivery
from mcp_audit_sinks.http import seconds_to_wait
from mcp_audit_sinks.sink import SinkPaused, Unavailable
from tests.sinks.examples import call, deliver, offer, reply
from tests.support.product import free_port


def ids(events):
    return [event["event_id"] for event in events]


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_a_passing_failure_is_to_be_retried(receiver, status):
    with pytest.raises(Unavailable) as failure:
        deliver(receiver(lambda request: (status, "", {"Retry-After": "7"})).url, [call()])
    assert failure.value.retry_after == 7


def test_retry_after_may_be_a_date_and_is_bounded():
    assert 50 < seconds_to_wait(email.utils.formatdate(time.time() + 60, usegmt=True)) <= 60
    assert [seconds_to_wait(value) for value in ("soon", "-5", "nan", None, "1e99")] == [0, 0, 0, 0, 3600]


def test_a_receiver_that_hangs_or_is_not_there_is_to_be_retried(receiver):
    service = receiver()
    service.answer = service.hang
    with pytest.raises(Unavailable, match=r"no answer within 0\.1 s"):
        deliver(service.url, [call()], timeout=0.1)
    with pytest.raises(Unavailable, match="cannot connect"):
        deliver(f"http://127.0.0.1:{free_port()}", [call()])


def test_a_redirect_is_not_followed(receiver):
    elsewhere = receiver()
    with pytest.raises(SinkPaused, match="redirects are not followed"):
        deliver(receiver(lambda request: (307, "", {"Location": elsewhere.url})).url, [call()], token="t")
    assert not elsewhere.requests


def test_a_loopback_receiver_is_never_reached_through_a_proxy(receiver, monkeypatch):
    proxy, service = receiver(), receiver()
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    deliver(service.url, [call()], token="t")
    assert (len(proxy.requests), len(service.requests)) == (0, 1)


def test_https_is_verified(receiver, certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    service = receiver(tls=tls)
    with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
        deliver(service.url, [call()])
    deliver(service.url, [call()], ca_file=certificate[0])
    assert len(service.requests) == 1


def test_an_error_holds_no_secret_though_the_receiver_quotes_them_all(receiver):
    service = receiver(lambda request: (401, f"{request.path} {request.headers}"))
    url = service.url.replace("//", "//ann:pass-SECRET@") + "/hook/path-SECRET?sig=query%2FSECRET"
    sink = open_sink(destination_of(url, headers={"X-Key": "Key header-SECRET"}))
    with pytest.raises(SinkPaused) as failure:
        sink.send([b"{}"])
    request = service.requests[0]
    assert request.headers["authorization"] == "Basic YW5uOnBhc3MtU0VDUkVU"
    for text in (
        str(failure.value),
        repr(sink.destination),
        sink.destination.mask(f"{request} query/SECRET"),
    ):
        assert "SECRET" not in text and "YW5uOnBhc3MtU0VDUkVU" not in text


def test_a_batch_too_large_is_split_and_an_event_too_large_is_cut(receiver):
    service = receiver(lambda request: 413 if len(request.body) > 40_000 else 200)
    events = [reply(result="x" * (500_000 if number == 7 else 5000)) for number in range(20)]
    delivery = deliver(f"hosted+{service.url}", events)
    assert service.ids() == ids(events)
    assert [event["event_id"] for event in service.events() if event.get("stub")] == ids(events[7:8])
    assert [(loss.state, loss.reason) for loss in delivery.losses] == [("cut", "HTTP 413")]


def test_an_event_refused_for_its_content_goes_without_it(receiver):
    service = receiver(lambda request: 400 if b"UNWELCOME" in request.body else 200)
    events = [call(), call(arguments={"a": "UNWELCOME"}), call(tool_name="UNWELCOME"), call()]
    deliver(f"hosted+{service.url}", events)
    _, second, third, _ = service.events()
    assert service.ids() == ids(events)
    assert (second["tool_name"], second["truncated"]) == ("read", ["arguments"])
    assert "tool_name" in third["truncated"]


def test_an_event_that_is_never_taken_is_skipped_and_jams_nothing(receiver):
    events = [call() for _ in range(9)]
    service = receiver(lambda request: (422, "no") if events[4]["event_id"].encode() in request.body else 200)
    (loss,) = deliver(f"hosted+{service.url}", events).losses
    assert ids(event for event in service.events() if event["kind"] != "test") == ids(events[:4] + events[5:])
    assert (loss.state, loss.reason, loss.entries[0].id) == ("skipped", "HTTP 422: no", events[4]["event_id"])


@pytest.mark.parametrize(("type", "status"), [("hosted", 400), ("otlp", 500)])
def test_a_receiver_that_refuses_everything_costs_no_event(receiver, type, status):
    with pytest.raises(SinkPaused, match="refuses every event"):
        deliver(receiver(lambda request: status).url, [call(), call()], type=type)


def test_an_event_that_always_crashes_the_receiver_does_not_jam_the_rest(receiver):
    service = receiver(lambda request: 500 if b"CRASH" in request.body else 200)
    delivery, events = Delivery(open_sink(destination_of(service.url))), [call(arguments="CRASH"), call()]
    for _ in range(CRASHES_BEFORE_DOUBT):
        with pytest.raises(Unavailable):
            offer(delivery, events)
    offer(delivery, events)
    assert service.ids()[1:] == ids(events)


def test_a_long_outage_of_500s_cuts_nothing(receiver):
    service = receiver(lambda request: 500)
    delivery, events = Delivery(open_sink(destination_of(service.url))), [call()]
    for _ in range(CRASHES_BEFORE_DOUBT + 3):
        with pytest.raises(Unavailable):
            offer(delivery, events)
    service.answer = lambda request: 200
    offer(delivery, events)
    assert service.events()[-1] == events[0] and not delivery.losses


def test_of_a_bulk_request_only_the_items_that_failed_are_sent_again(receiver):
    statuses = iter([[201, 429, 409], [201]])

    def bulk(request):
        if request.method == "PUT":
            return 403
        return 200, {"errors": True, "items": [{"create": {"status": status}} for status in next(statuses)]}

    service, events = receiver(bulk), [call(), call(), call()]
    delivery = Delivery(open_sink(destination_of(f"{service.url}/_bulk", token="key")))
    with pytest.raises(Unavailable, match="429"):
        offer(delivery, events)
    offer(delivery, events)
    again = service.taken[1]
    assert (again.body.count(b"\n"), again.headers["authorization"]) == (2, "ApiKey key")
    assert events[1]["event_id"].encode() in again.body


def test_a_web_page_is_not_taken_for_a_bulk_answer(receiver):
    with pytest.raises(SinkPaused, match="no answer of a bulk API"):
        deliver(f"opensearch+{receiver(lambda request: (200, '<html>log in</html>')).url}", [call()])


@pytest.mark.parametrize(("batch_size", "sizes"), [(None, [50, 400, 1000, 1000, 50]), (900, [900, 900, 700])])
def test_hosted_batches_grow_with_the_backlog_unless_their_size_is_set(receiver, batch_size, sizes):
    service = receiver()
    deliver(service.url, [call() for _ in range(2500)], type="hosted", batch_size=batch_size)
    assert [len(request.json()["events"]) for request in service.taken] == sizes


def test_hosted_batches_are_small_again_after_a_failure(receiver):
    service = receiver(lambda request: 504 if len(service.requests) == 2 else 200)
    delivery = Delivery(open_sink(destination_of(service.url, "hosted")))
    with pytest.raises(Unavailable):
        offer(delivery, [call() for _ in range(500)])
    assert delivery.sink.next_batch_size() == 50
