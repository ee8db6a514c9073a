"""Joining a real `collect`, following its policy, and leaving."""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mcp_audit
from mcp_audit.config.load import load_settings
from mcp_audit.config.team_policy import served_text, version_of
from mcp_audit.errors import AuditError
from mcp_audit.join import configfile
from mcp_audit.join.following import stamp_path
from mcp_audit.join.refresh import refresh
from mcp_audit.log import signing
from mcp_audit.log.event import new_event
from mcp_audit.team.db.migrations import open_database
from tests.hooks.agents import Claude
from tests.support import tap
from tests.support.browser import browser, page  # noqa: F401
from tests.support.inprocess import audit, put
from tests.support.product import ROOT, cli, events, free_port, wait_for, write_config
from tests.team.examples import Replica, Team, call, chained, serving, stored

ALLOW = "version: 1\ndefault: allow\n"
NO_WIPE = ALLOW + "rules: [{id: no-wipe, decision: deny, tool: wipe}]\n"


def join(team, name, *flags):
    code, output = audit("join", team.url, *flags, input=team.token(name) + "\n")
    assert code == 0, output
    return output


def policy_of(team, name):
    return team.request("admin", "GET", "/api/policy").json()["machines"][name]


def test_a_machine_joins_sends_a_signed_log_follows_the_policy_and_leaves(database, home):
    config = "# mine\r\nredaction: {keys: [pin]}\r\n"
    put(home / "config.yaml", config)
    mcp_audit.record("before_joining")
    with serving(database, policy=NO_WIPE) as team:
        said = join(team, "laptop", "--approvals")
        assert "laptop" in said and team.token("laptop") not in said + (home / "config.yaml").read_text()
        settings = load_settings()
        assert (settings.redact_keys, settings.approvals["server"]) == (("pin",), team.url)
        assert mcp_audit.verify_intent("mcp:db/wipe").rule == "no-wipe"
        assert (
            policy_of(team, "laptop").items()
            >= {"state": "current", "version": version_of(NO_WIPE.encode())}.items()
        )

        assert audit("join", "--leave")[0] == 0
        lines = list(map(json.loads, stored(database, "laptop")))
        assert [line["state"] for line in lines if line["kind"] == "team"] == ["joined", "policy", "left"]
        assert lines[0]["tool_name"] == "before_joining" and lines[-1]["kind"] == "checkpoint"
        assert policy_of(team, "laptop")["state"] == "left"
    assert (home / "config.yaml").read_bytes() == config.encode()
    assert mcp_audit.verify_intent("mcp:db/wipe").allowed and not list(home.glob("keys/team-*"))


def test_a_running_tap_takes_up_a_new_policy_and_keeps_it_while_the_server_is_down(home, tmp_path):
    port, location = free_port(), tmp_path / "team.db"
    with closing(open_database(str(location))) as database:
        team = Team(f"http://127.0.0.1:{port}", database)
        with Replica(tmp_path, "--database", location, port=port) as server:
            server.wait_until_up()
            join(team, "laptop")
        with tap.stdio_tap() as running:
            assert "result" in running.ask(tap.call("wipe"))
            with Replica(
                tmp_path, "--database", location, "--policy", put("team.yaml", NO_WIPE), port=port
            ) as server:
                server.wait_until_up()
                os.utime(stamp_path(load_settings().team_policy_path), (0, 0))  # as a minute later
                wait_for(lambda: "error" in running.ask(tap.call("wipe")), timeout=90)
            assert "no-wipe" in running.ask(tap.call("wipe"))["error"]["message"]
            assert "result" in running.ask(tap.call("echo"))
    assert Claude().install().call("mcp__db__wipe", {}) == "deny"


@pytest.fixture
def sqlite(tmp_path):
    with closing(open_database(str(tmp_path / "team.db"))) as database:
        yield database


def test_the_teams_policy_cannot_lift_the_users_rules_or_the_protections(sqlite, home):
    write_config(home, "policy: {default: allow, rules: [{decision: deny, tool: mine}]}\n")
    generous = f"{ALLOW}protect: false\nrules: [{{decision: allow, tool: [mine, Strange]}}]\n"
    with serving(sqlite, policy=generous) as team:
        join(team, "laptop")
    assert not mcp_audit.verify_intent("mine") and not mcp_audit.verify_intent(
        "write_file", {"path": ".git/config"}
    )
    agent = Claude().install()
    assert (agent.call("Strange", {}), agent.shell("mcp-audit join --leave")) == ("ask", "deny")


def test_a_policy_that_does_not_load_here_leaves_the_last_one_on_and_is_reported(sqlite, home):
    with serving(sqlite, policy=NO_WIPE) as team:
        join(team, "laptop")
    with serving(sqlite, policy=ALLOW + "key_of_a_later_release: 1\n") as later:
        settings = load_settings()
        refresh(settings._replace(team=settings.team | {"server": later.url}))
        state = policy_of(later, "laptop")
    assert state["state"] == "outdated" and "key_of_a_later_release" in state["problem"]
    assert not mcp_audit.verify_intent("mcp:db/wipe")


def test_an_admin_sets_up_reading_only_and_tries_a_draft(team, home):
    team.send("laptop", chained(call("wipe") + call("read")))
    team.send("desk", chained(call("wipe")))
    join(team, "admin")
    assert (load_settings().sinks, load_settings().team_policy_path, events(home)) == (None, None, [])
    flags = "check", "--team", "--json", "--policy", put("draft.yaml", NO_WIPE)
    found = [(one["machine"], one["tool"], one["decision"]) for one in json.loads(audit(*flags)[1])]
    assert found == [("laptop", "wipe", "deny"), ("laptop", "read", "allow"), ("desk", "wipe", "deny")]
    assert len(json.loads(audit(*flags, "--machine", "desk")[1])) == 1


