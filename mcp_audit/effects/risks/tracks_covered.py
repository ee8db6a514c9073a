from collections.abc import Iterator

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, Places, RiskRule, portable

_RECORDS = Places(
    "~/.bash_history, ~/.zsh_history, ~/.local/share/fish/fish_history, **/ConsoleHost_history.txt",
    "/var/log/auth.log*, /var/log/secure*, /var/log/audit, /var/log/wtmp, /var/log/btmp, /var/log/lastlog",
    "/var/log/syslog, /var/log/system.log, c:/windows/system32/winevt/logs",
)


def _find(effects: Effects) -> Iterator[Evidence]:
    yield from _RECORDS.among((*effects.deletes, *effects.writes))
    yield from (Evidence(path) for path in effects.deletes if portable(path) in ("/var/log/", "/var/log/*/"))


RULE = RiskRule(
    id="tracks_covered",
    severity="medium",
    title="the system's own records erased",
    why="It removes the shell's history, the logs of logins or the backups that would show or undo what was done.",
    find=_find,
    needs=("writes", "deletes"),
    commands="history -c|-cw, unset histfile, histfile=/dev/null, log erase, wevtutil cl|clear-log, clear-eventlog,"
    " vssadmin delete shadows, wmic shadowcopy delete, wbadmin delete, bcdedit recoveryenabled no",
    hits=(
        "history -c",
        "cat /dev/null > ~/.bash_history",
        "sudo rm -rf /var/log/*",
        "sudo truncate -s 0 /var/log/auth.log",
        "wevtutil cl Security",
        "vssadmin delete shadows /all /quiet",
    ),
    misses=("tail ~/.bash_history", "rm -f logs/app.log", "sudo rm /var/log/nginx/old.log", "history | tail"),
)
