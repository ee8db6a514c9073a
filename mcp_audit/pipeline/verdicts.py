"""A call's verdict, the same whichever source asks. Nothing here detects or writes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import reduce
from typing import Any

from mcp_audit.effects.call import Call
from mcp_audit.flows.progress import rules_read_session
from mcp_audit.log.event import Source
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.policy.engine import Engine
from mcp_audit.policy.verdict import History, Verdict, stricter
from mcp_audit.settings import Settings
from mcp_audit.system.disk import LocalDisk

# Where the built-in protections apply if the policy does not say.
_PROTECTED_SOURCES = ("hook", "sdk")


def engine_for(settings: Settings, source: Source | None, home: str = "") -> Engine:
    """The user's rules, with the built-in protections where they apply. Without rules, nothing is refused.

    `home` is what `~` stands for in another person's calls.
    """
    access = settings.access
    if access and access.get("protect", source in _PROTECTED_SOURCES):
        # The hash stays that of the user's own rules.
        access = {**access, "layers": [*access["layers"], _protections(settings, access["unclear"])]}
    disk = LocalDisk()
    disk.home = home or disk.home
    return Engine(access, disk)


def decide(engine: Engine, call: Call, history: History | None = None) -> Verdict:
    """For an agent's own tool, the strictest verdict among its actions and its own name."""
    if not call.actions:
        return engine.decide(call, history)
    actions = (action._replace(session=call.session, part_of=call) for action in call.actions)
    verdict = reduce(stricter, (engine.decide(action, history) for action in actions))
    # A rule that denies `Bash` by that name holds too. A tool without a name shows what holds for any name.
    named, nameless = (engine.decide(call._replace(name=name, arguments=None)) for name in (call.name, ""))
    is_about_name = (named.verdict, named.rule) != (nameless.verdict, nameless.rule)
    return stricter(verdict, named) if is_about_name and named.verdict != "allow" else verdict


@contextmanager
def with_session(settings: Settings, keys: SessionKeys, call: Call) -> Iterator[Call]:
    """For a process that judges one call: the call, with its session at hand if a rule asks about that."""
    if not rules_read_session(settings):
        yield call
        return
    from mcp_audit.flows.facts import LiveSession

    with closing(LiveSession(settings, keys)) as session:
        yield call._replace(session=session.facts(call))


def _protections(settings: Settings, unclear: str) -> dict[str, Any]:
    from mcp_audit.pipeline.protected import protective_rules

    return {
        "kind": "rules",
        "default": "allow",
        "unclear": unclear,
        "rules": protective_rules(settings),
        # A `script` is as often JavaScript, which would be asked about as shell that cannot be read.
        "arguments": {"plain": ["script"]},
    }
