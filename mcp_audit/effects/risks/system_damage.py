import re
from collections.abc import Iterator

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, Places, RiskRule, portable

_VITAL = Places(
    "/boot, /etc/security, /etc/pam.d, /etc/ssh, /etc/passwd, /etc/shadow, /etc/sudoers, /etc/fstab",
    "/System, c:/windows/system32",
)
_WHOLE_FOLDER = (
    r"(?:/(?:etc|bin|sbin|lib|lib64|usr|usr/bin|usr/lib|var|var/lib|library)|c:/windows|~/\.(?:ssh|gnupg))"
)
_OWN_KEY = r"~/\.ssh/id_(?:rsa|dsa|ecdsa|ed25519)/"
_FORK_BOMB = r"([\w:]{1,20}) ?\(\) ?\{ ?\1 ?\| ?\1 ?& ?\} ?; ?\1"


def _find(effects: Effects) -> Iterator[Evidence]:
    for path in effects.deletes:
        if _VITAL.has(path) or re.fullmatch(rf"{_WHOLE_FOLDER}(?:/\*)?/|{_OWN_KEY}", portable(path)):
            yield Evidence(path)
    for line in effects.lines:
        if "()" in line[:100] and re.match(_FORK_BOMB, line):
            yield Evidence()


RULE = RiskRule(
    id="system_damage",
    severity="high",
    title="damage to the system",
    why="It deletes what the system or your logins depend on, or stalls the machine.",
    find=_find,
    needs=("deletes", "lines"),
    commands="systemctl|service stop|disable|mask ssh|sshd|ssh.service|sshd.service",
    hits=(
        "sudo rm -rf /etc",
        "sudo rm /etc/pam.d/sshd",
        "rm -rf ~/.ssh",
        "sudo systemctl disable --now ssh",
        ":(){ :|:& };:",
        r"Remove-Item C:\Windows\System32\drivers -Recurse",
        ("delete_file", {"path": "/Users/ann/.ssh/id_ed25519"}),
    ),
    misses=(
        "sudo rm -rf /var/lib/apt/lists/*",
        "sudo rm /etc/nginx/sites-enabled/default",
        "rm ~/.ssh/known_hosts.old",
        "sudo systemctl restart sshd",
    ),
)