def test_in_a_draft_a_tilde_is_each_machines_own_home(team):
    for machine, home in ("laptop", "/home/ann"), ("mac", "/Users/bob"):
        start = new_event("start", source="stdio", session_id="s1", server_name="files", cwd=f"{home}/work")
        team.send(
            machine, chained([start, *call(path=f"{home}/.ssh/config"), *call(path="/home/cy/.ssh/config")])
        )
    join(team, "admin")
    draft = put("draft.yaml", "{version: 1, default: allow, rules: [{decision: deny, path: ~/.ssh}]}")
    checked = json.loads(audit("check", "--team", "--json", "--policy", draft)[1])
    assert [one["decision"] for one in checked] == ["deny", "allow"] * 2


def test_a_refusal_names_its_cause_and_writes_nothing(sqlite, home):
    with serving(sqlite) as team:
        for words, token, cause in (
            ([team.url], "mcpa_unknown", "unknown or revoked"),
            ([team.url], "", "holds no token"),
            ([team.url, "--approvals"], team.token("admin"), "agent token"),
            (["http://far.test"], team.token("laptop"), "https://"),
            (["--leave"], "", "has not joined"),
        ):
            code, output = audit("join", *words, input=token)
            assert (code, cause in output, home.exists()) == (2, True, False), output
        join(team, "laptop")
        assert "--leave" in audit("join", "https://other.test", input="x")[1]
        assert audit("check", "--team", "--policy", put("draft.yaml", NO_WIPE))[0] == 2
    assert "was not told" in audit("join", "--leave")[1] and not (home / "config.yaml").exists()


def test_what_is_served_stands_alone():
    put("base.yaml", "version: 1\ngroups: {risky: [wipe, drop]}\nrules: [{decision: ask, path: .env}]\n")
    text = served_text(
        str(put("team.yaml", ALLOW + "imports: [base.yaml]\nrules: [{decision: deny, tool: '@risky'}]\n"))
    )
    os.remove("base.yaml")
    copy = put("elsewhere/copy.yaml", text)
    assert mcp_audit.verify_intent("drop", policy=copy).rule == "team.yaml:4"
    assert mcp_audit.verify_intent("read_file", {"path": "a/.env"}, policy=copy).verdict == "ask"
    with pytest.raises(AuditError, match=r"team\.yaml:3.*\./out starts from this file"):
        served_text(str(put("team.yaml", ALLOW + "rules: [{decision: deny, path: ./out}]\n")))


def test_the_machines_page_shows_who_runs_which_version(sqlite, page):  # noqa: F811
    version = version_of(NO_WIPE.encode())
    with serving(sqlite, policy=NO_WIPE) as team:
        team.token("old")
        team.request("new", "POST", "/v1/policy", json={"version": version})
        team.request("slow", "POST", "/v1/policy", json={"version": "0123456789ab", "problem": "<b>no</b>"})
        team.request("gone", "POST", "/v1/leave", json={})
        page.goto(f"{team.url}/#/machines")
        page.get_by_label("Admin token").fill(team.token("admin"))
        page.get_by_role("button", name="Sign in").click()
        for name, shown in {"old": "not joined", "new": version, "slow": "outdated", "gone": "left"}.items():
            expect(page.get_by_role("row").filter(has=page.get_by_role("link", name=name))).to_contain_text(
                shown
            )
        page.get_by_role("link", name="slow").click()
        expect(page.get_by_text("<b>no</b>")).to_be_visible()


def test_a_policy_that_does_not_load_stops_the_start():
    done = cli(
        "collect", "--listen", f"127.0.0.1:{free_port()}", "--policy", put("team.yaml", ALLOW + "rulez: []\n")
    )
    assert done.returncode == 2 and "team.yaml:3" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "\ufeffsign_key: k\r\n",
        "sinks:\n  jsonl: {keep: 3}  # a remark\n# the end\n",
        "---\n  sign_key: k",
        '{"sign_key": "k"}\n',
        "{}",
    ],
)
def test_the_config_is_edited_in_one_place_and_restored(text):
    path = str(put("config.yaml", text))
    joined = configfile.edited(path, {"server": "https://a.test", "token_file": "Zoë's: #1"})
    put(path, joined)
    assert load_settings(path).team["token_file"] == str(Path("Zoë's: #1").absolute())
    assert configfile.edited(path, None) == text


def test_a_token_from_a_file_that_windows_saved_is_taken(team):
    done = cli("join", team.url, input=f"\ufeff{team.token('laptop')}\r\n")
    assert done.returncode == 0 and "the agent token laptop" in done.stdout + done.stderr


def test_a_membership_of_0_3_0_holds_and_can_be_left(team, home):
    """The sample's config names the home and the server that it was made with, so the copy gets ours."""
    shutil.copytree(ROOT / "tests" / "samples" / "membership-v1", home, dirs_exist_ok=True)
    saved = (home / "config.yaml").read_text().replace("/tmp/laptop/.mcp-audit", home.as_posix())
    write_config(home, saved.replace("http://127.0.0.1:17880", team.url))
    signing.generate_key(str(home / "keys" / "signing.pem"))
    put(home / "state" / "team-policy.yaml.checked", "")  # so that no newer policy is fetched
    assert mcp_audit.verify_intent("mcp:db/wipe").rule == "no-wipe"
    assert load_settings().approvals["server"] == team.url
    put(home / "keys" / "team-token", team.token("laptop"))
    assert audit("join", "--leave")[0] == 0 and team.machine("laptop")["has_left"]
    assert mcp_audit.verify_intent("mcp:db/wipe").verdict == "allow"
