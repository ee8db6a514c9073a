from types import SimpleNamespace

from tests.support.leak import write_leak
from tests.team.examples import chained


def test_each_machines_session_has_its_own_story_and_picture(team):
    no_log = SimpleNamespace(write=lambda *lines: lines)
    team.send("laptop", chained(write_leak(no_log)))
    team.send("desktop", chained(write_leak(no_log, outcome="denied")))
    listed = team.read("/api/sessions")["sessions"]
    assert sorted((one["machine"], one["id"]) for one in listed) == [
        ("desktop", "talk-1"),
        ("laptop", "talk-1"),
    ]
    assert [one["machine"] for one in team.read("/api/sessions", machine="laptop")["sessions"]] == ["laptop"]
    for machine, words in ("laptop", "private data went along"), ("desktop", "was refused"):
        page = team.read("/api/session", id="talk", machine=machine)
        assert words in page["narrative"]["headline"]
        assert (
            "an order from web/fetch to mail/send_email" in page["picture"]["svg"]["attributes"]["aria-label"]
        )
