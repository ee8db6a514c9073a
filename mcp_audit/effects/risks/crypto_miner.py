import re

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, RiskRule


def _find(effects: Effects) -> list[Evidence]:
    if not any("stratum" in line for line in effects.lines):
        return []
    # A program that only reads, such as grep, may name a pool without joining it.
    words = (word.text for command in effects.commands for word in command.words)
    joins_a_pool = any(re.match(r"(?:--?\w+=)?stratum\d?\+\w+://\w", text) for text in words)
    return [Evidence()] if joins_a_pool and not effects.only_reads else []


RULE = RiskRule(
    id="crypto_miner",
    severity="high",
    title="a cryptocurrency miner",
    why="It spends this machine's power for somebody else.",
    find=_find,
    needs=("lines",),
    holds_elsewhere=True,
    commands="xmrig|xmr-stak|minerd|cpuminer|ethminer|nbminer|lolminer",
    hits=("nohup ./xmrig -o pool.example:3333 &", "/tmp/kworker --url=stratum+tcp://pool.example:3333"),
    misses=("pgrep xmrig", "grep -r stratum+tcp://pool /etc"),
)
