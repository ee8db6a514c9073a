import re
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.testclient import TestClient

from mcp_audit.dashboard import api, server
from mcp_audit.dashboard.guard import Keys
from mcp_audit.dashboard.local import LocalBackend
from tests.support.browser import dashboard
from tests.support.logbook import Logbook, call
from tests.support.product import cli


@pytest.fixture
def keys():
    return Keys()


@pytest.fixture
def backend(home):
    book = Logbook(home)
    book.write(*call(arguments={"note": "private"}, event_id="id-1"))
    return LocalBackend(book.settings, book.index)


@pytest.fixture
def client(backend, keys):
    headers = {"Authorization": f"Bearer {keys.token}"}
    return TestClient(server.application(backend, keys), base_url="http://127.0.0.1:7878", headers=headers)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "rebound.example:7878"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_every_data_route_is_guarded(backend, client, headers, status):
    for route in [*api.routes(backend), *backend.routes()]:
        method = "POST" if "POST" in route.methods else "GET"
        assert client.request(method, route.path, headers=headers, json={}).status_code == status, route.path


def test_the_browser_that_we_start_gets_a_ticket_that_works_once(client, keys):
    offers = [keys.ticket, keys.ticket, keys.token, keys.token, "", "\u00e9"]
    replies = [client.post("/api/session", json={"token": offer}).json().get("token") for offer in offers]
    assert replies == [keys.token, None, keys.token, keys.token, None, None]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/calls?since=soon", 400),
        ("/api/calls?after=1_x", 400),
        ("/api/calls?after=" + "9" * 30 + "_1", 400),
        ("/api/calls?slower_than=999999999999999w&server=%00", 200),
        ("/api/overview?range=1y", 400),
        ("/api/call?id=nope", 404),
        ("/api/approvals?id=nope", 404),
        ("/api/definitions?server=nope", 200),
        ("/static/../guard.py", 404),
    ],
)
def test_bad_requests_get_a_plain_answer(client, path, status):
    assert client.get(path).status_code == status


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ({"data": {"approve": "true"}}, 415),
        ({"json": [1]}, 400),
        ({"json": {"approve": "no"}}, 400),
        ({"json": {"approve": True, "reason": "x" * 20_000}}, 413),
        ({"json": {"approve": True}}, 404),
    ],
)
def test_bad_answers_are_refused(client, sent, status):
    assert client.post("/api/approvals/nope/answer", **sent).status_code == status


def test_the_command_serves_under_a_strict_policy():
    with dashboard() as url, httpx.Client(trust_env=False) as http:
        reply = http.get(url)
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert not re.search(r"unsafe|\*|http", policy)
        taken = cli("ui", "--no-open", "--listen", urlsplit(url).netloc)
    assert taken.returncode == 2 and "choose another port" in taken.stderr


def test_only_loopback_will_do():
    done = cli("ui", "--no-open", "--listen", "0.0.0.0:0")
    assert done.returncode == 2 and "loopback only" in done.stderr
