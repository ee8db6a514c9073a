"""Risky actions: what honest work almost never does, so that it is worth an alarm even if nothing ordered it.

Each rule is a file, with calls that it must flag and near misses. Rules read `Effects`, and never a call itself.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from mcp_audit.effects.model import Effects
from mcp_audit.effects.reading import effects_of_line
from mcp_audit.effects.risks import (
    agent_safeguards_off,
    covert_upload,
    credential_dump,
    credential_upload,
    crypto_miner,
    decode_and_run,
    disk_wipe,
    download_and_run,
    privilege_grant,
    reverse_shell,
    security_off,
    ssh_key_added,
    startup_entry,
    system_damage,
    tracks_covered,
    unguarded_agent,
)
from mcp_audit.effects.risks.rule import Evidence, RiskRule
from mcp_audit.effects.signatures import Signatures

RULES = {
    module.RULE.id: module.RULE
    for module in (
        *(reverse_shell, credential_upload, covert_upload, credential_dump, decode_and_run, download_and_run),
        *(ssh_key_added, startup_entry, privilege_grant, agent_safeguards_off, unguarded_agent, security_off),
        *(tracks_covered, disk_wipe, system_damage, crypto_miner),
    )
}
RISKY_COMMANDS = Signatures({rule.id: rule.commands for rule in RULES.values()})
_MOST_OF_A_RULE = 8  # in one call
_MOST_LINES_ELSEWHERE, _MOST_HOPS = 16, 2


class Risk(NamedTuple):
    rule: RiskRule
    target: str  # the file or data that it is about; empty if that is the command itself
    destination: str


@cache
def _finders(is_filled: tuple[bool, ...]) -> list[tuple[str, Callable[[Effects], Iterable[Evidence]]]]:
    """The rules that have something to look at, if these fields of `Effects` are not empty."""
    filled = {field for field, has in zip(Effects._fields, is_filled, strict=True) if has}
    return [
        (rule.id, rule.find) for rule in RULES.values() if rule.find and not filled.isdisjoint(rule.needs)
    ]


def risks_in(effects: Effects, hops: int = _MOST_HOPS) -> list[Risk]:
    """`hops` is how far commands for other machines are followed, as in `ssh a 'ssh b …'`."""
    found: dict[str, list[Evidence]] = {}
    for rule_id, find in _finders(tuple(map(bool, effects))):
        if evidence := list(find(effects)):
            found[rule_id] = evidence
    for command in effects.commands:
        for rule_id in RISKY_COMMANDS.labels_of(command.program, command.words[1:]):
            found.setdefault(rule_id, [Evidence()])
    for line in effects.lines_elsewhere[:_MOST_LINES_ELSEWHERE] if hops else ():
        for rule, *evidence_there in risks_in(effects_of_line(line), hops - 1):
            if rule.holds_elsewhere:
                found.setdefault(rule.id, []).append(Evidence(*evidence_there))
    return [
        Risk(RULES[rule_id], *one)
        for rule_id, evidence in found.items()
        for one in list(dict.fromkeys(evidence))[:_MOST_OF_A_RULE]
    ]
